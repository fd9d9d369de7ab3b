/* The rounds and checks of the rows in which PE 0 talks to PE 1, and of the cudaMemcpy reference. */
#ifndef FS_BENCH_POINT_TO_POINT_CUH
#define FS_BENCH_POINT_TO_POINT_CUH

#include "trial.cuh"

namespace bench
{

template <bool rotates> struct SignalPingPong {
    static __device__ void run(const Trial &t, unsigned round)
    {
        uint64_t *flag = rotates ? t.flag(round) : t.flags;
        if (t.pe == 0)
            nvshmemx_signal_op(flag, round, NVSHMEM_SIGNAL_SET, 1);
        nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, round);
        if (t.pe == 1)
            nvshmemx_signal_op(flag, round, NVSHMEM_SIGNAL_SET, 0);
    }
};

/* The mean over many flags, each of which has a kernel to itself. */
constexpr unsigned timed_flags = 24;

inline double time_flag_by_flag(const Trial &t)
{
    double us = 0;
    Trial one = t;
    one.rounds = t.rounds / timed_flags + 1;
    for (unsigned i = 0; i < timed_flags; i++) {
        one.flags = t.flag(i);
        us += time_in_kernel<SignalPingPong<false>, 1, 2>(one) / timed_flags;
    }
    return us;
}

static __global__ void compare_timed_flags(Trial t)
{
    t.expect(*t.flag(threadIdx.x) == t.rounds / timed_flags + 2);
}

inline void check_timed_flags(const Trial &t)
{
    if (t.pe < 2)
        compare_timed_flags<<<1, timed_flags, 0, t.stream>>>(t);
}

struct FetchAdd {
    /* Testing the result also keeps one round from overlapping the next. */
    static __device__ void run(const Trial &t, unsigned round)
    {
        t.expect(nvshmem_uint64_atomic_fetch_add(t.flag(round), 1, 1) == (round - 1) / flag_count);
    }
};

struct PThenQuiet {
    static __device__ void run(const Trial &t, unsigned round)
    {
        nvshmem_uint64_p(t.flag(round), round, 1);
        nvshmem_quiet();
    }
};

struct ThreadPingPong {
    static __device__ void run(const Trial &t, unsigned round)
    {
        uint64_t *flag = t.flag(round);
        if (t.pe == 0)
            nvshmem_putmem_signal(t.dest, t.source, t.bytes, flag, round, NVSHMEM_SIGNAL_SET, 1);
        nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, round);
        if (t.pe == 1)
            nvshmem_putmem_signal(t.dest, t.source, t.bytes, flag, round, NVSHMEM_SIGNAL_SET, 0);
    }
};

struct BlockPingPong {
    static __device__ void run(const Trial &t, unsigned round)
    {
        uint64_t *flag = t.flag(round);
        if (t.pe == 0)
            nvshmemx_putmem_signal_block(t.dest, t.source, t.bytes, flag, round, NVSHMEM_SIGNAL_SET, 1);
        if (threadIdx.x == 0)
            nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, round);
        __syncthreads();
        if (t.pe == 1)
            nvshmemx_putmem_signal_block(t.dest, t.source, t.bytes, flag, round, NVSHMEM_SIGNAL_SET, 0);
    }
};

struct WarpPut {
    static __device__ void run(const Trial &t, unsigned)
    {
        nvshmemx_putmem_warp(t.dest, t.source, t.bytes, 1);
    }
};

template <size_t dest_offset, size_t source_offset> struct BlockPut {
    static __device__ void run(const Trial &t, unsigned)
    {
        nvshmemx_putmem_block(t.dest + dest_offset, t.source + source_offset, t.bytes, 1);
    }
};

/* A column: the source's first floats go to every `column_stride`th of dest. */
constexpr unsigned column_stride = 8;

struct BlockColumn {
    static __device__ void run(const Trial &t, unsigned)
    {
        nvshmemx_float_iput_block((float *)t.dest, (const float *)t.source, column_stride, 1,
                                  t.bytes / sizeof(float) / column_stride, 1);
    }
};

static __global__ void compare_column(Trial t)
{
    const unsigned i = threadIdx.x;
    t.expect(((const unsigned *)t.dest)[i] == (i % column_stride ? ~0U : t.word(0, i / column_stride)));
}

inline void check_column(const Trial &t)
{
    if (t.pe == 1)
        compare_column<<<1, (unsigned)(t.bytes / sizeof(float)), 0, t.stream>>>(t);
}

/* A grid makes one pass for each launch: a block that looped over its own piece would measure the cache. */
constexpr unsigned piece_bytes = 64 << 10;

static __global__ void __launch_bounds__(block_threads) put_pieces(Trial t)
{
    const size_t at = (size_t)blockIdx.x * piece_bytes;
    nvshmemx_putmem_block(t.dest + at, t.source + at, piece_bytes, 1);
}

static __global__ void __launch_bounds__(block_threads) p_pieces(Trial t)
{
    const unsigned words = piece_bytes / sizeof(float), first = blockIdx.x * words;
    for (unsigned i = first + threadIdx.x; i < first + words; i += block_threads)
        nvshmem_float_p((float *)t.dest + i, __uint_as_float(t.word(0, i)), 1);
}

inline void grid_put(const Trial &t, unsigned)
{
    put_pieces<<<(unsigned)(t.bytes / piece_bytes), block_threads, 0, t.stream>>>(t);
}

inline void grid_p(const Trial &t, unsigned)
{
    p_pieces<<<(unsigned)(t.bytes / piece_bytes), block_threads, 0, t.stream>>>(t);
}

inline void plain_copy(const Trial &t, unsigned)
{
    BENCH_CUDA(cudaMemcpyAsync(t.dest, t.source, t.bytes, cudaMemcpyDeviceToDevice, t.stream));
}

inline void stream_put_signal(const Trial &t, unsigned round)
{
    nvshmemx_putmem_signal_on_stream(t.dest, t.source, t.bytes, t.flag(round), round, NVSHMEM_SIGNAL_SET,
                                     1 - t.pe, t.stream);
}

inline void stream_ping_pong(const Trial &t, unsigned round)
{
    if (t.pe == 0)
        stream_put_signal(t, round);
    nvshmemx_signal_wait_until_on_stream(t.flag(round), NVSHMEM_CMP_GE, round, t.stream);
    if (t.pe == 1)
        stream_put_signal(t, round);
}

inline void checked_in_kernel(const Trial &)
{
}

inline void check_flags_sent(const Trial &t)
{
    if (t.pe == 1)
        check_flags(t);
}

inline void check_flags_exchanged(const Trial &t)
{
    if (t.pe < 2)
        check_flags(t);
}

template <size_t dest_offset, size_t source_offset> void check_sent(const Trial &t)
{
    if (t.pe == 1)
        check_copy(t, 0, dest_offset, source_offset);
}

inline void check_sent_with_flags(const Trial &t)
{
    check_sent<0, 0>(t);
    check_flags_sent(t);
}

inline void check_exchanged(const Trial &t)
{
    if (t.pe < 2)
        check_copy(t, 1 - t.pe);
    check_flags_exchanged(t);
}

inline void check_plain_copy(const Trial &t)
{
    if (t.pe == 0)
        check_copy(t, 0);
}

} // namespace bench

#endif
