/* Communication goes on while the program makes no call, on either side. */
#include "check.h"

#include <sched.h>
#include <time.h>

enum { LARGE = 1 << 20, TIMEOUT_S = 30 };

static void compute_until(const long *flag, long value)
{
    const time_t start = time(NULL);
    while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) != value) {
        CHECK(time(NULL) - start < TIMEOUT_S);
        sched_yield(); /* there may be fewer cores than PEs */
    }
}

JOB(a_pe_that_computes_serves_the_others, 2, 4)
{
    static long counter, finished;
    static char sent[LARGE], back[LARGE];
    char *mine = (char *)shmem_malloc((size_t)pes * LARGE) + (size_t)me * LARGE;
    if (me == 0) {
        compute_until(&finished, pes - 1);
        CHECK(counter == 20L * (pes - 1));
        return;
    }
    for (size_t round = 0; round < 20; round++) {
        const size_t bytes = (size_t)2 << round;
        fill(sent, bytes, mix(round, (uint64_t)me));
        shmem_putmem(mine, sent, bytes, 0);
        shmem_quiet();
        shmem_getmem(back, mine, bytes, 0);
        CHECK(memcmp(back, sent, bytes) == 0 && shmem_long_atomic_fetch_inc(&counter, 0) >= (long)round);
    }
    shmem_long_atomic_fetch_inc(&finished, 0);
}

/* A token goes round the ring, each time in another kind of call, and nothing else is called. */
JOB(a_put_with_no_later_call_arrives, 2, 3)
{
    enum { WORDS = LARGE / sizeof(long) };
    static long source[12][WORDS / 2];
    long *row = shmem_calloc(WORDS, sizeof *row), *token = row + WORDS - 1;
    for (long round = 1; round <= 12; round++) {
        const size_t count = round % 2 ? 3 : WORDS / 2;
        long *words = source[round - 1];
        words[count - 1] = round;
        doing("round %ld", round);
        compute_until(token, me == 0 ? round - 1 : round);
        if (round <= 2)
            shmem_long_p(token, round, next);
        else if (round <= 4)
            shmem_long_atomic_inc(token, next);
        else if (round <= 8)
            shmem_long_put(token + 1 - count, words, count, next);
        else
            shmem_long_put_nbi(token + 1 - count, words, count, next);
    }
    compute_until(token, 12);
}

typedef struct counters {
    long wide;
    int narrow, neighbour; /* in one word of 8 bytes */
    uint64_t signal;
    long made, finished;
} counters;

static void add_to_all(counters *c)
{
    shmem_int_atomic_inc(&c->narrow, 0);
    shmem_int_atomic_add(&c->neighbour, -1, 0);
    shmemx_signal_op(&c->signal, 1, SHMEM_SIGNAL_ADD, 0);
    shmem_long_atomic_inc(&c->wide, 0);
}

/* The owner and its near PEs are far quicker, so they go on until the far ones are through. */
JOB(atomics_of_own_near_and_far_pes_exclude_each_other, 4)
{
    for (int kind = IN_HEAP; kind <= IN_BSS; kind++) {
        counters *c = place(kind);
        long made = 0;
        for (const long rounds = rounds_of(20000, 1500); made < rounds; made++)
            add_to_all(c);
        shmem_long_atomic_fetch_inc(&c->finished, 0);
        for (; is_near(0) && shmem_long_atomic_fetch(&c->finished, 0) < pes; made++) {
            add_to_all(c);
            if (made % 1024 == 0)
                sched_yield();
        }
        shmem_long_atomic_add(&c->made, made, 0);
        shmem_barrier_all();
        CHECK(c->wide == c->made && c->narrow == c->made && c->neighbour == -c->made);
        CHECK(c->signal == (uint64_t)c->made && (me != 0 || c->made > 0));
    }
}
