/* Every wait and test, under every name, answers as C's own comparison would, and wakes when it should. */
#include "check.h"
#include "types.h"

#include <pthread.h>
#include <unistd.h>

enum { VARIABLES = 4, COMPARISONS = 6, ROUNDS = 200 };

/* One call of each form, on the same variables. */
typedef struct answers {
    int all;
    size_t any, some, indices[VARIABLES];
} answers;

typedef struct trial {
    int cmp;
    int have[VARIABLES], want[VARIABLES];
    const int *status;
    bool vector;
    unsigned included, holding; /* a bit for each variable */
} trial;

static bool holds(int cmp, bool less, bool equal)
{
    switch (cmp) {
    case SHMEM_CMP_EQ:
        return equal;
    case SHMEM_CMP_NE:
        return !equal;
    case SHMEM_CMP_GT:
        return !less && !equal;
    case SHMEM_CMP_LE:
        return less || equal;
    case SHMEM_CMP_LT:
        return less;
    default:
        return !less;
    }
}

static void check_answers(const trial *t, const answers *a)
{
    const unsigned ready = t->included & t->holding;
    unsigned named = 0;
    CHECK(a->all == (ready == t->included));
    CHECK(ready ? a->any < VARIABLES && (ready >> a->any & 1) : a->any == SIZE_MAX);
    CHECK(a->some == (size_t)__builtin_popcount(ready));
    for (size_t i = 0; i < a->some; i++)
        named |= 1U << a->indices[i];
    CHECK(named == ready);
}

/* The waits are called only where they must return at once. */
/* clang-format off */
#define ASK(P, N, V, wanted)                                                                                  \
    a.all = CALL(P, N, _test_all##V)(x, VARIABLES, t->status, t->cmp, wanted);                                \
    a.any = CALL(P, N, _test_any##V)(x, VARIABLES, t->status, t->cmp, wanted);                                \
    a.some = CALL(P, N, _test_some##V)(x, VARIABLES, a.indices, t->status, t->cmp, wanted);                   \
    check_answers(t, &a);                                                                                             \
    if (a.all)                                                                                                \
        CALL(P, N, _wait_until_all##V)(x, VARIABLES, t->status, t->cmp, wanted);                              \
    if (a.some || !t->included) {                                                                             \
        a.any = CALL(P, N, _wait_until_any##V)(x, VARIABLES, t->status, t->cmp, wanted);                      \
        a.some = CALL(P, N, _wait_until_some##V)(x, VARIABLES, a.indices, t->status, t->cmp, wanted);         \
        check_answers(t, &a);                                                                                         \
    }
#define WAIT_CHECK(P, N, T, kind)                                                                             \
    static void try_##P##N(void *buffer, trial *t)                                                            \
    {                                                                                                         \
        T *x = buffer, want[VARIABLES];                                                                       \
        answers a;                                                                                            \
        for (int i = 0; i < VARIABLES; i++) {                                                                 \
            x[i] = (T)t->have[i];                                                                             \
            want[i] = (T)t->want[t->vector ? i : 0];                                                          \
            t->holding |= (unsigned)holds(t->cmp, x[i] < want[i], x[i] == want[i]) << i;                      \
        }                                                                                                     \
        CHECK(CALL(P, N, _test)(x, t->cmp, want[0]) == (int)(t->holding & 1));                                \
        if (t->holding & 1)                                                                                   \
            CALL(P, N, _wait_until)(x, t->cmp, want[0]);                                                      \
        if (t->vector) { ASK(P, N, _vector, want) } else { ASK(P, N, , want[0]) }                             \
    }
EVERY_NAME(WAIT_TYPES, WAIT_CHECK)

#define ROW(P, N, T, kind) {#P #N, try_##P##N},
static const struct {
    const char *name;
    void (*run)(void *buffer, trial *t);
} rows[] = {EVERY_NAME(WAIT_TYPES, ROW)};
/* clang-format on */

/* labels: tsan */
JOB(every_wait_and_test_compares_like_c, 1)
{
    uint64_t rng = 1;
    for (int kind = 0; kind < PLACES; kind++) {
        void *buffer = place(kind);
        for (size_t n = 0; n < COUNT(rows) * ROUNDS; n++) {
            int status[VARIABLES];
            trial t = {.cmp = (int)draw(&rng, COMPARISONS)};
            t.vector = draw(&rng, 2);
            t.status = draw(&rng, 2) ? status : NULL;
            for (int i = 0; i < VARIABLES; i++) {
                t.have[i] = (int)draw(&rng, 4) - 2; /* negative values tell signed from unsigned */
                t.want[i] = (int)draw(&rng, 4) - 2;
                status[i] = (int)draw(&rng, 2) * 5;
                t.included |= (unsigned)(!t.status || !status[i]) << i;
            }
            doing("%s, trial %zu, place %d", rows[n / ROUNDS].name, n, kind);
            rows[n / ROUNDS].run(buffer, &t);
        }
    }
}

/* labels: tsan */
JOB(waits_on_nothing_return_at_once, 1)
{
    shmem_int_wait_until_all(NULL, 0, NULL, SHMEM_CMP_EQ, 1);
    CHECK(shmem_int_wait_until_any(NULL, 0, NULL, SHMEM_CMP_EQ, 1) == SIZE_MAX);
    CHECK(shmem_int_wait_until_some(NULL, 0, NULL, NULL, SHMEM_CMP_EQ, 1) == 0);
    CHECK(shmem_int_test_all(NULL, 0, NULL, SHMEM_CMP_EQ, 1) == 1);
}

JOB(any_starves_no_variable, 1)
{
    static int ready[VARIABLES] = {1, 1, 1, 1};
    unsigned seen = 0;
    for (int i = 0; i < 10000; i++)
        seen |= 1U << shmem_int_test_any(ready, VARIABLES, NULL, SHMEM_CMP_EQ, 1);
    CHECK(seen == (1U << VARIABLES) - 1);
}

/* labels: tsan */
JOB(waits_wake_for_other_pes, 4)
{
    uint64_t rng = (uint64_t)me;
    for (int kind = 0; kind < PLACES; kind++) {
        long *flags = place(kind);
        for (long round = 1; round <= ROUNDS; round++) {
            int done[VARIABLES] = {0};
            size_t indices[VARIABLES], count = 1;
            jitter(&rng);
            for (int pe = 0; pe < pes; pe++)
                shmem_atomic_set(&flags[me], round, pe);
            if (round % 3 == 0)
                shmem_wait_until_all(flags, VARIABLES, NULL, SHMEM_CMP_GE, round);
            for (size_t left = round % 3 ? VARIABLES : 0; left > 0; left -= count) {
                if (round % 3 == 1)
                    indices[0] = shmem_wait_until_any(flags, VARIABLES, done, SHMEM_CMP_GE, round);
                else
                    count = shmem_wait_until_some(flags, VARIABLES, indices, done, SHMEM_CMP_GE, round);
                CHECK(count > 0 && count <= left);
                for (size_t i = 0; i < count; i++)
                    CHECK(indices[i] < VARIABLES && done[indices[i]]++ == 0);
            }
            for (int pe = 0; pe < pes; pe++)
                CHECK(shmem_atomic_fetch(&flags[pe], me) >= round);
        }
    }
}

/* Programs set signals through shmem_ptr, so a wait that has gone to sleep cannot count on a call to wake it.
 * A far PE has only a put, which is no signal either. */
/* labels: tsan */
JOB(a_long_wait_wakes_for_a_plain_store, 2)
{
    uint64_t *signal = place(IN_HEAP);
    if (me == 0) {
        usleep(100000);
        if (is_near(1))
            __atomic_store_n((uint64_t *)shmem_ptr(signal, 1), 9, __ATOMIC_RELEASE);
        else
            shmem_uint64_p(signal, 9, 1);
    } else {
        CHECK(nvshmem_signal_wait_until(signal, NVSHMEM_CMP_GT, 0) == 9 && nvshmem_signal_fetch(signal) == 9);
    }
}

static void *wait_for_flag(void *flag)
{
    shmem_int_wait_until(flag, SHMEM_CMP_EQ, 1);
    return NULL;
}

/* labels: tsan asan@tcp tsan@tcp */
JOB(a_waiting_thread_holds_up_no_other, 2)
{
    static int flag;
    pthread_t waiter;
    CHECK(pthread_create(&waiter, NULL, wait_for_flag, &flag) == 0);
    prove_job_works(2);
    shmem_int_atomic_set(&flag, 1, me);
    pthread_join(waiter, NULL);
}
