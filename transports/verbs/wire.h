/* What two verbs transports tell each other. Nothing here needs a device, or libibverbs.
 *
 *     initiator                                        acceptor
 *     OFFER   its ports, best first              ->    picks a pair, and makes a queue pair
 *             makes and connects a queue pair    <-    CHOICE  both ports; its queue pair
 *     ANSWER  its queue pair                     ->    connects
 *             may post                           <-    READY
 */
#pragma once

#include "transports/topology.h"

enum { FS_VERBS_MOST_READS = 16, FS_VERBS_24_BITS = 0xffffff };

typedef enum fs_verbs_kind {
    FS_VERBS_OFFER = 1,
    FS_VERBS_CHOICE,
    FS_VERBS_ANSWER,
    FS_VERBS_READY,
    FS_VERBS_KEY
} fs_verbs_kind;

/* How to reach a port. */
typedef struct fs_verbs_address {
    fs_port_location place; /* its subnet's address is the GID */
    uint16_t lid;
    uint8_t index;     /* among its owner's ports */
    uint8_t mtu;       /* an ibv_mtu: 1 for 256 bytes, to 5 for 4096 */
    uint8_t reads;     /* that may be in flight on an endpoint */
    uint8_t needs_grh; /* its LID alone does not reach it */
} fs_verbs_address;

typedef struct fs_verbs_message {
    uint32_t magic;
    uint8_t kind;
    uint8_t count;                         /* of `ports`; the rest are not sent */
    uint8_t chosen;                        /* CHOICE: the index of the initiator's port */
    uint8_t on_gpu;                        /* KEY */
    uint32_t rkey;                         /* KEY */
    uint32_t qp, psn;                      /* CHOICE and ANSWER */
    fs_verbs_address ports[FS_MOST_PORTS]; /* OFFER: at least one. CHOICE: the acceptor's. */
} fs_verbs_message;

void fs_verbs_write_message(fs_verbs_message *message, fs_blob *blob);
/* Takes only a well-formed message of that kind. */
int fs_verbs_read_message(const fs_blob *blob, fs_verbs_kind kind, fs_verbs_message *message,
                          fs_error *error);

/* `mine` is an offer too. The results are positions in the two offers. */
int fs_verbs_choose(const fs_verbs_message *mine, const fs_verbs_message *offer, int *my_position,
                    int *their_position, fs_error *error);
/* Whether a choice names a port of `mine` that can be joined to the acceptor's. */
int fs_verbs_check_choice(const fs_verbs_message *mine, const fs_verbs_message *choice, fs_error *error);

void fs_verbs_append_gid(char *text, size_t size, const uint8_t gid[16]);
