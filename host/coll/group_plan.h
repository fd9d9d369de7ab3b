/* Arranges a group's sends and receives for the kernel of device/coll/send_receive.h. */
#pragma once

#include "device/launches.h"
#include "util/error.h"

typedef struct fs_grouped_transfer {
    fs_transfer_call transfer;
    int team, pe, local_index;
    int near_rank, own_near_rank, near_members; /* the rank is -1 if the peer is far */
    fs_chain_kind kind;                         /* never FS_SELF_COPY */
    int wide_area;                              /* of the team, or -1 */
    int order;                                  /* of the calls */
} fs_grouped_transfer;

/* `chains` and `transfers` have room for `count`. The chains lack their ports. */
typedef struct fs_group_plan {
    fs_chain *chains;
    fs_transfer_call *transfers;
    int chain_count, transfer_count, workers, areas;
    unsigned blocks;
    unsigned mail_threads; /* of the kernel for mail alone, or 0 if the group is not for that */
} fs_group_plan;

/* Sorts `calls`. All members must pass the same `most_blocks`. Returns -1 if the group is too large, or if
 * what this PE sends to itself differs from what it receives. */
int fs_group_plan_make(fs_group_plan *plan, fs_grouped_transfer *calls, int count, unsigned most_blocks,
                       fs_error *error);
