/* The rounds and checks of the rows in which all PEs take part. */
#ifndef FS_BENCH_COLLECTIVES_CUH
#define FS_BENCH_COLLECTIVES_CUH

#include "trial.cuh"

namespace bench
{

struct BlockBarrier {
    static __device__ void run(const Trial &, unsigned)
    {
        nvshmemx_barrier_all_block();
    }
};

struct BlockReduce {
    static __device__ void run(const Trial &t, unsigned)
    {
        nvshmemx_float_sum_reduce_block(NVSHMEM_TEAM_WORLD, (float *)t.dest, (const float *)t.source,
                                        t.bytes / sizeof(float));
    }
};

struct BlockFcollect {
    static __device__ void run(const Trial &t, unsigned)
    {
        nvshmemx_float_fcollect_block(NVSHMEM_TEAM_WORLD, (float *)t.dest, (const float *)t.source,
                                      t.bytes / sizeof(float));
    }
};

struct BlockAlltoall {
    static __device__ void run(const Trial &t, unsigned)
    {
        nvshmemx_float_alltoall_block(NVSHMEM_TEAM_WORLD, (float *)t.dest, (const float *)t.source,
                                      t.bytes / sizeof(float));
    }
};

struct BlockBroadcast {
    static __device__ void run(const Trial &t, unsigned round)
    {
        nvshmemx_float_broadcast_block(NVSHMEM_TEAM_WORLD, (float *)t.dest, (const float *)t.source,
                                       t.bytes / sizeof(float), 0);
        if (round == 1) /* a broadcast alone does not bring the root into step */
            nvshmemx_barrier_all_block();
    }
};

inline void stream_barrier(const Trial &t, unsigned)
{
    nvshmemx_barrier_all_on_stream(t.stream);
}

inline void stream_reduce(const Trial &t, unsigned)
{
    nvshmemx_float_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, (float *)t.dest, (const float *)t.source,
                                        t.bytes / sizeof(float), t.stream);
}

inline void host_barrier(const Trial &)
{
    nvshmem_barrier_all();
}

inline void *allocate(size_t bytes)
{
    void *block = nvshmem_malloc(bytes);
    if (block)
        return block;
    fprintf(stderr, "bench: nvshmem_malloc(%zu) failed\n", bytes);
    exit(1);
}

inline void malloc_then_free(const Trial &t)
{
    nvshmem_free(allocate(t.bytes));
}

inline void check_fcollect(const Trial &t)
{
    for (int pe = 0; pe < t.pes; pe++)
        check_copy(t, pe, pe * t.bytes);
}

inline void check_alltoall(const Trial &t)
{
    for (int pe = 0; pe < t.pes; pe++)
        check_copy(t, pe, pe * t.bytes, t.pe * t.bytes);
}

inline void check_broadcast(const Trial &t)
{
    check_copy(t, 0);
}

/* A barrier moves no data, so each kind is checked apart from its timing: it must complete a put. */
struct BarrierAfterPut {
    static __device__ void run(const Trial &t, unsigned round)
    {
        if (threadIdx.x == 0)
            nvshmem_uint64_p(t.flag(round), round, (t.pe + 1) % t.pes);
        __syncthreads();
        nvshmemx_barrier_all_block();
        t.expect(*(volatile uint64_t *)t.flag(round) == round);
    }
};

inline void check_block_barrier(const Trial &t)
{
    Trial brief = t;
    brief.rounds = 2 * flag_count;
    time_in_kernel<BarrierAfterPut, block_threads, every_pe>(brief);
}

inline void check_stream_barrier(const Trial &t)
{
    nvshmemx_putmem_on_stream(t.dest, t.source, t.bytes, (t.pe + 1) % t.pes, t.stream);
    nvshmemx_barrier_all_on_stream(t.stream);
    check_copy(t, (t.pe + t.pes - 1) % t.pes);
}

inline void check_host_barrier(const Trial &t)
{
    nvshmem_putmem(t.dest, t.source, t.bytes, (t.pe + 1) % t.pes);
    nvshmem_barrier_all();
    check_copy(t, (t.pe + t.pes - 1) % t.pes);
}

inline void check_allocation(const Trial &t)
{
    Trial fresh = t;
    fresh.dest = (char *)allocate(t.bytes);
    check_host_barrier(fresh);
    BENCH_CUDA(cudaStreamSynchronize(t.stream));
    nvshmem_free(fresh.dest);
}

} // namespace bench

#endif
