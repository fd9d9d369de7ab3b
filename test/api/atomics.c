/* Every atomic, under every name, gives the right values, spares its neighbours and loses no update. */
#include "check.h"
#include "types.h"

#include <pthread.h>

/* Each PE works on x[1] of the next one. The values reach the type's top byte. */
/* clang-format off */
#define INTEGER_CHECK(P, N, T, kind)                                                                          \
    static void try_##P##N(void *buffer)                                                                      \
    {                                                                                                         \
        T *x = (T *)buffer + 1;                                                                               \
        const T top = (T)1 << (8 * sizeof(T) - 3);                                                            \
        CALL(P, N, _atomic_set)(x, top + 5, next);                                                            \
        shmem_fence();                                                                                        \
        CHECK(CALL(P, N, _atomic_fetch)(x, next) == top + 5);                                                 \
        CHECK(CALL(P, N, _atomic_swap)(x, (T)-1, next) == top + 5);                                           \
        CHECK(CALL(P, N, _atomic_fetch_inc)(x, next) == (T)-1);                                               \
        CALL(P, N, _atomic_inc)(x, next);                                                                     \
        CALL(P, N, _atomic_add)(x, top, next);                                                                \
        shmem_fence();                                                                                        \
        CHECK(CALL(P, N, _atomic_fetch_add)(x, (T)-2, next) == top + 1);                                      \
        CHECK(CALL(P, N, _atomic_compare_swap)(x, (T)-1, 9, next) == top - 1);                                \
        CHECK(CALL(P, N, _atomic_compare_swap)(x, top - 1, (T)-3, next) == top - 1);                          \
        CHECK(CALL(P, N, _atomic_compare_swap)(x, (T)-3, top | 0x0f, next) == (T)-3);                         \
        CHECK(CALL(P, N, _atomic_fetch_and)(x, top | 0x3c, next) == (top | 0x0f));                            \
        CHECK(CALL(P, N, _atomic_fetch_or)(x, 0x18, next) == (top | 0x0c));                                   \
        CHECK(CALL(P, N, _atomic_fetch_xor)(x, top | 0x05, next) == (top | 0x1c));                            \
        CALL(P, N, _atomic_or)(x, top | 0x03, next);                                                          \
        shmem_fence();                                                                                        \
        CALL(P, N, _atomic_and)(x, top | 0x2e, next);                                                         \
        shmem_fence();                                                                                        \
        CALL(P, N, _atomic_xor)(x, 0x18, next);                                                               \
        shmem_barrier_all();                                                                                  \
        CHECK(x[0] == (top | 0x12) && x[-1] == 0 && x[1] == 0);                                               \
    }
#define REAL_CHECK(P, N, T, kind)                                                                             \
    static void try_##P##N(void *buffer)                                                                      \
    {                                                                                                         \
        T *x = (T *)buffer + 1;                                                                               \
        CALL(P, N, _atomic_set)(x, (T)-0.1, next);                                                            \
        shmem_fence();                                                                                        \
        CHECK(CALL(P, N, _atomic_fetch)(x, next) == (T)-0.1);                                                 \
        CHECK(CALL(P, N, _atomic_swap)(x, (T)me + (T)0.5, next) == (T)-0.1);                                  \
        shmem_barrier_all();                                                                                  \
        CHECK(x[0] == (T)previous + (T)0.5 && x[-1] == 0 && x[1] == 0);                                       \
    }
EVERY_NAME(WORD_TYPES, INTEGER_CHECK)
EVERY_NAME(REAL_TYPES, REAL_CHECK)

#define ROW(P, N, T, kind) {#P #N, try_##P##N},
static const struct {
    const char *name;
    void (*run)(void *buffer);
} rows[] = {EVERY_NAME(WORD_TYPES, ROW) EVERY_NAME(REAL_TYPES, ROW)};
/* clang-format on */

/* labels: asan@tcp:3 tsan@tcp:3 @ucx:3 */
JOB(every_atomic_gives_the_right_value, 1, 3)
{
    for (int kind = 0; kind < PLACES; kind++) {
        char *buffer = place(kind);
        for (size_t i = 0; i < COUNT(rows); i++) {
            doing("%s, place %d", rows[i].name, kind);
            rows[i].run(buffer + 64 * i);
        }
    }
}

enum { THREADS = 3 };

static int rounds;

typedef struct counters {
    long tickets, ticket_sum;
    int by_compare_swap;
    uint64_t by_signal;
} counters;

static void *contend(void *argument)
{
    counters *c = argument;
    long sum = 0;
    for (int round = 0; round < rounds; round++) {
        sum += shmem_long_atomic_fetch_inc(&c->tickets, 0);
        shmemx_signal_op(&c->by_signal, 1, SHMEM_SIGNAL_ADD, 0);
        for (int guess = -1, seen = 0; guess != seen;) {
            guess = seen;
            seen = shmem_int_atomic_compare_swap(&c->by_compare_swap, guess, guess + 1, 0);
        }
    }
    shmem_long_atomic_add(&c->ticket_sum, sum, 0);
    return NULL;
}

/* labels: tsan asan@mixed tsan@tcp */
JOB(atomics_of_many_pes_and_threads_lose_nothing, 4)
{
    rounds = rounds_of(20000, 40);
    const long total = (long)pes * THREADS * rounds;
    for (int kind = 0; kind < PLACES; kind++) {
        counters *c = place(kind);
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            CHECK(pthread_create(&threads[i], NULL, contend, c) == 0);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        shmem_barrier_all();
        if (me == 0) {
            CHECK(c->tickets == total && c->ticket_sum == total * (total - 1) / 2);
            CHECK(c->by_compare_swap == total && shmem_signal_fetch(&c->by_signal) == (uint64_t)total);
        }
    }
}
