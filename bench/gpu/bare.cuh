/* References with no library in them: the same stores, fences and loads, written by hand. They show what the
 * hardware allows. */
#ifndef FS_BENCH_BARE_CUH
#define FS_BENCH_BARE_CUH

#include "trial.cuh"

namespace bench
{

template <class T> __device__ T *bare_on(const Trial &t, T *mine, int pe)
{
    return (T *)((char *)mine + (pe - t.pe) * t.pe_pitch);
}

__device__ inline void bare_store(uint64_t *at, uint64_t value)
{
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

__device__ inline void bare_release()
{
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
    asm volatile("fence.release.sys;" ::: "memory");
#else
    asm volatile("fence.acq_rel.sys;" ::: "memory");
#endif
}

__device__ inline void bare_wait(const uint64_t *at, uint64_t least)
{
    for (uint64_t seen = 0; seen < least;)
        asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(seen) : "l"(at) : "memory");
}

struct BarePingPong {
    static __device__ void send(const Trial &t, unsigned round)
    {
        __syncthreads();
        if (threadIdx.x == 0)
            bare_store(bare_on(t, (uint64_t *)t.dest, 1 - t.pe), *(const uint64_t *)t.source);
        __syncthreads();
        if (threadIdx.x == 0) {
            bare_release();
            bare_store(bare_on(t, t.flag(round), 1 - t.pe), round);
        }
        __syncthreads();
    }
    static __device__ void run(const Trial &t, unsigned round)
    {
        if (t.pe == 0)
            send(t, round);
        if (threadIdx.x == 0)
            bare_wait(t.flag(round), round);
        __syncthreads();
        if (t.pe == 1)
            send(t, round);
    }
};

struct BareBarrier {
    static __device__ void run(const Trial &t, unsigned round)
    {
        __syncthreads();
        if (threadIdx.x < t.pes) {
            bare_release();
            bare_store(bare_on(t, t.flags + t.pe, threadIdx.x), round);
            bare_wait(t.flags + threadIdx.x, round);
        }
        __syncthreads();
    }
};

/* Makes the source's words in registers, so that there are no loads. */
struct BareStores {
    static __device__ void run(const Trial &t, unsigned)
    {
        uint4 *to = bare_on(t, (uint4 *)t.dest, 1);
#pragma unroll 4
        for (unsigned i = threadIdx.x; i < t.bytes / sizeof *to; i += block_threads)
            __stcg(to + i,
                   {t.word(0, 4 * i), t.word(0, 4 * i + 1), t.word(0, 4 * i + 2), t.word(0, 4 * i + 3)});
    }
};

static __global__ void compare_arrivals(Trial t)
{
    t.expect(t.flags[threadIdx.x] == t.last_round());
}

inline void check_arrivals(const Trial &t)
{
    compare_arrivals<<<1, t.pes, 0, t.stream>>>(t);
}

} // namespace bench

#endif
