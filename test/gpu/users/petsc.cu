/* PETSc's pattern: a scatter to all other PEs, by puts or by gets, as a chain of small kernels and stream
 * calls. Link k goes to the PE k + 1 ahead, and has two signals that their owners reset by plain stores:
 *
 *   busy[k]    at the sender, which sets it to 1; the receiver signals 0 when it has the data
 *   ready[k]   at the receiver; the sender signals 1, and the receiver sets it to 0 */
#include "start.h"

enum { THREADS = 256, ROUNDS = 600, NORMS = 3 };

struct Forest {
    int links;
    int *send, *receive;
    uint64_t *busy, *ready;
    Tally *tally;
};

template <class T> struct Norms {
    T mine[NORMS], sum[NORMS], max[NORMS];
};

static __host__ __device__ int receiver(int link)
{
    return (nvshmem_my_pe() + 1 + link) % nvshmem_n_pes();
}

static __host__ __device__ int sender(int link)
{
    return (nvshmem_my_pe() + nvshmem_n_pes() - 1 - link) % nvshmem_n_pes();
}

/* The stream serves mapped PEs and a kernel the others, so host and kernel must agree on which is which. In
 * some rounds the stream serves a far PE too. */
static __host__ __device__ bool by_stream(const Forest &f, int link, int pe, int round)
{
    return nvshmem_ptr(f.send, pe) || (round % 5 == 0 && link == 1);
}

static __host__ __device__ size_t bytes(int link, int round)
{
    return length(round + link) * sizeof(int);
}

static __global__ void await_all_and_flip(uint64_t *signals, int links, uint64_t value)
{
    nvshmem_uint64_wait_until_all(signals, links, nullptr, NVSHMEM_CMP_EQ, value);
    for (int link = 0; link < links; link++)
        signals[link] = !value;
}

static __global__ void pack(Forest f, int round)
{
    lag(round);
    for (int link = blockIdx.x, i = threadIdx.x; i < length(round + link); i += THREADS)
        f.send[link * LONGEST + i] = word(round, nvshmem_my_pe(), link + i);
}

static __global__ void unpack(Forest f, int round)
{
    for (int link = blockIdx.x, i = length(round + link) - 1 - threadIdx.x; i >= 0; i -= THREADS)
        EXPECT_EQ(f.tally, round, f.receive[link * LONGEST + i], word(round, sender(link), link + i));
}

static __global__ void signal_ready(Forest f)
{
    nvshmemx_uint64_signal(&f.ready[threadIdx.x], 1, receiver(threadIdx.x));
}

static __global__ void signal_done(Forest f)
{
    nvshmemx_uint64_signal(&f.busy[threadIdx.x], 0, sender(threadIdx.x));
}

static __global__ void put_far(Forest f, int round)
{
    const int link = blockIdx.x, at = link * LONGEST;
    if (!by_stream(f, link, receiver(link), round))
        nvshmem_putmem_nbi(f.receive + at, f.send + at, bytes(link, round), receiver(link));
}

static __global__ void await_and_get_far(Forest f, int round)
{
    const int link = blockIdx.x, at = link * LONGEST;
    nvshmem_uint64_wait_until(&f.ready[link], NVSHMEM_CMP_EQ, 1);
    f.ready[link] = 0;
    if (!by_stream(f, link, sender(link), round))
        nvshmem_getmem_nbi(f.receive + at, f.send + at, bytes(link, round), sender(link));
}

/* Nothing but the order of issue keeps the kernel's puts ahead of the next kernel's signals. */
static void move_by_puts(const Forest &f, int round, cudaStream_t stream)
{
    for (int link = 0, at = 0; link < f.links; link++, at += LONGEST)
        if (by_stream(f, link, receiver(link), round))
            nvshmemx_putmem_nbi_on_stream(f.receive + at, f.send + at, bytes(link, round), receiver(link),
                                          stream);
    nvshmemx_quiet_on_stream(stream);
    put_far<<<f.links, 1, 0, stream>>>(f, round);
    signal_ready<<<1, f.links, 0, stream>>>(f);
    await_all_and_flip<<<1, 1, 0, stream>>>(f.ready, f.links, 1);
    unpack<<<f.links, THREADS, 0, stream>>>(f, round);
    signal_done<<<1, f.links, 0, stream>>>(f);
}

/* One quiet completes the kernel's gets and the stream's. */
static void move_by_gets(const Forest &f, int round, cudaStream_t stream)
{
    signal_ready<<<1, f.links, 0, stream>>>(f);
    await_and_get_far<<<f.links, 1, 0, stream>>>(f, round);
    for (int link = 0, at = 0; link < f.links; link++, at += LONGEST)
        if (by_stream(f, link, sender(link), round))
            nvshmemx_getmem_nbi_on_stream(f.receive + at, f.send + at, bytes(link, round), sender(link),
                                          stream);
    nvshmemx_quiet_on_stream(stream);
    unpack<<<f.links, THREADS, 0, stream>>>(f, round);
    signal_done<<<1, f.links, 0, stream>>>(f);
}

static __device__ int norm(int round, int pe)
{
    return word(round, pe, threadIdx.x) % 1001 - 500;
}

template <class T> static __global__ void take_norms(Norms<T> *norms, int round)
{
    norms->mine[threadIdx.x] = norm(round, nvshmem_my_pe());
}

template <class T> static __global__ void check_norms(const Norms<T> *norms, Tally *tally, int round)
{
    int sum = 0, most = INT_MIN;
    for (int pe = 0; pe < nvshmem_n_pes(); pe++)
        sum += norm(round, pe), most = max(most, norm(round, pe));
    EXPECT_EQ(tally, round, norms->sum[threadIdx.x], (T)sum);
    EXPECT_EQ(tally, round, norms->max[threadIdx.x], (T)most);
}

template <class T, class Reduce>
static void reduce(Norms<T> *norms, Reduce sum, Reduce max, Tally *tally, int round, cudaStream_t stream)
{
    const int count = 1 + round % NORMS;
    take_norms<<<1, count, 0, stream>>>(norms, round);
    CHECK(sum(NVSHMEM_TEAM_WORLD, norms->sum, norms->mine, count, stream) == 0);
    CHECK(max(NVSHMEM_TEAM_WORLD, norms->max, norms->mine, count, stream) == 0);
    check_norms<<<1, count, 0, stream>>>(norms, tally, round);
}

/* The protocol starts from calloc's zeros, here in memory that was in use. */
static uint64_t *new_signals(int count)
{
    uint64_t *used = symmetric<uint64_t>(count);
    CUDA(cudaMemset(used, GARBAGE, count * sizeof *used));
    finish_kernels();
    nvshmem_free(used);
    void *signals = nvshmem_calloc(count, sizeof *used);
    CHECK(signals);
    return static_cast<uint64_t *>(signals);
}

int main(int argc, char **argv)
{
    select_gpu(start_mpi(&argc, &argv));
    start_nvshmem(MPI_COMM_WORLD);

    Forest f;
    f.links = nvshmem_n_pes() - 1;
    f.tally = private_zeros<Tally>(1);
    f.send = symmetric<int>(f.links * LONGEST), f.receive = symmetric<int>(f.links * LONGEST);
    auto *floats = symmetric<Norms<float>>(1);
    auto *doubles = symmetric<Norms<double>>(1);
    require_paths(f.send, argc, argv);
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    f.busy = new_signals(f.links), f.ready = new_signals(f.links);

    for (int round = 1; round <= 2 * ROUNDS; round++) {
        await_all_and_flip<<<1, 1, 0, stream>>>(f.busy, f.links, 0);
        pack<<<f.links, THREADS, 0, stream>>>(f, round);
        (round <= ROUNDS ? move_by_puts : move_by_gets)(f, round, stream);
        if (round % 8 == 0) {
            reduce(floats, nvshmemx_float_sum_reduce_on_stream, nvshmemx_float_max_reduce_on_stream, f.tally,
                   round, stream);
            reduce(doubles, nvshmemx_double_sum_reduce_on_stream, nvshmemx_double_max_reduce_on_stream,
                   f.tally, round, stream);
        }
        if (round % ROUNDS == 0)
            require_none_wrong(f.tally, round == ROUNDS ? "puts" : "gets");
    }

    void *const blocks[] = {f.send, f.receive, f.busy, f.ready, floats, doubles};
    for (void *block : blocks)
        nvshmem_free(block);
    nvshmem_finalize();
    MPI_Finalize();
    return 0;
}
