/* What the programs share: checks on the host and in kernels, data that shows its age, and delays. */
#ifndef TEST_USERS_CHECK_H
#define TEST_USERS_CHECK_H

#include "../../common/assertions.h"

#include <nvshmem.h>
#include <nvshmemx.h>

#define CUDA(call) require_success(__FILE__, __LINE__, call)

static inline void require_success(const char *file, int line, cudaError_t error)
{
    if (error != cudaSuccess)
        test_fail(file, line, "%s", cudaGetErrorString(error));
}

static inline void select_gpu(int rank)
{
    int gpus = 0;
    CUDA(cudaGetDeviceCount(&gpus));
    CUDA(cudaSetDevice(rank % gpus));
}

static inline void finish_kernels()
{
    CUDA(cudaGetLastError());
    CUDA(cudaDeviceSynchronize());
}

template <class T> static T *symmetric(size_t count)
{
    void *block = nvshmem_malloc(count * sizeof(T));
    CHECK(block);
    return static_cast<T *>(block);
}

template <class T> static T *private_zeros(size_t count)
{
    T *block;
    CUDA(cudaMalloc(&block, count * sizeof(T)));
    CUDA(cudaMemset(block, 0, count * sizeof(T)));
    finish_kernels();
    return block;
}

static inline int pe_after(int steps)
{
    return (nvshmem_my_pe() + nvshmem_n_pes() + steps) % nvshmem_n_pes();
}

/* The program's argument says how many consecutive PEs map each other, so no job passes by another path. */
static inline void require_paths(const void *block, int argc, char **argv)
{
    const int me = nvshmem_my_pe(), mapped = argc > 1 ? atoi(argv[1]) : 0;
    CHECK(mapped > 0);
    for (int pe = 0; pe < nvshmem_n_pes(); pe++)
        CHECK((nvshmem_ptr(block, pe) != nullptr) == (pe / mapped == me / mapped));
}

/* The wrong values that kernels have met, and the first of them. */
struct Tally {
    unsigned long long wrong;
    int line, round;
    double got, wanted;
};

static inline void require_none_wrong(const Tally *tally, const char *what)
{
    Tally t;
    finish_kernels();
    CUDA(cudaMemcpy(&t, tally, sizeof t, cudaMemcpyDeviceToHost));
    if (t.wrong == 0)
        return;
    FAIL("PE %d: %s: %llu wrong, first at line %d in round %d: %.17g, not %.17g", nvshmem_my_pe(), what,
         t.wrong, t.line, t.round, t.got, t.wanted);
}

/* A word of a message. Floats hold it exactly, and it differs from that of the rounds around. */
static inline __host__ __device__ int word(int round, int sender, int index)
{
    return (round * 7919U + sender * 104729U + index * 31U + 1) % (1U << 22);
}

/* A message's words. The network treats these lengths differently, and a short one could pass a long one. */
enum { LONGEST = 24576 };
static inline __host__ __device__ int length(int round)
{
    const int turn = round % 7;
    return turn < 2 ? 3 : turn < 4 ? 384 : turn < 6 ? 3001 : LONGEST;
}

#ifdef __CUDACC__

#define EXPECT_EQ(tally, round, got, wanted) expect_equal(tally, __LINE__, round, got, wanted)

template <class T> static __device__ void expect_equal(Tally *tally, int line, int round, T got, T wanted)
{
    if (got != wanted && atomicAdd(&tally->wrong, 1) == 0) {
        tally->line = line, tally->round = round;
        tally->got = (double)got, tally->wanted = (double)wanted;
    }
}

static inline __device__ void spin_for(int microseconds)
{
    for (int i = 0; i < microseconds; i++)
        __nanosleep(1000);
}

/* Now and then one PE falls behind, and the others run as far ahead as the protocol lets them. */
static inline __device__ void lag(int round)
{
    if (round % 11 == 0 && round / 11 % nvshmem_n_pes() == nvshmem_my_pe())
        spin_for(200);
}

/* Tells a block whether it is the last of `blocks` to come. If so, it has seen what the others wrote. */
static inline __device__ bool comes_last(unsigned *tickets, unsigned blocks, bool wrote_to_peer)
{
    bool last = false;
    __syncthreads();
    if (threadIdx.x == 0) {
        wrote_to_peer ? __threadfence_system() : __threadfence();
        last = atomicInc(tickets, blocks - 1) == blocks - 1;
        wrote_to_peer ? __threadfence_system() : __threadfence();
    }
    return __syncthreads_or(last);
}

#endif
#endif
