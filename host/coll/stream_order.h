/* Runs a team's collectives in the order of their calls, whatever streams and graphs they are in. */
#ifndef FS_HOST_COLL_STREAM_ORDER_H
#define FS_HOST_COLL_STREAM_ORDER_H

#include "host/core/calls.h"

#pragma GCC visibility push(hidden)

typedef struct fs_stream_order {
    const char *_Atomic caller; /* the call that is launching, or NULL */
    uint64_t blocks;            /* blocks launched so far, of the kernels that count them as they finish */
    unsigned long long stream;  /* the id of the last call's stream */
    struct fs_graph_order *graphs;
    struct fs_capture *capture; /* during a call that is being captured */
} fs_stream_order;

/* A collective calls begin, launches its kernels, and calls end. It then waits for the kernels, if it blocks,
 * and calls release. */
void fs_stream_order_begin(fs_call by, int team);
void fs_stream_order_end(fs_call by, int team, unsigned counted_blocks);
void fs_stream_order_release(int team);
void fs_stream_order_close(int team, bool has_gpu);

#pragma GCC visibility pop
#endif
