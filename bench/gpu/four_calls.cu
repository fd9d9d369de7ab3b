/* A small program as it is debugged. The time to compile it with -G is what is measured. */
#include <nvshmem.h>
#include <nvshmemx.h>

__global__ void step(float *halo, float *sums, uint64_t *arrived, size_t count, int next)
{
    nvshmemx_float_put_signal_block(halo, halo + count, count, arrived, 1, NVSHMEM_SIGNAL_ADD, next);
    nvshmem_signal_wait_until(arrived, NVSHMEM_CMP_GE, 1);
    nvshmemx_float_sum_reduce_block(NVSHMEM_TEAM_WORLD, sums, halo, count);
    nvshmemx_barrier_all_block();
}
