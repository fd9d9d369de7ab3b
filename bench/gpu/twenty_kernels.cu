/* A program of 20 kernels, with the mix of calls that solvers and training codes make: mostly transfers,
 * signals and atomics, and a few collectives. Its build time and size are what is measured. */
#include <nvshmem.h>
#include <nvshmemx.h>

namespace twenty
{

constexpr int threads = 256;

/* The arrays hold `threads` elements for each PE. */
struct Data {
    float *in, *out;
    double *total;
    int *counts;
    uint64_t *flag;
    int next, previous;
};

__global__ void scatter(Data d)
{
    nvshmem_float_p(d.out + threadIdx.x, d.in[threadIdx.x], d.next);
}

__global__ void gather(Data d)
{
    d.out[threadIdx.x] = nvshmem_float_g(d.in + threadIdx.x, d.next);
}

__global__ void put_rows(Data d)
{
    if (threadIdx.x % 8 == 0)
        nvshmem_float_put(d.out + threadIdx.x, d.in + threadIdx.x, 8, d.next);
}

__global__ void put_column(Data d)
{
    if (threadIdx.x == 0)
        nvshmem_float_iput(d.out, d.in, 16, 1, threads / 16, d.next);
}

__global__ void put_by_warps(Data d)
{
    const unsigned first = threadIdx.x / 32 * 32;
    nvshmemx_float_put_nbi_warp(d.out + first, d.in + first, 32, d.next);
    nvshmem_quiet();
}

__global__ void put_by_block(Data d)
{
    nvshmemx_putmem_block(d.out, d.in, threads * sizeof(float), d.next);
}

__global__ void get_by_warps(Data d)
{
    const unsigned first = threadIdx.x / 32 * 32;
    nvshmemx_float_get_warp(d.out + first, d.in + first, 32, d.previous);
}

__global__ void get_by_block(Data d)
{
    nvshmemx_getmem_nbi_block(d.out, d.in, threads * sizeof(float), d.previous);
    nvshmem_quiet();
}

__global__ void exchange_halo(Data d)
{
    nvshmemx_float_put_signal_nbi_block(d.out, d.in, threads, d.flag, 1, NVSHMEM_SIGNAL_ADD, d.next);
    if (threadIdx.x == 0)
        nvshmem_signal_wait_until(d.flag, NVSHMEM_CMP_GE, 1);
}

__global__ void notify(Data d)
{
    if (threadIdx.x == 0) {
        nvshmem_double_p(d.total, 1.0, d.next);
        nvshmem_fence();
        nvshmemx_signal_op(d.flag, 2, NVSHMEM_SIGNAL_SET, d.next);
        nvshmem_uint64_wait_until(d.flag, NVSHMEM_CMP_EQ, 2);
    }
}

__global__ void count(Data d)
{
    nvshmem_int_atomic_add(d.counts + threadIdx.x % 4, 1, d.next);
}

__global__ void take_tickets(Data d)
{
    d.out[threadIdx.x] = (float)nvshmem_int_atomic_fetch_add(d.counts + 4, 1, 0);
}

__global__ void elect(Data d)
{
    d.out[threadIdx.x] = (float)nvshmem_int_atomic_compare_swap(d.counts + 5, 0, nvshmem_my_pe() + 1, 0);
}

__global__ void wait_for_counts(Data d)
{
    nvshmem_int_wait_until_all(d.counts, 4, nullptr, NVSHMEM_CMP_GE, threads / 4);
}

__global__ void store_directly(Data d)
{
    float *theirs = (float *)nvshmem_ptr(d.out, d.next);
    if (theirs)
        theirs[threadIdx.x] = d.in[threadIdx.x];
    nvshmemx_barrier_all_block();
}

__global__ void broadcast(Data d)
{
    nvshmemx_float_broadcast_block(NVSHMEM_TEAM_WORLD, d.out, d.in, threads, 0);
}

__global__ void all_gather(Data d)
{
    nvshmemx_float_fcollect_block(NVSHMEM_TEAM_WORLD, d.out, d.in, threads);
}

__global__ void transpose(Data d)
{
    nvshmemx_float_alltoall_block(NVSHMEM_TEAM_WORLD, d.out, d.in, threads);
}

__global__ void sum_gradients(Data d)
{
    nvshmemx_float_sum_reduce_block(NVSHMEM_TEAM_WORLD, d.out, d.in, threads);
}

__global__ void sum_norm(Data d)
{
    if (threadIdx.x < 32)
        nvshmemx_double_sum_reduce_warp(NVSHMEM_TEAM_WORLD, d.total + 1, d.total, 1);
}

template <class T> T *zeros(int pes)
{
    return (T *)nvshmem_calloc((size_t)pes * threads, sizeof(T));
}

bool run(int pe, int pes)
{
    Data d = {zeros<float>(pes),    zeros<float>(pes), zeros<double>(pes),  zeros<int>(pes),
              zeros<uint64_t>(pes), (pe + 1) % pes,    (pe + pes - 1) % pes};
    void (*const kernels[20])(Data) = {
        scatter,        gather,        put_rows,   put_column, put_by_warps,  put_by_block, get_by_warps,
        get_by_block,   exchange_halo, notify,     count,      take_tickets,  elect,        wait_for_counts,
        store_directly, broadcast,     all_gather, transpose,  sum_gradients, sum_norm};
    void *arguments[] = {&d};
    for (auto kernel : kernels) {
        if (nvshmemx_collective_launch((const void *)kernel, 1, threads, arguments, 0, nullptr) != 0 ||
            cudaDeviceSynchronize() != cudaSuccess)
            return false;
        nvshmem_barrier_all();
    }
    double total = 0;
    return cudaMemcpy(&total, d.total + 1, sizeof total, cudaMemcpyDeviceToHost) == cudaSuccess &&
           total == pes;
}

} // namespace twenty

int main()
{
    if (cudaSetDevice(0) != cudaSuccess) {
        fprintf(stderr, "twenty_kernels: no GPU\n");
        return 1;
    }
    nvshmem_init();
    if (!twenty::run(nvshmem_my_pe(), nvshmem_n_pes())) {
        fprintf(stderr, "twenty_kernels: a kernel failed, or the sum is wrong\n");
        return 1;
    }
    nvshmem_finalize();
    return 0;
}
