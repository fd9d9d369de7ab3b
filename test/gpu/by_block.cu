/* The collectives that a block calls: every kind, with other types than by_thread.cu and by_warp.cu. */
#include "collective.h"
#include "kernel.h"

#include <shmemx.h>

#define LIST(X)                                                     \
    X(BLOCK, nvshmemx_short_broadcast_block, BROADCAST, short, SUM) \
    X(BLOCK, nvshmemx_float_fcollect_block, FCOLLECT, float, SUM)   \
    X(BLOCK, shmemx_collectmem_block, COLLECT, char, SUM)           \
    X(BLOCK, nvshmemx_alltoallmem_block, ALLTOALL, char, SUM)       \
    X(BLOCK, shmemx_int_alltoalls_block, ALLTOALLS, int, SUM)       \
    X(BLOCK, farside_alltoallv_block, ALLTOALLV, char, SUM)         \
    X(BLOCK, nvshmemx_float_sum_reduce_block, REDUCE, float, SUM)   \
    X(BLOCK, shmemx_max_reduce_block, REDUCE, long, MAX)            \
    X(BLOCK, nvshmemx_uint_and_reduce_block, REDUCE, unsigned, AND) \
    X(BLOCK, nvshmemx_half_sum_reducescatter_block, REDUCE_SCATTER, __half, SUM)

KERNEL_COLLECTIVES(block_collectives, LIST)
