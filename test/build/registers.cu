/* Kernels whose registers device_code.sh counts. A name ends in its budget. None is ever run, and none has
 * launch bounds, which would make the compiler spill to fit. */
#include <farside.h>
#include <nvshmem.h>
#include <shmemx.h>

#define PARAMETERS float *a, float *b, uint64_t *word, size_t *sizes, size_t n, int pe, int rounds
#define ALONE(name, budget, ...)                                 \
    extern "C" __global__ void name##_alone_##budget(PARAMETERS) \
    {                                                            \
        __VA_ARGS__;                                             \
    }

/* The loop keeps values of its own alive across the calls, and changes their arguments. */
#define LOOP(name, budget, ...)                                              \
    extern "C" __global__ void name##_loop_##budget(PARAMETERS)              \
    {                                                                        \
        float sum = 0;                                                       \
        a += blockIdx.x * (n / gridDim.x);                                   \
        _Pragma("unroll 1") for (int round = 0; round < rounds; round++)     \
        {                                                                    \
            sum += b[threadIdx.x];                                           \
            __VA_ARGS__;                                                     \
            __syncthreads();                                                 \
            if (threadIdx.x == 0 && atomicAdd((int *)sizes + round, 1) == 0) \
                nvshmem_quiet();                                             \
            a += n;                                                          \
        }                                                                    \
        b[threadIdx.x] = sum;                                                \
    }
#define BOTH(...) ALONE(__VA_ARGS__) LOOP(__VA_ARGS__)
#define AS(T, pointer) ((T *)(pointer))

/* clang-format off */
BOTH(p, 32, nvshmem_float_p(a + threadIdx.x, b[threadIdx.x], pe))
BOTH(g, 32, b[threadIdx.x] = nvshmem_float_g(a + threadIdx.x, pe))
BOTH(add, 32, nvshmem_uint64_atomic_add(AS(uint64_t, a), n, pe))
BOTH(compare_swap, 32, *sizes = nvshmem_uint64_atomic_compare_swap(AS(uint64_t, a), n, *word, pe))
BOTH(half_add, 32, *AS(half, b) = nvshmemx_half_atomic_fetch_add(AS(half, a), *AS(half, b), pe))
BOTH(signal, 32, nvshmemx_signal_op(AS(uint64_t, a), n, rounds, pe))
BOTH(signal_wait, 32, nvshmem_signal_wait_until(AS(uint64_t, a), NVSHMEM_CMP_GE, n))
BOTH(quiet, 32, nvshmem_fence(); nvshmem_quiet(); nvshmemx_quiet_block())
BOTH(elements, 32, nvshmem_float_p(a, nvshmem_float_g(a, pe), pe); nvshmem_uint64_atomic_inc(word, pe);
     nvshmem_fence(); nvshmemx_signal_op(word, n, NVSHMEM_SIGNAL_SET, pe);
     nvshmem_signal_wait_until(word, NVSHMEM_CMP_GE, n))

BOTH(wait_all, 64, nvshmem_uint64_wait_until_all(AS(uint64_t, a), n, AS(int, b), pe, n))
BOTH(wait_some, 64, *word = nvshmem_int_wait_until_some_vector(AS(int, a), n, sizes, AS(int, b), pe, AS(int, word)))
BOTH(put, 64, nvshmem_float_put(a, b, n, pe))
BOTH(put_warp, 64, nvshmemx_float_put_nbi_warp(a, b, n, pe))
BOTH(put_block, 64, nvshmemx_float_put_block(a, b, n, pe))
BOTH(get, 64, nvshmem_getmem(a, b, n, pe))
BOTH(get_block, 64, nvshmemx_float_get_nbi_block(a, b, n, pe))
BOTH(put_signal, 64, nvshmem_putmem_signal(a, b, n, word, n, rounds, pe))
BOTH(put_signal_block, 64, nvshmemx_float_put_signal_block(a, b, n, word, n, NVSHMEM_SIGNAL_ADD, pe))
BOTH(iput_block, 64, nvshmemx_float_iput_block(a, b, rounds, pe, n, pe))
BOTH(iget, 64, nvshmem_iget128(a, b, rounds, pe, n, pe))
BOTH(barrier, 64, nvshmem_barrier(pe))
BOTH(barrier_block, 64, nvshmemx_barrier_all_block())
BOTH(reduce_block, 64, nvshmemx_float_sum_reduce_block(NVSHMEM_TEAM_WORLD, a, b, n))
BOTH(reduce_halves_warp, 64, nvshmemx_bfloat16_sum_reduce_warp(pe, AS(__nv_bfloat16, a), AS(__nv_bfloat16, b), n))
BOTH(reduce_bytes, 64, nvshmem_int8_max_reduce(pe, AS(int8_t, a), AS(int8_t, b), n))
BOTH(reducescatter_block, 64, nvshmemx_long_prod_reducescatter_block(pe, AS(long, a), AS(long, b), n))
BOTH(maxloc_block, 64, nvshmemx_double2_maxloc_reduce_block(pe, AS(double2, a), AS(double2, b), n))
BOTH(broadcast_block, 64, nvshmemx_float_broadcast_block(pe, a, b, n, rounds))
BOTH(fcollect_block, 64, nvshmemx_float_fcollect_block(pe, a, b, n))
BOTH(alltoall_warp, 64, nvshmemx_float_alltoall_warp(pe, a, b, n))
BOTH(collect_block, 64, shmemx_float_collect_block(pe, a, b, n))
BOTH(alltoalls_block, 64, shmemx_float_alltoalls_block(pe, a, b, rounds, pe, n))
BOTH(alltoallv_block, 64, farside_alltoallv_block(pe, a, n, sizes, b, sizes + 8, rounds))
BOTH(exchange_and_reduce, 64, nvshmemx_float_put_signal_block(a, b, n, word, n, NVSHMEM_SIGNAL_SET, pe);
     nvshmemx_float_get_block(a + n, a, n, pe); nvshmemx_barrier_all_block();
     nvshmemx_float_max_reduce_block(NVSHMEM_TEAM_WORLD, a, a + n, n))

#define EVERYTHING \
    nvshmemx_float_put_signal_nbi_block(a, b, n, word, n, NVSHMEM_SIGNAL_SET, pe); \
    nvshmem_signal_wait_until(word, NVSHMEM_CMP_GE, n); nvshmemx_float_get_warp(b, a, n, pe); \
    nvshmem_float_p(a, 1, pe); nvshmemx_float_iput_block(a, b, 2, 1, n, pe); nvshmemx_barrier_all_block(); \
    nvshmemx_float_sum_reduce_block(NVSHMEM_TEAM_WORLD, a, b, n); \
    nvshmemx_float_broadcast_block(NVSHMEM_TEAM_WORLD, a, b, n, 0)
ALONE(everything, 64, EVERYTHING)
#ifdef LINKED_APART
LOOP(everything, 64, EVERYTHING)
#else /* ptxas takes no limit for the copy functions here, and they add to what the loop holds */
LOOP(everything, 72, EVERYTHING)
#endif
/* clang-format on */
