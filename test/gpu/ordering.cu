/* What signals, fence, quiet and barriers promise about the order in which kernels see each other's data. */
#include "kernel.h"

/* Shows the round, the sender and the place when it is printed in hex. */
static __device__ uint64_t signature(unsigned round, int pe, unsigned index)
{
    return round ? (uint64_t)round << 32 | (uint64_t)pe << 24 | index : 0;
}

/* Tells the previous PE that its next round may come, and waits for the same signal. For a whole block. */
static __device__ void make_room(uint64_t *ready, unsigned round)
{
    __syncthreads();
    if (threadIdx.x == 0) {
        nvshmem_fence();
        nvshmemx_signal_op(ready, round, NVSHMEM_SIGNAL_SET, pe_after(-1));
        nvshmem_signal_wait_until(ready, NVSHMEM_CMP_GE, round);
    }
    __syncthreads();
}

enum { WORDS = (64 << 10) / 8, THREADS = 512 };

static __global__ __launch_bounds__(THREADS) void stream_rounds(uint64_t *inbox, uint64_t *outbox,
                                                                uint64_t *signals, unsigned rounds)
{
    const int me = nvshmem_my_pe(), previous = pe_after(-1);
    for (unsigned round = 1; round <= rounds; round++) {
        for (unsigned i = threadIdx.x; i < WORDS; i += THREADS) {
            EXPECT_EQ(inbox[i], signature(round - 1, previous, i),
                      round); /* leaves the old words in the cache */
            outbox[i] = signature(round, me, i);
        }
        make_room(signals, round);
        nvshmemx_uint64_put_signal_block(inbox, outbox, WORDS, signals + 1, round, NVSHMEM_SIGNAL_SET,
                                         pe_after(1));
        if (threadIdx.x == THREADS - 1)
            nvshmem_signal_wait_until(signals + 1, NVSHMEM_CMP_EQ, round);
        __syncthreads();
        for (unsigned i = WORDS - 1 - threadIdx.x; i < WORDS; i -= THREADS) /* the last sent, first */
            EXPECT_EQ(inbox[i], signature(round, previous, i), round);
    }
}

GPU_CHECK(ordering, no_stale_word_follows_a_signal)
{
    const Symmetric<uint64_t> inbox(WORDS), outbox(WORDS), signals(2);
    stream_rounds<<<1, THREADS>>>(inbox, outbox, signals, repeats(100000, 20));
    finish();
}

enum { CHUNKS = 64, CHUNK = 129 };

template <Form form> static __device__ void put_and_count(uint64_t *dest, uint64_t *source, uint64_t *count)
{
    const int pe = pe_after(1);
    if constexpr (form == THREAD)
        nvshmem_uint64_put_signal_nbi(dest, source, CHUNK, count, 1, NVSHMEM_SIGNAL_ADD, pe);
    else if constexpr (form == WARP)
        nvshmemx_uint64_put_signal_nbi_warp(dest, source, CHUNK, count, 1, NVSHMEM_SIGNAL_ADD, pe);
    else
        nvshmemx_uint64_put_signal_nbi_block(dest, source, CHUNK, count, 1, NVSHMEM_SIGNAL_ADD, pe);
}

template <Form form>
static __device__ void send_chunks(uint64_t *inbox, uint64_t *outbox, uint64_t *signals, unsigned round)
{
    for (unsigned i = threadIdx.x; i < CHUNKS * CHUNK; i += blockDim.x)
        outbox[i] = signature(round, nvshmem_my_pe(), i);
    if (threadIdx.x == 0)
        nvshmem_signal_wait_until(signals, NVSHMEM_CMP_GE, round);
    __syncthreads();
    for (unsigned chunk = 0; is_caller(form) && chunk < CHUNKS; chunk++)
        put_and_count<form>(inbox + chunk * CHUNK, outbox + chunk * CHUNK, signals + 1);
    nvshmemx_quiet_block();
}

static __device__ void receive_chunks(uint64_t *inbox, uint64_t *signals, unsigned round)
{
    __shared__ unsigned arrived;
    const uint64_t before = (round - 1) * CHUNKS;
    if (threadIdx.x == 0) {
        nvshmem_fence();
        nvshmemx_signal_op(signals, round, NVSHMEM_SIGNAL_SET, pe_after(-1));
    }
    for (unsigned seen = 0; seen < CHUNKS;) {
        if (threadIdx.x == 0)
            arrived =
                unsigned(nvshmem_signal_wait_until(signals + 1, NVSHMEM_CMP_GT, before + seen) - before);
        __syncthreads();
        for (unsigned i = seen * CHUNK + threadIdx.x; i < arrived * CHUNK; i += blockDim.x)
            EXPECT_EQ(inbox[i], signature(round, pe_after(-1), i), round);
        seen = arrived;
        __syncthreads();
    }
}

template <Form form>
static __global__ void count_chunks(uint64_t *inbox, uint64_t *outbox, uint64_t *signals, unsigned rounds)
{
    for (unsigned round = 1; round <= rounds; round++)
        if (blockIdx.x == 0)
            send_chunks<form>(inbox, outbox, signals, round);
        else
            receive_chunks(inbox, signals, round);
}

GPU_CHECK(ordering, a_signal_counts_whole_chunks)
{
    int form = THREAD;
    for (const auto kernel : {count_chunks<THREAD>, count_chunks<WARP>, count_chunks<BLOCK>}) {
        const Symmetric<uint64_t> inbox(CHUNKS * CHUNK), outbox(CHUNKS * CHUNK), signals(2);
        doing("form %d", form++);
        kernel<<<2, 128>>>(inbox, outbox, signals, repeats(100, 2));
        finish();
    }
}

/* The second put starts one word in, so that each word's two stores come from different threads. */
static __global__ void overwrite(uint64_t *inbox, uint64_t *values, const uint64_t *zeros, unsigned rounds)
{
    const int next = pe_after(1);
    for (unsigned round = 1; round <= rounds; round++) {
        for (unsigned i = threadIdx.x; i < WORDS; i += blockDim.x)
            values[i] = signature(round, nvshmem_my_pe(), i);
        nvshmemx_uint64_put_nbi_block(inbox, zeros, WORDS, next);
        if (round % 2)
            nvshmemx_fence_block();
        else
            nvshmem_fence();
        nvshmemx_uint64_put_nbi_block(inbox + 1, values + 1, WORDS - 1, next);
        if (threadIdx.x == 0) {
            nvshmem_uint64_p(inbox, 0, next);
            nvshmem_fence();
            nvshmem_uint64_p(inbox, values[0], next);
        }
        nvshmemx_barrier_all_block();
        for (unsigned i = threadIdx.x; i < WORDS; i += blockDim.x)
            EXPECT_EQ(inbox[i], signature(round, pe_after(-1), i), round);
        nvshmemx_sync_all_block();
    }
}

GPU_CHECK(ordering, the_put_after_a_fence_wins)
{
    const Symmetric<uint64_t> inbox(WORDS), values(WORDS), zeros(WORDS);
    overwrite<<<1, MOST_THREADS>>>(inbox, values, zeros, repeats(2000, 5));
    finish();
}

/* Each PE puts to the next and reads what the previous one put. Somebody's put must be seen. */
static __host__ __device__ void put_quiet_get(unsigned *word, unsigned *misses, unsigned rounds)
{
    const int me = nvshmem_my_pe(), next = pe_after(1);
    for (unsigned round = 1; round <= rounds; round++) {
        nvshmem_sync_all();
        nvshmem_uint_p(word, round, next);
        nvshmem_quiet();
        if (nvshmem_uint_g(word, me) != round)
            nvshmem_uint_atomic_inc(misses + round - 1, 0);
        EXPECT_EQ(nvshmem_uint_g(word, next), round, round);
    }
}

static __global__ void put_quiet_get_kernel(unsigned *word, unsigned *misses, unsigned rounds)
{
    put_quiet_get(word, misses, rounds);
}

GPU_CHECK(ordering, a_get_after_quiet_sees_the_put)
{
    for (const Form form : {THREAD, HOST}) {
        const unsigned rounds = repeats(form == HOST ? 300 : 20000, 10);
        const Symmetric<unsigned> word(1), misses(rounds);
        doing(form == HOST ? "host" : "kernel");
        if (form == HOST)
            put_quiet_get(word, misses, rounds);
        else
            put_quiet_get_kernel<<<1, 1>>>(word, misses, rounds);
        finish();
        nvshmem_barrier_all();
        const std::vector<unsigned> missed = download<unsigned>(misses, rounds);
        if (const long all = std::count(missed.begin(), missed.end(), job.n_pes))
            ADD_FAILURE("every PE missed its neighbour's put in %ld rounds", all);
    }
}

/* `theirs` is the same word as `mine`, but the compiler is told that it never changes. */
static __global__ void reread(int *mine, const int *__restrict__ theirs)
{
    const int next = pe_after(1), before = nvshmem_int_g(theirs, next);
    nvshmem_barrier_all();
    nvshmem_int_p(mine, 7, nvshmem_my_pe());
    nvshmem_barrier_all();
    EXPECT_EQ(nvshmem_int_g(theirs, next) - before, 7, 0);
}

GPU_CHECK(ordering, restrict_does_not_merge_remote_reads)
{
    const Symmetric<int> word(1);
    reread<<<1, 1>>>(word, word);
    finish();
}
