/* The collectives that a warp calls: every kind, with other types than by_thread.cu and by_block.cu. */
#include "collective.h"
#include "kernel.h"

#include <shmemx.h>

#define LIST(X)                                                            \
    X(WARP, shmemx_double_broadcast_warp, BROADCAST, double, SUM)          \
    X(WARP, nvshmemx_fcollectmem_warp, FCOLLECT, char, SUM)                \
    X(WARP, shmemx_int_collect_warp, COLLECT, int, SUM)                    \
    X(WARP, nvshmemx_half_alltoall_warp, ALLTOALL, __half, SUM)            \
    X(WARP, shmemx_alltoallsmem_warp, ALLTOALLS, char, SUM)                \
    X(WARP, farside_alltoallv_warp, ALLTOALLV, char, SUM)                  \
    X(WARP, nvshmemx_bfloat16_sum_reduce_warp, REDUCE, __nv_bfloat16, SUM) \
    X(WARP, nvshmemx_uint8_xor_reduce_warp, REDUCE, uint8_t, XOR)          \
    X(WARP, nvshmemx_int_prod_reducescatter_warp, REDUCE_SCATTER, int, PROD)

KERNEL_COLLECTIVES(warp_collectives, LIST)
