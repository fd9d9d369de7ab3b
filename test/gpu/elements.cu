/* p and g carry one element of every type, bit for bit, from kernels, streams and the host. */
#include "kernel.h"
#include "types.h"

#include <shmemx.h>

enum { SLOT = 32, AT = 8, MOST_TYPES = 64 };

template <class T> static __host__ __device__ T value_of(int pe, int slot)
{
    /* Never a NaN, which need not survive a trip through registers. */
    const uint64_t bits = scramble(pe * MOST_TYPES + slot + 1) & 0xbfffbfffbfffbfff;
    T value;
    memcpy((void *)&value, &bits, sizeof value);
    return value;
}

template <class T> static __host__ __device__ uint64_t bits_of(T value)
{
    uint64_t bits = 0;
    memcpy(&bits, (const void *)&value, sizeof value);
    return bits;
}

/* A failure is "at" its type's place in the lists. */
#define ELEMENT(P, F, T, TAIL)                            \
    if (T *at = (T *)(slots + ++slot * SLOT + AT); put)   \
        P##_p##F(at, value_of<T>(me, slot), next TAIL()); \
    else                                                  \
        EXPECT_EQ(bits_of(P##_g##F(at, next TAIL())), bits_of(value_of<T>(me, slot)), slot);
#define BY_NVSHMEM(N, T) ELEMENT(nvshmem_##N, , T, NO_STREAM)
#define BY_SHMEM(N, T) ELEMENT(shmem_##N, , T, NO_STREAM)
#define BY_NVSHMEM_STREAM(N, T) ELEMENT(nvshmemx_##N, _on_stream, T, AND_STREAM)
#define BY_SHMEM_STREAM(N, T) ELEMENT(shmemx_##N, _on_stream, T, AND_STREAM)
#define EXPECTED(N, T)                               \
    slot++;                                          \
    bits = bits_of(value_of<T>(job.previous, slot)); \
    memcpy(&want[slot * SLOT + AT], &bits, sizeof(T));

static __host__ __device__ void directly(char *slots, bool put)
{
    const int me = nvshmem_my_pe(), next = pe_after(1);
    int slot = 0;
    ALL_TYPES(BY_NVSHMEM)
    STANDARD_TYPES(BY_SHMEM)
}

static __global__ void in_kernel(char *slots, bool put)
{
    directly(slots, put);
}

static void on_stream(char *slots, bool put)
{
    const cudaStream_t stream = job.streams[0];
    const int me = job.me, next = job.next;
    int slot = 0;
    ALL_TYPES(BY_NVSHMEM_STREAM)
    STANDARD_TYPES(BY_SHMEM_STREAM)
}

static void try_elements(void (*move)(char *slots, bool put))
{
    Bytes want(MOST_TYPES * SLOT, GUARD);
    const Symmetric<char> slots(want.size());
    fill(slots, GUARD, want.size());
    nvshmem_barrier_all();
    for (const bool put : {true, false}) {
        doing("%s, with %d bytes for each type", put ? "p" : "g", SLOT);
        move(slots, put);
        finish();
        nvshmem_barrier_all();
    }
    int slot = 0;
    uint64_t bits;
    ALL_TYPES(EXPECTED)
    STANDARD_TYPES(EXPECTED)
    doing("p, with %d bytes for each type", SLOT);
    expect_memory(slots, want);
}

GPU_CHECK(elements, from_a_kernel)
{
    try_elements([](char *slots, bool put) { in_kernel<<<1, 1>>>(slots, put); });
}

GPU_CHECK(elements, from_the_host)
{
    try_elements([](char *slots, bool put) { directly(slots, put); });
}

GPU_CHECK(elements, on_a_stream)
{
    try_elements(on_stream);
}
