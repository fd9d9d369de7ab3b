/* GROMACS's halo exchange, which treats signals as plain words. Each step sends coordinates to the next PE
 * and forces back to the previous one, so that each is the other's acknowledgement. */
#include "check.h"

enum { THREADS = 128, BLOCKS = 8, WARP = 32, DOMAINS = 5, STEPS = 300 };
enum { COORDINATES, FORCES, SIGNALS };

struct Domain {
    float *send[SIGNALS], *receive[SIGNALS];
    uint64_t *signals;
    unsigned *tickets;
    int next, previous;
    Tally *tally;
};

static __device__ uint64_t load_acquire(const uint64_t *signal)
{
    uint64_t value;
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(signal) : "memory");
    return value;
}

static __device__ void store_release(uint64_t *signal, uint64_t value)
{
    asm volatile("st.release.sys.global.u64 [%0], %1;" : : "l"(signal), "l"(value) : "memory");
}

static __device__ void pack(float *packed, int round)
{
    if (blockIdx.x == 0)
        lag(round);
    for (int i = blockIdx.x * THREADS + threadIdx.x; i < length(round); i += BLOCKS * THREADS)
        packed[i] = word(round, nvshmem_my_pe(), i);
}

static __device__ void unpack(const Domain &d, const float *packed, int sender, int round)
{
    __syncthreads();
    for (int i = length(round) - 1 - (blockIdx.x * THREADS + threadIdx.x); i >= 0; i -= BLOCKS * THREADS)
        EXPECT_EQ(d.tally, round, packed[i], (float)word(round, sender, i));
}

static __global__ void exchange_coordinates(Domain d, int step, int round)
{
    float *send = d.send[COORDINATES], *receive = d.receive[COORDINATES];
    float *mapped = static_cast<float *>(nvshmem_ptr(receive, d.next));
    uint64_t *signal = &d.signals[COORDINATES];
    pack(mapped ? mapped : send, round);
    if (comes_last(d.tickets, BLOCKS, mapped)) {
        if (!mapped)
            nvshmemx_float_put_signal_nbi_block(receive, send, length(round), signal, step,
                                                NVSHMEM_SIGNAL_SET, d.next);
        else if (threadIdx.x == 0)
            store_release(static_cast<uint64_t *>(nvshmem_ptr(signal, d.next)), step);
    }
    while (threadIdx.x == 0 && load_acquire(signal) != step)
        ;
    unpack(d, receive, d.previous, round);
}

/* Each warp puts the floats that its own lanes have just packed. */
static __device__ void put_by_warps(float *receive, const float *send, int floats, int pe)
{
    for (int i = blockIdx.x * THREADS + threadIdx.x / WARP * WARP; i < floats; i += BLOCKS * THREADS)
        nvshmemx_float_put_nbi_warp(receive + i, send + i, min(WARP, floats - i), pe);
}

static __global__ void exchange_forces(Domain d, int step, int round)
{
    float *send = d.send[FORCES], *receive = d.receive[FORCES];
    uint64_t *signal = &d.signals[FORCES];
    const bool by_warps = step % 3 == 0;
    pack(send, round);
    if (by_warps)
        put_by_warps(receive, send, length(round), d.previous);
    if (comes_last(d.tickets, BLOCKS, false) && threadIdx.x == 0) {
        if (by_warps) {
            nvshmem_fence();
            nvshmemx_signal_op(signal, step, NVSHMEM_SIGNAL_SET, d.previous);
        } else {
            nvshmem_float_put_signal_nbi(receive, send, length(round), signal, step, NVSHMEM_SIGNAL_SET,
                                         d.previous);
        }
    }
    if (threadIdx.x == 0 && step % 2)
        nvshmem_signal_wait_until(signal, NVSHMEM_CMP_EQ, step);
    while (threadIdx.x == 0 && load_acquire(signal) != step)
        ;
    unpack(d, receive, d.next, round);
}

/* One PE is late. Unless the sync holds the others back, it erases their first signals. */
static __global__ void reset_signals(Domain d, int domain)
{
    if (domain % nvshmem_n_pes() == nvshmem_my_pe())
        spin_for(2000);
    d.signals[COORDINATES] = d.signals[FORCES] = 0;
}

/* Each new decomposition allocates again, and counts its steps from 1. */
void run_domains()
{
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    Domain d;
    d.signals = symmetric<uint64_t>(SIGNALS);
    d.tickets = private_zeros<unsigned>(1);
    d.tally = private_zeros<Tally>(1);
    d.next = pe_after(1), d.previous = pe_after(-1);

    for (int domain = 0, round = 0; domain < DOMAINS; domain++) {
        const size_t floats = (size_t)LONGEST << 2 * domain;
        for (int kind = 0; kind < SIGNALS; kind++)
            d.send[kind] = symmetric<float>(floats), d.receive[kind] = symmetric<float>(floats);
        reset_signals<<<1, 1, 0, stream>>>(d, domain);
        nvshmemx_sync_all_on_stream(stream);
        for (int step = 1; step <= STEPS; step++) {
            exchange_coordinates<<<BLOCKS, THREADS, 0, stream>>>(d, step, ++round);
            exchange_forces<<<BLOCKS, THREADS, 0, stream>>>(d, step, ++round);
        }
        nvshmemx_barrier_all_on_stream(stream);
        require_none_wrong(d.tally, "halos");
        for (int kind = 0; kind < SIGNALS; kind++)
            nvshmem_free(d.send[kind]), nvshmem_free(d.receive[kind]);
    }
    nvshmem_free(d.signals);
    CUDA(cudaStreamDestroy(stream));
}
