/* One timed pass of a row: its buffers, the two ways to time it, and the checks of the data that it moved. */
#ifndef FS_BENCH_TRIAL_CUH
#define FS_BENCH_TRIAL_CUH

#include "../rows.h"

#include <nvshmem.h>
#include <nvshmemx.h>

#define BENCH_CUDA(call) bench::require((call), #call)

namespace bench
{

inline void require(cudaError_t error, const char *call)
{
    if (error == cudaSuccess)
        return;
    fprintf(stderr, "bench: %s: %s\n", call, cudaGetErrorString(error));
    exit(1);
}

/* A word's latency depends on the cache slice that it falls in, which neither library chooses. So the
 * rounds take turns among many flags, each on a page of its own. */
constexpr unsigned flag_count = 32, flag_pitch = 528;
constexpr unsigned block_threads = 256;

struct Tally {
    unsigned long long nanoseconds, wrong;
};

/* Rounds count from 1. The first is not timed: it brings the PEs into step. */
struct Trial {
    int pe, pes;
    unsigned rounds, seed;
    size_t bytes;
    char *dest, *source;
    uint64_t *flags;
    ptrdiff_t pe_pitch; /* from one PE's mapped heap to the next one's */
    Tally *tally;
    cudaStream_t stream;
    cudaEvent_t start, stop;

    __host__ __device__ unsigned last_round() const
    {
        return rounds + 1;
    }
    __host__ __device__ uint64_t *flag(unsigned round) const
    {
        return flags + round % flag_count * flag_pitch;
    }
    /* What word `index` of a PE's source holds. It is a finite float, and never the poison. */
    __device__ unsigned word(int owner, unsigned index) const
    {
        return (index * 2654435761U + (seed * 64U + (unsigned)owner) * 2246822519U) & 0xbfffffffU;
    }
    /* The same for a sum: small integers, so that any order of addition is exact. */
    __device__ float addend(int owner, unsigned index) const
    {
        return (float)(word(owner, index) >> 20);
    }
    __device__ void expect(bool right) const
    {
        if (!right)
            atomicAdd(&tally->wrong, 1ULL);
    }
};

__device__ inline unsigned grid_rank()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ inline unsigned grid_size()
{
    return gridDim.x * blockDim.x;
}

__device__ inline unsigned long long gpu_now_ns()
{
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
    return now;
}

inline Tally read_tally(const Trial &t)
{
    Tally tally;
    BENCH_CUDA(cudaGetLastError());
    BENCH_CUDA(cudaMemcpyAsync(&tally, t.tally, sizeof tally, cudaMemcpyDeviceToHost, t.stream));
    BENCH_CUDA(cudaStreamSynchronize(t.stream));
    return tally;
}

/* The bounds let the kernel launch however many registers it wants. The 1 keeps the compiler from spilling
 * to make room for other blocks. */
template <class Round, unsigned threads> __global__ void __launch_bounds__(threads, 1) repeat(Trial t)
{
    unsigned long long start = 0;
#pragma unroll 1
    for (unsigned round = 1; round <= t.last_round(); round++) {
        if (round == 2)
            start = gpu_now_ns();
        Round::run(t, round);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        nvshmem_quiet();
        t.tally->nanoseconds = gpu_now_ns() - start;
    }
}

constexpr int every_pe = 1 << 30;

/* The timers return microseconds a round. Only the first `actors` PEs take part. */
template <class Round, unsigned threads, int actors> double time_in_kernel(const Trial &t)
{
    if (t.pe >= actors)
        return 0;
    repeat<Round, threads><<<1, threads, 0, t.stream>>>(t);
    return (double)read_tally(t).nanoseconds / 1e3 / t.rounds;
}

template <void (*enqueue)(const Trial &, unsigned), int actors> double time_on_stream(const Trial &t)
{
    if (t.pe >= actors)
        return 0;
    enqueue(t, 1);
    BENCH_CUDA(cudaEventRecord(t.start, t.stream));
    for (unsigned round = 2; round <= t.last_round(); round++)
        enqueue(t, round);
    BENCH_CUDA(cudaEventRecord(t.stop, t.stream));
    BENCH_CUDA(cudaGetLastError());
    BENCH_CUDA(cudaEventSynchronize(t.stop));
    float milliseconds = 0;
    BENCH_CUDA(cudaEventElapsedTime(&milliseconds, t.start, t.stop));
    return milliseconds * 1e3 / t.rounds;
}

template <void (*call)(const Trial &)> double time_on_host(const Trial &t)
{
    call(t);
    const double start = bench_now_us();
    for (unsigned round = 0; round < t.rounds; round++)
        call(t);
    return (bench_now_us() - start) / t.rounds;
}

inline unsigned blocks_for(size_t items)
{
    return items < 1024 * block_threads ? (unsigned)(items / block_threads + 1) : 1024;
}

static __global__ void fill_source(Trial t, unsigned words, bool addends)
{
    for (unsigned i = grid_rank(); i < words; i += grid_size())
        ((float *)t.source)[i] = addends ? t.addend(t.pe, i) : __uint_as_float(t.word(t.pe, i));
}

static __global__ void compare_bytes(Trial t, size_t dest_offset, int sender, size_t source_offset)
{
    for (unsigned i = grid_rank(); i < t.bytes; i += grid_size()) {
        const unsigned at = (unsigned)source_offset + i;
        t.expect((unsigned char)t.dest[dest_offset + i] == (t.word(sender, at / 4) >> at % 4 * 8 & 0xff));
    }
}

static __global__ void compare_sums(Trial t)
{
    for (unsigned i = grid_rank(); i < t.bytes / sizeof(float); i += grid_size()) {
        float sum = 0;
        for (int pe = 0; pe < t.pes; pe++)
            sum += t.addend(pe, i);
        t.expect(((const float *)t.dest)[i] == sum);
    }
}

/* Each flag must hold the number of the last round that used it. */
static __global__ void compare_flags(Trial t)
{
    if (threadIdx.x < t.last_round())
        t.expect(*t.flag(t.last_round() - threadIdx.x) == t.last_round() - threadIdx.x);
}

inline void check_copy(const Trial &t, int sender, size_t dest_offset = 0, size_t source_offset = 0)
{
    compare_bytes<<<blocks_for(t.bytes), block_threads, 0, t.stream>>>(t, dest_offset, sender, source_offset);
}

inline void check_sums(const Trial &t)
{
    compare_sums<<<blocks_for(t.bytes / sizeof(float)), block_threads, 0, t.stream>>>(t);
}

inline void check_flags(const Trial &t)
{
    compare_flags<<<1, flag_count, 0, t.stream>>>(t);
}

} // namespace bench

#endif
