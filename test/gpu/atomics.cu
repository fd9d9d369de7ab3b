/* Every atomic of every type loses no update when all PEs aim at the same words, from kernels or the host. */
#include "kernel.h"
#include "types.h"

#include <shmem.h>
#include <type_traits>

enum { MOST_CALLERS = 1024, MASK_WORDS = MOST_CALLERS / 32 };
enum Counter { INC, ADD, FETCH_INC, FETCH_ADD, COMPARE_SWAP, SWAP, SET, COUNTERS };
enum Mask { AND, FETCH_AND, OR, FETCH_OR, XOR, FETCH_XOR, MASKS };

/* On the last PE. Each caller has one bit of each mask, and leaves the values that it fetched. */
template <class T> struct Arena {
    T counter[COUNTERS];
    T mask[MASKS][MASK_WORDS];
    T fetched[COUNTERS][MOST_CALLERS];
};

/* Counters start just below a carry out of 32 bits. */
template <class T> static __host__ __device__ T counted(uint64_t steps)
{
    return std::is_integral_v<T> ? T(0xfffffffbULL + steps) : T(steps);
}

#define EXCHANGES(P, T)                                                                           \
    P##_p(&a->fetched[SWAP][id], P##_atomic_swap(&a->counter[SWAP], counted<T>(id + 1), pe), pe); \
    P##_atomic_set(&a->counter[SET], counted<T>(id + 1), pe);                                     \
    nvshmem_fence();                                                                              \
    P##_p(&a->fetched[SET][id], P##_atomic_fetch(&a->counter[SET], pe), pe);

#define ARITHMETIC(P, T)                                                                                     \
    P##_atomic_inc(&a->counter[INC], pe);                                                                    \
    P##_atomic_add(&a->counter[ADD], Type(id), pe);                                                          \
    P##_p(&a->fetched[FETCH_INC][id], P##_atomic_fetch_inc(&a->counter[FETCH_INC], pe), pe);                 \
    P##_p(&a->fetched[FETCH_ADD][id], P##_atomic_fetch_add(&a->counter[FETCH_ADD], Type(3), pe), pe);        \
    T guess = counted<T>(0), seen;                                                                           \
    while ((seen = P##_atomic_compare_swap(&a->counter[COMPARE_SWAP], guess, Type(guess + 1), pe)) != guess) \
        guess = seen;                                                                                        \
    P##_p(&a->fetched[COMPARE_SWAP][id], seen, pe);

/* Each is done twice or three times, which tells or from xor. */
#define BITWISE(P, T)                                                                                      \
    const unsigned word = id / (8 * sizeof(T));                                                            \
    const T bit = Type(1ULL << id % (8 * sizeof(T)));                                                      \
    for (int pass = 0; pass < 3; pass++) {                                                                 \
        P##_atomic_xor(&a->mask[XOR][word], bit, pe);                                                      \
        EXPECT_EQ(P##_atomic_fetch_xor(&a->mask[FETCH_XOR][word], bit, pe) & bit, pass % 2 ? bit : 0, id); \
        if (pass == 2)                                                                                     \
            break;                                                                                         \
        P##_atomic_and(&a->mask[AND][word], Type(~bit), pe);                                               \
        P##_atomic_or(&a->mask[OR][word], bit, pe);                                                        \
        EXPECT_EQ(P##_atomic_fetch_and(&a->mask[FETCH_AND][word], Type(~bit), pe) & bit, pass ? 0 : bit,   \
                  id);                                                                                     \
        EXPECT_EQ(P##_atomic_fetch_or(&a->mask[FETCH_OR][word], bit, pe) & bit, pass ? bit : 0, id);       \
    }

#define CONTENDER(Name, T, ...)                                                   \
    struct Name {                                                                 \
        using Type = T;                                                           \
        static __host__ __device__ void contend(Arena<T> *a, unsigned id, int pe) \
        {                                                                         \
            __VA_ARGS__                                                           \
        }                                                                         \
    };
#define INTEGER(P, Name, T) CONTENDER(Name, T, EXCHANGES(P, T) ARITHMETIC(P, T) BITWISE(P, T))
#define NVSHMEM_INTEGER(N, T) INTEGER(nvshmem_##N, Atomics_##N, T)
#define NVSHMEM_REAL(N, T) CONTENDER(Atomics_##N, T, EXCHANGES(nvshmem_##N, T))

namespace
{
WORD_TYPES(NVSHMEM_INTEGER)
REAL_TYPES(NVSHMEM_REAL)
INTEGER(shmem_int, Atomics_shmem_int, int)
INTEGER(shmem, Atomics_shmem_generic, unsigned long)
} // namespace

template <class Calls> static __global__ void contend(Arena<typename Calls::Type> *arena)
{
    Calls::contend(arena, threadIdx.x * nvshmem_n_pes() + nvshmem_my_pe(), nvshmem_n_pes() - 1);
}

/* The values that a counter went through, the last among them, are its start and each step after it. */
template <class T> static void expect_each_once(const Arena<T> &a, Counter which, unsigned callers, int step)
{
    std::vector<T> got(a.fetched[which], a.fetched[which] + callers), want;
    got.push_back(a.counter[which]);
    for (unsigned i = 0; i <= callers; i++)
        want.push_back(counted<T>(i * step));
    std::sort(got.begin(), got.end());
    std::sort(want.begin(), want.end());
    const auto [wrong, right] = std::mismatch(got.begin(), got.end(), want.begin());
    if (wrong != got.end())
        ADD_FAILURE("counter %d went through %.0Lf in place of %.0Lf", which, (long double)*wrong,
                    (long double)*right);
}

template <class T> static void expect_outcome(const Arena<T> &a, unsigned callers)
{
    std::vector<T> set;
    for (unsigned id = 0; id < callers; id++)
        set.push_back(counted<T>(id + 1));
    for (unsigned id = 0; id < callers; id++)
        EXPECT_EQ(std::count(set.begin(), set.end(), a.fetched[SET][id]), 1, id);
    expect_each_once(a, SWAP, callers, 1);
    if constexpr (std::is_integral_v<T>) {
        EXPECT_EQ(a.counter[INC], counted<T>(callers), 0);
        EXPECT_EQ(a.counter[ADD], counted<T>(callers * (callers - 1) / 2), 0);
        expect_each_once(a, FETCH_INC, callers, 1);
        expect_each_once(a, FETCH_ADD, callers, 3);
        expect_each_once(a, COMPARE_SWAP, callers, 1);
        const unsigned bits = 8 * sizeof(T);
        for (int mask = 0; mask < MASKS; mask++)
            for (unsigned id = 0; id < MASK_WORDS * bits; id++)
                EXPECT_EQ(a.mask[mask][id / bits] >> id % bits & 1, (id < callers) == (mask >= OR),
                          mask * 10000 + id);
    }
}

template <class Calls> static void try_type(const char *name, Form form)
{
    using T = typename Calls::Type;
    const unsigned each = form == HOST ? scaled(4, 1) : (job.networked() ? 32 : scaled(MOST_CALLERS / 8, 32));
    const Symmetric<Arena<T>> arena(1);
    std::vector<Arena<T>> start(1);
    doing("%s", name);
    CHECK(each * job.n_pes <= MOST_CALLERS);
    std::fill_n(start[0].counter, COUNTERS, counted<T>(0));
    memset(start[0].mask[AND], 0xff, sizeof start[0].mask[AND]);
    memset(start[0].mask[FETCH_AND], 0xff, sizeof start[0].mask[FETCH_AND]);
    copy(arena, start.data(), sizeof start[0]);
    nvshmem_barrier_all();
    if (form == HOST) {
        for (unsigned i = 0; i < each; i++)
            Calls::contend(arena, i * job.n_pes + job.me, job.n_pes - 1);
    } else {
        preload(contend<Calls>);
        nvshmemx_sync_all_on_stream(job.streams[0]); /* so that the kernels overlap */
        contend<Calls><<<1, each, 0, job.streams[0]>>>(arena);
    }
    finish();
    nvshmem_barrier_all();
    if (job.me == job.n_pes - 1)
        expect_outcome(download<Arena<T>>(arena, 1)[0], each * job.n_pes);
}

#define TRY(N, T) try_type<Atomics_##N>(#N, form);

static void try_types(Form form)
{
    TRY(shmem_int, int)
    TRY(shmem_generic, unsigned long)
    REAL_TYPES(TRY)
    if (!job.quick) {
        WORD_TYPES(TRY)
    }
}

GPU_CHECK(atomics, from_kernels)
{
    try_types(THREAD);
}

GPU_CHECK(atomics, from_the_host)
{
    try_types(HOST);
}

static __global__ void count_up(uint64_t *total, int times)
{
    for (int i = 0; i < times; i++)
        nvshmemx_signal_op(total, 1, NVSHMEM_SIGNAL_ADD, 0);
}

GPU_CHECK(atomics, of_host_stream_and_kernel_add_up)
{
    const Symmetric<uint64_t> total(1);
    const int times = repeats(100, 2);
    count_up<<<1, 32, 0, job.streams[1]>>>(total, 100 * times);
    for (int i = 0; i < times; i++) {
        nvshmem_uint64_atomic_inc(total, 0);
        nvshmemx_signal_op(total, 1, NVSHMEM_SIGNAL_ADD, 0);
        nvshmemx_signal_op_on_stream(total, 1, NVSHMEM_SIGNAL_ADD, 0, job.streams[0]);
    }
    finish();
    nvshmem_barrier_all();
    EXPECT_EQ(nvshmem_signal_fetch(total), job.me ? 0 : job.n_pes * times * (3200 + 3), 0);
}

static __global__ void fetch_without_blocking(uint64_t *words)
{
    uint64_t first = 9, second = 9;
    shmem_uint64_atomic_fetch_add_nbi(&first, words, 5, pe_after(1));
    shmem_quiet();
    shmem_uint64_atomic_swap_nbi(&second, words, 7, pe_after(1));
    shmem_quiet();
    EXPECT_EQ(first, 0, 0);
    EXPECT_EQ(second, 5, 0);
    nvshmemx_uint64_signal(words + 1, 3, pe_after(1));
    nvshmem_uint64_wait_until(words + 1, NVSHMEM_CMP_EQ, 3);
}

GPU_CHECK(atomics, have_non_blocking_forms)
{
    const Symmetric<uint64_t> words(2);
    const Ordinary<uint64_t> fetched(1);
    fetch_without_blocking<<<1, 1>>>(words);
    finish();
    shmem_uint64_atomic_fetch_nbi(fetched, words, job.next);
    shmem_quiet();
    EXPECT_EQ(read_one<uint64_t>(fetched), 7, 0);
}
