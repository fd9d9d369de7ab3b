/* The pattern of Kokkos Remote Spaces: lambdas reach remote elements through overloads that are compiled for
 * both host and device, and the only fence is the host's barrier, after kernels that call no quiet. */
#include "start.h"

#define EVERYWHERE static __host__ __device__ inline

/* clang-format off */
#define TRANSFERS(N, T)                                                                                \
    EVERYWHERE void p(T *at, T value, int pe) { nvshmem_##N##_p(at, value, pe); }                      \
    EVERYWHERE T g(T *at, int pe) { return nvshmem_##N##_g(at, pe); }                                  \
    EVERYWHERE void put(T *to, const T *from, size_t n, int pe) { nvshmem_##N##_put(to, from, n, pe); } \
    EVERYWHERE void get(T *to, const T *from, size_t n, int pe) { nvshmem_##N##_get(to, from, n, pe); } \
    EVERYWHERE void put_nbi(T *to, const T *from, size_t n, int pe) { nvshmem_##N##_put_nbi(to, from, n, pe); } \
    EVERYWHERE void get_nbi(T *to, const T *from, size_t n, int pe) { nvshmem_##N##_get_nbi(to, from, n, pe); }
#define EXCHANGES(N, T)                                                                                \
    EVERYWHERE void set(T *at, T value, int pe) { nvshmem_##N##_atomic_set(at, value, pe); }           \
    EVERYWHERE T fetch(T *at, int pe) { return nvshmem_##N##_atomic_fetch(at, pe); }                   \
    EVERYWHERE T swap(T *at, T value, int pe) { return nvshmem_##N##_atomic_swap(at, value, pe); }
#define ARITHMETIC(N, T)                                                                               \
    EVERYWHERE void add(T *at, T value, int pe) { nvshmem_##N##_atomic_add(at, value, pe); }           \
    EVERYWHERE T fetch_add(T *at, T value, int pe) { return nvshmem_##N##_atomic_fetch_add(at, value, pe); } \
    EVERYWHERE T compare_swap(T *at, T old, T value, int pe)                                           \
    { return nvshmem_##N##_atomic_compare_swap(at, old, value, pe); }

#define INTEGERS(X) \
    X(int, int) X(uint, unsigned) X(long, long) X(ulong, unsigned long) X(longlong, long long) \
    X(ulonglong, unsigned long long)
#define ATOMIC_TYPES(X) INTEGERS(X) X(float, float) X(double, double)
#define ALL_TYPES(X) ATOMIC_TYPES(X) X(char, char) X(uchar, unsigned char) X(short, short) X(ushort, unsigned short)

ALL_TYPES(TRANSFERS)
ATOMIC_TYPES(EXCHANGES)
INTEGERS(ARITHMETIC)
/* clang-format on */

enum { THREADS = 128, ROW = 33, ROWS = 8, ELEMENTS = ROW * ROWS, ROUNDS = 4, ALIGNMENT = 512 };

template <class Body> __global__ void each(int count, Body body)
{
    const int i = blockIdx.x * THREADS + threadIdx.x;
    if (i < count)
        body(i);
}

template <class Body> void parallel_for(int count, Body body)
{
    each<<<(count + THREADS - 1) / THREADS, THREADS>>>(count, body);
}

static void fence()
{
    finish_kernels();
    nvshmem_barrier_all();
}

template <class T> struct View {
    T *data;
    explicit View(size_t count) : data(symmetric<T>(count))
    {
        CHECK((uintptr_t)data % ALIGNMENT == 0);
    }
    View(const View &) = delete;
    ~View()
    {
        nvshmem_free(data);
    }
};

/* It fills both halves of a 64-bit type. */
template <class T> __host__ __device__ T element(int round, int pe, int i)
{
    return (T)(word(round, pe, i) * 0x100000001LL);
}

/* Each pass writes to the next PE, and reads that back. Rows move whole, to and from private memory. */
template <class T> void transfer(Tally *tally)
{
    enum { BY_ELEMENT, BY_ROW, BY_ROW_NBI, WAYS };
    const View<T> state(ELEMENTS);
    T *const remote = state.data, *const local = private_zeros<T>(2 * ELEMENTS),
             *const back = local + ELEMENTS;
    const int me = nvshmem_my_pe(), previous = pe_after(-1);

    for (int round = 0; round < WAYS * ROUNDS; round++) {
        for (int phase = 0; phase < 2; phase++) {
            parallel_for(round % WAYS == BY_ELEMENT ? ELEMENTS : ROWS, [=] __host__ __device__(int i) {
                const int way = round % WAYS, at = i * ROW, next = (nvshmem_my_pe() + 1) % nvshmem_n_pes();
                if (way == BY_ELEMENT) {
                    phase == 0 ? p(remote + i, element<T>(round, me, i), next)
                               : void(back[i] = g(remote + i, next));
                } else if (phase == 0) {
                    for (int j = at; j < at + ROW; j++)
                        local[j] = element<T>(round, me, j);
                    way == BY_ROW ? put(remote + at, local + at, ROW, next)
                                  : put_nbi(remote + at, local + at, ROW, next);
                } else if (way == BY_ROW) {
                    get(back + at, remote + at, ROW, next);
                } else {
                    get_nbi(back + at, remote + at, ROW, next);
                    nvshmem_quiet();
                }
            });
            if (phase == 0)
                fence();
        }
        parallel_for(ELEMENTS, [=] __device__(int i) {
            EXPECT_EQ(tally, round, remote[i], element<T>(round, previous, i));
            EXPECT_EQ(tally, round, back[i], element<T>(round, me, i));
        });
        fence();
    }
    CUDA(cudaFree(local));
}

template <class T> void exchange(Tally *tally)
{
    const View<T> state(THREADS);
    T *const remote = state.data;
    const int me = nvshmem_my_pe(), next = pe_after(1), previous = pe_after(-1);
    parallel_for(THREADS, [=] __device__(int i) {
        set(remote + i, element<T>(1, me, i), next);
        nvshmem_quiet();
        EXPECT_EQ(tally, 1, fetch(remote + i, next), element<T>(1, me, i));
        EXPECT_EQ(tally, 2, swap(remote + i, element<T>(2, me, i), next), element<T>(1, me, i));
    });
    fence();
    parallel_for(THREADS,
                 [=] __device__(int i) { EXPECT_EQ(tally, 2, remote[i], element<T>(2, previous, i)); });
    fence();
}

/* All threads of all PEs contend for PE 0's counters. Each ticket is then turned into one claim, which only
 * its first attempt wins. The counters start where a 64-bit one carries into its upper half. */
template <class T> void count(Tally *tally)
{
    const int tickets = THREADS * nvshmem_n_pes();
    const T first = sizeof(T) == 8 ? (T)0xffffffc0 : 1;
    const View<T> state(2 + tickets);
    T *const sum = state.data, *const counter = sum + 1, *const claims = sum + 2;
    parallel_for(2 + tickets, [=] __device__(int i) { sum[i] = first; });
    fence();
    parallel_for(THREADS, [=] __device__(int) {
        T *claim = claims + (fetch_add(counter, (T)1, 0) - first) % tickets;
        EXPECT_EQ(tally, 1, compare_swap(claim, first, (T)7, 0), first);
        EXPECT_EQ(tally, 2, compare_swap(claim, first, (T)8, 0), (T)7);
        add(sum, (T)3, 0);
    });
    fence();
    parallel_for(nvshmem_my_pe() == 0 ? tickets : 1, [=] __device__(int i) {
        EXPECT_EQ(tally, 3, fetch(sum, 0), (T)(first + 3 * tickets));
        EXPECT_EQ(tally, 3, fetch(counter, 0), (T)(first + tickets));
        EXPECT_EQ(tally, 3, fetch(claims + i, 0), (T)7);
    });
    fence();
}

/* These puts are long, and still on their way when their kernel ends. The barrier's own messages are not. */
void complete_by_barrier(Tally *tally)
{
    enum { COPIES = 100, PIECES = 4, PIECE = 1 << 16, WORDS = PIECES * PIECE };
    const View<int> source(WORDS), target(WORDS);
    int *const from = source.data, *const to = target.data;
    for (int round = 0; round < COPIES; round++) {
        const int steps = 1 + round % (nvshmem_n_pes() - 1), me = nvshmem_my_pe();
        const int receiver = pe_after(steps), sender = pe_after(-steps);
        parallel_for(WORDS, [=] __device__(int i) { from[i] = word(round, me, i); });
        /* One PE sends at a time, or the others' own puts would hold them back. */
        if (me == round % nvshmem_n_pes())
            parallel_for(PIECES, [=] __device__(int i) {
                put_nbi(to + i * PIECE, from + i * PIECE, PIECE, receiver);
            });
        fence();
        if (sender == round % nvshmem_n_pes())
            parallel_for(WORDS, [=] __device__(int i) {
                EXPECT_EQ(tally, round, to[WORDS - 1 - i], word(round, sender, WORDS - 1 - i));
            });
        fence();
    }
}

int main(int argc, char **argv)
{
    select_gpu(start_mpi(&argc, &argv));
    start_nvshmem(MPI_COMM_WORLD);
    Tally *tally = private_zeros<Tally>(1);
    require_paths(View<char>(1).data, argc, argv);
    CHECK(nvshmem_malloc(0) == nullptr);

#define TRANSFER(N, T) transfer<T>(tally), require_none_wrong(tally, "transfers of " #T);
#define EXCHANGE(N, T) exchange<T>(tally), require_none_wrong(tally, "exchanges of " #T);
#define COUNTER(N, T) count<T>(tally), require_none_wrong(tally, "counters of " #T);
    ALL_TYPES(TRANSFER)
    ATOMIC_TYPES(EXCHANGE)
    INTEGERS(COUNTER)
    complete_by_barrier(tally);
    require_none_wrong(tally, "puts before a barrier");

    nvshmem_finalize();
    MPI_Finalize();
    return 0;
}
