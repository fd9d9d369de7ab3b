/* The collectives that one thread calls: every kind, with other types than by_warp.cu and by_block.cu. */
#include "collective.h"
#include "kernel.h"

#include <shmem.h>

#define LIST(X)                                               \
    X(THREAD, nvshmem_broadcastmem, BROADCAST, char, SUM)     \
    X(THREAD, shmem_int_fcollect, FCOLLECT, int, SUM)         \
    X(THREAD, shmem_short_collect, COLLECT, short, SUM)       \
    X(THREAD, nvshmem_double_alltoall, ALLTOALL, double, SUM) \
    X(THREAD, shmem_long_alltoalls, ALLTOALLS, long, SUM)     \
    X(THREAD, shmem_sum_reduce, REDUCE, double, SUM)          \
    X(THREAD, nvshmem_int16_min_reduce, REDUCE, int16_t, MIN) \
    X(THREAD, nvshmem_uint64_or_reducescatter, REDUCE_SCATTER, uint64_t, OR)

KERNEL_COLLECTIVES(thread_collectives, LIST)
