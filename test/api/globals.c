/* Making a program's globals symmetric changes nothing else about them, with threads and across fork too. */
#include "check.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static long initialised[3] = {11, 22, 33}, zeroed[1 << 20];
static const long constants[3] = {5, 6, 7};

/* labels: tsan */
BARE(globals_keep_their_values_through_init_and_finalize, 2)
{
    initialised[1] = zeroed[1 << 19] = 99;
    shmem_init();
    locate();
    CHECK(shmem_long_g(&initialised[0], next) == 11 && shmem_long_g(&initialised[1], next) == 99);
    CHECK(shmem_long_g(&zeroed[1 << 19], next) == 99 && shmem_long_g(&zeroed[(1 << 20) - 1], next) == 0);
    shmem_long_p(&initialised[2], me, next);
    shmem_finalize();
    CHECK(initialised[0] == 11 && initialised[1] == 99 && initialised[2] == previous &&
          zeroed[1 << 19] == 99);
}

JOB(constants_serve_as_sources, 3)
{
    long got[3] = {0};
    shmem_put(initialised, constants, 3, next);
    shmem_barrier_all();
    CHECK(memcmp(initialised, constants, sizeof constants) == 0);
    shmem_get(got, constants, 3, next);
    CHECK(memcmp(got, constants, sizeof constants) == 0 && shmem_g(&constants[1], next) == 6);
    shmem_broadcast(SHMEM_TEAM_WORLD, zeroed, constants, 3, 1);
    CHECK(memcmp(zeroed, constants, sizeof constants) == 0);
    shmem_sum_reduce(SHMEM_TEAM_WORLD, zeroed, constants, 3);
    CHECK(zeroed[0] == 5L * pes && zeroed[2] == 7L * pes);
}

static void await_success(pid_t child)
{
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

/* labels: tsan */
JOB(a_forked_child_has_its_own_globals, 2)
{
    for (long round = 1; round <= 10; round++) {
        int changed[2];
        char byte = 0;
        CHECK(pipe(changed) == 0);
        initialised[0] = zeroed[0] = round;
        const pid_t child = fork();
        if (child == 0) {
            CHECK(read(changed[0], &byte, 1) == 1);
            CHECK(*(volatile long *)initialised == round && *(volatile long *)zeroed == round);
            *(volatile long *)initialised = *(volatile long *)zeroed = -1;
            _exit(0);
        }
        *(volatile long *)initialised = round + 100; /* at once, to race with a copy that the child makes */
        shmem_barrier_all();
        shmem_long_p(zeroed, round + 200, next);
        shmem_barrier_all();
        CHECK(write(changed[1], &byte, 1) == 1);
        await_success(child);
        CHECK(shmem_long_g(initialised, me) == round + 100 && zeroed[0] == round + 200);
        close(changed[0]);
        close(changed[1]);
    }
}

/* labels: tsan */
JOB(a_child_that_exits_leaves_the_job_running, 2)
{
#ifdef __SANITIZE_ADDRESS__
    expect_status(0); /* the child's leak check warns of the threads that fork left behind */
#endif
    const pid_t child = fork();
    if (child == 0)
        exit(0); /* runs the library's exit handlers */
    await_success(child);
    prove_job_works(2);
}

static atomic_bool counting, stop;

/* A write that lands between the copy of a page and its remapping would be lost. */
static void *count_in_globals(void *unused)
{
    volatile long *near = &initialised[0], *far = &zeroed[1 << 19];
    *near = *far = 0;
    for (long count = 0; !stop; count++) {
        CHECK(*near == count && *far == count);
        *near = *far = count + 1;
        counting = true;
    }
    return unused;
}

/* labels: tsan */
BARE(threads_started_before_init_lose_no_write, 2)
{
    pthread_t counter;
    CHECK(pthread_create(&counter, NULL, count_in_globals, NULL) == 0);
    while (!counting)
        sched_yield();
    for (int round = 0; round < 3; round++) {
        shmem_init();
        prove_job_works(2);
        shmem_finalize();
    }
    stop = true;
    pthread_join(counter, NULL);
}
