/* job STATE_FILE [PE]: a PE of the fault test. It goes through every step and checks each result, and if it
 * is the victim, fails as the shared plan says. With a PE number it starts by unique id. */
#include "test/common/assertions.h"
#include "test/system/faults/plan.h"
#include "util/clock.h"

#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <shmemx.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROUNDS = 4 };

static shared_state *shared;
static int me, pes;
static size_t words;
static uint64_t *flag;
static long *source, *dest, *on_host, turn;

void test_on_exit(int status)
{
    (void)status;
    shared->saw_wrong_result = true;
    _exit(99);
}

static void inject_fault(void)
{
    const fault kind = shared->plan.fault;
    shared->injected_at = fs_clock_ns();
    if (kind == EXIT_0 || kind == EXIT_3)
        exit(kind == EXIT_0 ? 0 : 3);
    if (kind == QUIT_0 || kind == QUIT_3)
        _exit(kind == QUIT_0 ? 0 : 3);
    raise(kind == KILL ? SIGKILL : kind == CRASH ? SIGSEGV : SIGSTOP);
}

static void *inject_later(void *microseconds)
{
    usleep((useconds_t)((const long *)microseconds)[0]);
    inject_fault();
    return NULL;
}

static long value_of(int pe, size_t index)
{
    return turn * 1000003 + (long)pe * 101 + (long)index;
}

/* The buffers may be a GPU's. */
static const long *fetched(const long *buffer, size_t count)
{
    shmem_long_get(on_host, buffer, count, me);
    return on_host;
}

static void require_values(const long *buffer, size_t count, int pe, size_t first)
{
    const long *got = fetched(buffer, count);
    for (size_t i = 0; i < count; i++)
        CHECK(got[i] == value_of(pe, first + i));
}

static void meet(void (*call)(void))
{
    const long arrivals = ++shared->pe_states[me].arrivals;
    call();
    for (int pe = 0; pe < pes; pe++)
        CHECK(shared->pe_states[pe].arrivals >= arrivals);
}

static void allocate(void)
{
    long *block = shmem_calloc(words << (turn % 6), sizeof *block);
    CHECK(block && shmem_long_g(block, (me + 1) % pes) == 0);
    shmem_free(block);
}

static void broadcast(void)
{
    const int root = (int)(turn % pes);
    CHECK(shmem_long_broadcast(SHMEM_TEAM_WORLD, dest, source, words, root) == 0);
    require_values(dest, words, root, 0);
}

static void reduce(void)
{
    CHECK(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, dest, source, words) == 0);
    const long *got = fetched(dest, words);
    for (size_t i = 0; i < words; i++)
        CHECK(got[i] == (value_of(0, i) + value_of(pes - 1, i)) * pes / 2);
}

static void gather(step kind)
{
    CHECK((kind == FCOLLECT  ? shmem_long_fcollect
           : kind == COLLECT ? shmem_long_collect
                             : shmem_long_alltoall)(SHMEM_TEAM_WORLD, dest, source, words) == 0);
    for (int pe = 0; pe < pes; pe++)
        require_values(dest + (size_t)pe * words, words, pe, kind == ALLTOALL ? (size_t)me * words : 0);
}

static void split(void)
{
    shmem_team_t row, column;
    CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, NULL, 0, &row, NULL, 0, &column) == 0);
    CHECK(shmem_team_my_pe(column) == me / 2 && shmem_team_sync(column) == 0);
    shmem_team_destroy(row);
    shmem_team_destroy(column);
}

static void pass_round_the_ring(void)
{
    if (me != 0)
        shmem_signal_wait_until(flag, SHMEM_CMP_EQ, (uint64_t)turn);
    shmem_long_put_signal(dest, source, words, flag, (uint64_t)turn, SHMEM_SIGNAL_SET, (me + 1) % pes);
    shmem_signal_wait_until(flag, SHMEM_CMP_EQ, (uint64_t)turn);
    require_values(dest, words, (me + pes - 1) % pes, 0);
}

static void transfer(void)
{
    static long counts[MOST_PES];
    static long rounds;
    for (int pe = 0; pe < pes; pe++) {
        shmem_long_get(dest, source, words, pe);
        require_values(dest, words, pe, 0);
        CHECK(shmem_long_atomic_fetch_inc(&counts[me], pe) == rounds);
    }
    rounds++;
}

static void hold_a_lock(bool exits)
{
    static long lock, holders;
    shmem_set_lock(&lock);
    CHECK(shmem_long_atomic_fetch_inc(&holders, 0) == 0);
    if (exits)
        inject_fault();
    shmem_long_atomic_fetch_add(&holders, -1, 0);
    shmem_clear_lock(&lock);
}

static void take(step next, bool exits)
{
    meet(shmem_barrier_all);
    turn++;
    for (size_t i = 0; i < words * (size_t)pes; i++)
        on_host[i] = value_of(me, i);
    shmem_long_put(source, on_host, words * (size_t)pes, me);
    shmem_quiet();
    meet(shmem_sync_all);
    if (exits && next != LOCK)
        inject_fault();
    static void (*const plain[FINALIZE])(void) = {
        [ALLOCATION] = allocate, [BROADCAST] = broadcast,      [REDUCE] = reduce,
        [SPLIT] = split,         [WAIT] = pass_round_the_ring, [TRANSFER] = transfer};
    if (plain[next])
        plain[next]();
    else if (next == BARRIER || next == SYNC)
        meet(next == BARRIER ? shmem_barrier_all : shmem_sync_all);
    else if (next == LOCK)
        hold_a_lock(exits);
    else
        gather(next);
}

static void start(void)
{
    shmemx_uniqueid_t id;
    memcpy(&id, shared->id, sizeof id);
    if (shared->plan.launcher != NO_LAUNCHER)
        shmem_init();
    else if (shmemx_init_uniqueid(&id, me, pes))
        exit(1);
}

/* The victim goes no further than this step until the fault is injected. */
static void go_through(step next, bool will_fail, long span_us)
{
    static long delay_us;
    const plan *p = &shared->plan;
    const bool exits = will_fail && p->fault >= EXIT_0, is_timed = will_fail && !exits;
    const bool is_single = next == INIT || next == FINALIZE;
    pthread_t timer;
    /* What these two take is not known beforehand, so each order of magnitude is as likely. */
    delay_us = (long)(is_single ? 30 * pow((double)span_us / 30, p->moment) : (double)span_us * p->moment);
    if (is_timed && pthread_create(&timer, NULL, inject_later, &delay_us))
        abort();
    if (exits && is_single)
        inject_fault();
    if (next == INIT)
        start();
    if (next == FINALIZE)
        meet(shmem_finalize);
    for (int round = 0; round < ROUNDS && !is_single; round++)
        take(next, exits && round == (int)(p->moment * ROUNDS));
    if (is_timed)
        pthread_join(timer, NULL);
}

/* All begin together, so that the time of a launcher's start is not counted against a fault. */
static void assemble(void)
{
    shmemx_uniqueid_t id;
    _Static_assert(sizeof id == sizeof shared->id, "the shared state holds an id");
    if (me == 0 && shared->plan.launcher == NO_LAUNCHER) {
        CHECK(shmemx_get_uniqueid(&id) == 0);
        memcpy(shared->id, &id, sizeof id);
    }
    shared->pe_states[me].process = getpid();
    for (int pe = 0; pe < pes; pe++)
        while (!shared->pe_states[pe].process)
            usleep(500);
}

int main(int argc, char **argv)
{
    const char *rank = argc > 2 ? argv[2] : getenv("PMIX_RANK") ? getenv("PMIX_RANK") : getenv("PMI_RANK");
    const int fd = argc > 1 ? open(argv[1], O_RDWR | O_CLOEXEC) : -1;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED || !rank)
        return 2;
    const plan *p = &shared->plan;
    me = (int)strtol(rank, NULL, 10), pes = p->pes, words = (size_t)p->words;
    const bool is_victim = me == p->victim;
    assemble();

    go_through(INIT, is_victim && p->step == INIT, 300000);
    const size_t bytes = words * MOST_PES * sizeof *source;
    const long hints = p->on_gpu ? SHMEMX_MALLOC_DEVICE : 0;
    source = shmem_malloc_with_hints(bytes, hints), dest = shmem_malloc_with_hints(bytes, hints);
    flag = shmem_malloc_with_hints(sizeof *flag, hints), on_host = malloc(bytes);
    CHECK(shmem_my_pe() == me && source && dest && flag && on_host);
    shmem_uint64_p(flag, 0, me);
    /* In a third of the runs the PEs have hardly spoken before the fault. */
    for (unsigned i = 0; i < LOCK; i++) {
        const step next = (step)(ALLOCATION + (p->seed + i) % LOCK);
        const uint64_t began = fs_clock_ns();
        if (next == p->step || p->seed % 3)
            take(next, false);
        if (next == p->step)
            go_through(next, is_victim, (long)(fs_clock_ns() - began) / 1000 * ROUNDS);
    }
    go_through(FINALIZE, is_victim && p->step == FINALIZE, 10000);
    shared->pe_states[me].has_finished = true;
    return 0;
}
