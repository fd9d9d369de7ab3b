/* A kernel for each kind of device call, whose PTX device_code.sh reads. None of them is ever run. */
#include <farside.h>
#include <nvshmem.h>
#include <shmemx.h>

#define PROBE(name, ...)                                                                                     \
    extern "C" __global__ void probe_##name(int *a, int *b, uint64_t *word, size_t *sizes, size_t n, int pe) \
    {                                                                                                        \
        __VA_ARGS__;                                                                                         \
    }

/* clang-format off */
PROBE(p, nvshmem_int_p(a, 1, pe); shmem_p((char *)b, 'x', pe); shmem_p((short *)b, (short)1, pe);
         shmem_uint64_p(word, 1, pe))
PROBE(g, *b = nvshmem_int_g(a, pe) + shmem_g((char *)a, pe) + shmem_g((short *)a, pe) + shmem_g(word, pe))
PROBE(put, shmem_put(a, b, n, pe))
PROBE(put_warp, nvshmemx_int_put_nbi_warp(a, b, n, pe))
PROBE(put_block, nvshmemx_putmem_block(a, b, n, pe))
PROBE(get_block, shmemx_get_block(a, b, n, pe))
PROBE(iput, nvshmem_int_iput(a, b, 2, 3, n, pe))
PROBE(iget, nvshmemx_iget64_warp(a, b, 2, 3, n, pe))

PROBE(signal_set, nvshmemx_signal_op(word, 1, NVSHMEM_SIGNAL_SET, pe))
PROBE(signal_add, nvshmemx_signal_op(word, 1, NVSHMEM_SIGNAL_ADD, pe))
PROBE(put_signal, shmem_put_signal(a, b, n, word, 1, SHMEM_SIGNAL_SET, pe))
PROBE(put_signal_block, nvshmemx_int_put_signal_nbi_block(a, b, n, word, 1, NVSHMEM_SIGNAL_ADD, pe))

PROBE(signal_wait, nvshmem_signal_wait_until(word, NVSHMEM_CMP_GE, 1))
PROBE(signal_fetch, *sizes = nvshmem_signal_fetch(word))
PROBE(wait, nvshmem_int_wait_until(a, NVSHMEM_CMP_EQ, 1); shmem_wait_until_all((short *)a, n, b, pe, (short)1))
PROBE(wait_any, *sizes = shmem_wait_until_any_vector(a, n, NULL, pe, b))
PROBE(test_some, *word = nvshmem_int_test_some(a, n, sizes, b, pe, 1))

PROBE(fetch_and_set, nvshmem_int_atomic_set(a, nvshmem_int_atomic_fetch(b, pe), pe))
PROBE(add, nvshmem_int_atomic_inc(a, pe); *sizes = shmem_atomic_fetch_add(word, (uint64_t)n, pe))
PROBE(swaps, *b = nvshmem_int_atomic_swap(a, 1, pe); *sizes = nvshmem_uint64_atomic_compare_swap(word, 1, 2, pe))
PROBE(bitwise, *b = shmem_atomic_fetch_and(a, 1, pe) + shmem_atomic_fetch_or(a, 2, pe);
               *sizes = nvshmem_uint64_atomic_fetch_xor(word, 4, pe))

PROBE(fence, nvshmem_fence())
PROBE(quiet, nvshmem_quiet())
PROBE(barrier, nvshmem_barrier_all())
PROBE(barrier_block, nvshmemx_barrier_block(pe))
PROBE(sync_warp, nvshmemx_sync_all_warp())

PROBE(reduce_block, nvshmemx_int_sum_reduce_block(pe, a, b, n); nvshmemx_int_max_reducescatter_block(pe, a, b, n))
PROBE(broadcast_warp, nvshmemx_int_broadcast_warp(pe, a, b, n, 0))
PROBE(gathers, nvshmem_int_fcollect(pe, a, b, n); nvshmemx_int_alltoall_block(pe, a, b, n))
PROBE(variable_block, shmemx_int_collect_block(pe, a, b, n); shmemx_int_alltoalls_block(pe, a, b, 2, 3, n);
                    farside_alltoallv_block(pe, a, n, sizes, b, sizes + 8, 16))
/* clang-format on */
