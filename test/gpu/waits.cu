/* Every wait and test gives the right answer, and a wait returns only when it has one. */
#include "kernel.h"
#include "types.h"

#include <shmem.h>
#include <unistd.h>

enum { IVARS = 5, COMPARISONS = 6 };
enum Ask { ONE, ALL, ANY, SOME, ASKS };

template <class T> struct Question {
    Ask ask;
    bool wait, vector;
    T *ivars;
    size_t count;
    int *status, cmp;
    T value, *values;
    size_t *indices;
};

/* clang-format off */
#define MANY(P, V, wanted)                                                                                \
    if (q.ask == ALL && q.wait) return P##_wait_until_all##V(q.ivars, q.count, q.status, q.cmp, wanted), 1; \
    if (q.ask == ALL) return P##_test_all##V(q.ivars, q.count, q.status, q.cmp, wanted);                  \
    if (q.ask == ANY && q.wait) return P##_wait_until_any##V(q.ivars, q.count, q.status, q.cmp, wanted);  \
    if (q.ask == ANY) return P##_test_any##V(q.ivars, q.count, q.status, q.cmp, wanted);                  \
    if (q.wait) return P##_wait_until_some##V(q.ivars, q.count, q.indices, q.status, q.cmp, wanted);      \
    return P##_test_some##V(q.ivars, q.count, q.indices, q.status, q.cmp, wanted);
#define WAITER(P, Name, T)                                                                                \
    struct Name {                                                                                         \
        using Type = T;                                                                                   \
        static __host__ __device__ __noinline__ size_t answer(const Question<T> &q)                       \
        {                                                                                                 \
            if (q.ask == ONE && q.wait) return P##_wait_until(q.ivars, q.cmp, q.value), 1;                \
            if (q.ask == ONE) return P##_test(q.ivars, q.cmp, q.value);                                   \
            if (q.vector) { MANY(P, _vector, q.values) }                                                  \
            MANY(P, , q.value)                                                                            \
        }                                                                                                 \
    };
/* clang-format on */
#define NVSHMEM_WAITER(N, T) WAITER(nvshmem_##N, Waits_##N, T)

namespace
{
WAIT_TYPES(NVSHMEM_WAITER)
WAITER(shmem, Waits_shmem_generic, long)
} // namespace

/* Values whose order depends on the sign, and that differ in their top half alone. */
template <class T> static __host__ __device__ T sample(unsigned i)
{
    return i % IVARS < 4 ? T((long long)(i % IVARS) - 2) : T(1ULL << (8 * sizeof(T) - 2));
}

template <class T> static __host__ __device__ bool holds(T a, int cmp, T b)
{
    return cmp == NVSHMEM_CMP_EQ   ? a == b
           : cmp == NVSHMEM_CMP_NE ? a != b
           : cmp == NVSHMEM_CMP_GT ? a > b
           : cmp == NVSHMEM_CMP_LE ? a <= b
           : cmp == NVSHMEM_CMP_LT ? a < b
                                   : a >= b;
}

/* `included` and `holding` have a bit for each variable. */
template <class Calls, class T>
static __host__ __device__ void expect_answer(const Question<T> &q, unsigned included, unsigned holding,
                                              int where)
{
    const bool needs_all = q.ask == ONE || q.ask == ALL;
    if (q.wait && (needs_all ? holding != included : included && !holding))
        return; /* it would wait for ever */
    const size_t answer = Calls::answer(q);
    if (needs_all) {
        EXPECT_EQ(answer, holding == included, where);
    } else if (q.ask == ANY) {
        EXPECT_EQ(holding ? answer < IVARS && (holding >> answer & 1) : answer == SIZE_MAX, true, where);
    } else {
        unsigned found = 0;
        for (size_t i = 0; i < answer && i < IVARS; i++)
            found += 1U << q.indices[i];
        EXPECT_EQ(found, holding, where);
    }
}

/* The decimal digits of a failure's place are: ask, wait, vector, comparison, value, exclusion. */
template <class Calls, class T> static __host__ __device__ void answer_all(T *ivars, int step)
{
    for (int n = 0; n < ASKS * 2 * 2 * COMPARISONS * 2 * 4; n += step) {
        const int ask = n % ASKS, wait = n / 4 % 2, vector = n / 8 % 2, cmp = n / 16 % COMPARISONS;
        const int value = n / 96 % 2 * 2, exclusion = n / 192; /* none, some, all, no variables */
        if (ask == ONE && (vector || exclusion))
            continue;
        T values[IVARS];
        int status[IVARS];
        size_t indices[IVARS];
        const size_t count = ask == ONE ? 1 : exclusion == 3 ? 0 : IVARS;
        unsigned included = 0, holding = 0;
        for (unsigned i = 0; i < count; i++) {
            values[i] = sample<T>(vector ? i + value * i : value);
            status[i] = exclusion == 2 || (exclusion == 1 && i % 2 == 0) ? -7 : 0;
            included |= !status[i] << i;
            holding |= (!status[i] && holds(sample<T>(i), cmp, values[i])) << i;
        }
        const Question<T> q = {
            Ask(ask), wait != 0,        vector != 0, ivars,  count, exclusion ? status : NULL,
            cmp,      sample<T>(value), values,      indices};
        expect_answer<Calls>(q, included, holding,
                             ask * 100000 + wait * 10000 + vector * 1000 + cmp * 100 + value * 10 +
                                 exclusion);
    }
}

/* A token goes round the ring once for each kind of wait. One that returns early finds the old value. */
template <class Calls, class T> static __host__ __device__ void pass_token(T *ivars)
{
    const int me = nvshmem_my_pe();
    for (int round = 1; round <= ASKS * 2; round++) {
        const T token = T(round);
        T values[2] = {token, token}, seen;
        int status[2] = {0, 1};
        size_t indices[2];
        const Question<T> q = {Ask(round % ASKS), true,  round > ASKS, ivars,  2, status,
                               NVSHMEM_CMP_EQ,    token, values,       indices};
        for (int turn = 0; turn < 2; turn++) {
            if ((turn == 0) == (me == 0)) {
#ifdef __CUDA_ARCH__
                spin_for(100000);
#else
                usleep(50);
#endif
                nvshmem_putmem(ivars, &token, sizeof token, pe_after(1));
                nvshmem_quiet();
            } else {
                EXPECT_EQ(Calls::answer(q), q.ask != ANY, round);
                nvshmem_getmem(&seen, ivars, sizeof seen, me);
                EXPECT_EQ(seen, token, round);
            }
        }
    }
}

template <class Calls, class T> static __global__ void in_kernel(T *samples, T *tokens)
{
    answer_all<Calls>(samples, 1);
    pass_token<Calls>(tokens);
}

template <class Calls, Form form> static void try_type(const char *name)
{
    using T = typename Calls::Type;
    const Symmetric<T> samples(IVARS), tokens(2);
    T values[IVARS];
    for (unsigned i = 0; i < IVARS; i++)
        values[i] = sample<T>(i);
    copy(samples, values, sizeof values);
    doing("%s", name);
    if constexpr (form == HOST) {
        answer_all<Calls, T>(samples, scaled(3, 37));
        pass_token<Calls, T>(tokens);
    } else {
        in_kernel<Calls, T><<<1, 1>>>(samples, tokens);
    }
    finish();
}

GPU_CHECK(waits, in_kernels)
{
    try_type<Waits_short, THREAD>("short");
    try_type<Waits_uint, THREAD>("uint");
    try_type<Waits_uint64, THREAD>("uint64");
    try_type<Waits_shmem_generic, THREAD>("generic long");
}

#define TRY_ON_HOST(N, T) try_type<Waits_##N, HOST>(#N);

GPU_CHECK(waits, on_the_host)
{
    TRY_ON_HOST(shmem_generic, long)
    if (!job.quick) {
        WAIT_TYPES(TRY_ON_HOST)
    }
}

template <class T> static __global__ void send_late(T *ivars, T value)
{
    for (int i = 0; i < 2; i++) {
        spin_for(50000 * (1 + nvshmem_my_pe()));
        nvshmem_putmem(ivars + i, &value, sizeof value, pe_after(1));
    }
}

template <class T> static __global__ void expect_sent(const T *ivar, T value, int kind)
{
    EXPECT_EQ(*ivar, value, kind);
}

template <class T, class One, class All, class Vector>
static void try_stream(const char *name, One wait_until, All wait_until_all, Vector wait_until_all_vector)
{
    const Symmetric<T> ivars(6), values(2);
    const cudaStream_t stream = job.streams[0];
    const T value = sample<T>(0), both[2] = {value, value};
    doing("%s", name);
    copy(values, both, sizeof both);
    for (int kind = 0; kind < 3; kind++) {
        T *pair = ivars + 2 * kind;
        send_late<<<1, 1, 0, stream>>>(pair, value);
        if (kind == 0) /* the comparison holds only under the type's own sign */
            wait_until(pair + 1, value > T(0) ? NVSHMEM_CMP_GT : NVSHMEM_CMP_LT, T(0), stream);
        else if (kind == 1)
            wait_until_all(pair, 2, nullptr, NVSHMEM_CMP_NE, T(0), stream);
        else
            wait_until_all_vector(pair, 2, nullptr, NVSHMEM_CMP_EQ, values, stream);
        expect_sent<<<1, 1, 0, stream>>>(pair + 1, value, kind);
    }
    finish();
}

#define TRY_ON_STREAM(N, T)                                                                         \
    try_stream<T>(#N, nvshmemx_##N##_wait_until_on_stream, nvshmemx_##N##_wait_until_all_on_stream, \
                  nvshmemx_##N##_wait_until_all_vector_on_stream);

GPU_CHECK(waits, on_a_stream)
{
    WAIT_TYPES(TRY_ON_STREAM)
}
