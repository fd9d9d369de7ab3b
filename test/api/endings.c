/* How a job ends when its PEs are far apart. Where a launcher's kill would hide the answer, there is none. */
#include "forks.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int leavers;

static void print_at_exit(void)
{
    shmem_int_atomic_inc(&leavers, 0);
}

BARE(a_pe_that_has_returned_from_main_still_serves, 4)
{
    enum { BYTES = 600 << 10 };
    static char got[BYTES], expected[BYTES];
    static int number;
    shmem_init();
    locate();
    char *block = shmem_malloc(BYTES);
    fill(block, BYTES, (uint64_t)me);
    number = me;
    if (me != 0) {
        CHECK(atexit(print_at_exit) == 0);
        return;
    }
    shmem_int_wait_until(&leavers, SHMEM_CMP_EQ, pes - 1);
    usleep(300000);
    for (int pe = 1; pe < pes; pe++) {
        shmem_getmem(got, block, BYTES, pe);
        fill(expected, BYTES, (uint64_t)pe);
        CHECK(memcmp(got, expected, BYTES) == 0 && shmem_int_atomic_swap(&number, -1, pe) == pe);
    }
}

/* The last PE dies, while the others are in a barrier, in transfers to it, and in no call. */
static void lose_the_last_pe(void)
{
    static char block[1 << 20];
    static int ready;
    if (me == pes - 1) {
        shmem_int_wait_until(&ready, SHMEM_CMP_EQ, pes - 1);
        usleep(50000);
        raise(SIGKILL);
    }
    shmem_int_atomic_fetch_inc(&ready, pes - 1);
    if (me == 0)
        shmem_barrier_all();
    else if (me == 1)
        for (;;)
            shmem_getmem(block, block, sizeof block, pes - 1);
    else
        sleep(600);
    FAIL("went on without a PE");
}

/* labels: tsan */
BARE(a_killed_pe_ends_the_job, 4)
{
    shmem_init();
    locate();
    expect_status(128 + SIGKILL);
    expect_text("PE %d", pes - 1);
    lose_the_last_pe();
}

static void join_and_lose_one(int process)
{
    join_by_id(process, 0, 4);
    need_network();
    expect_text("PE 3 (");
    lose_the_last_pe();
}

FAR_FORKS(a_killed_far_pe_is_named_without_a_launcher, 4)
{
    int statuses[4];
    run_processes(4, join_and_lose_one, statuses);
    CHECK(WIFSIGNALED(statuses[3]) && WTERMSIG(statuses[3]) == SIGKILL);
    for (int process = 0; process < 3; process++)
        CHECK(WIFEXITED(statuses[process]) && WEXITSTATUS(statuses[process]) == 1);
}

/* PE 0 never comes. PE 1 does while its watchdog is ending the process, which takes 10 ms or more. */
static void finalize_after_a_death(int process)
{
    static int victim, has_arrived;
    join_by_id(process, 0, 3);
    victim = getpid();
    shmem_barrier_all();
    if (me == 0)
        sleep(600);
    if (me == 2) {
        shmem_int_wait_until(&has_arrived, SHMEM_CMP_EQ, 1);
        raise(SIGKILL);
    }
    struct pollfd death = {(int)syscall(SYS_pidfd_open, shmem_int_g(&victim, 2), 0), POLLIN, 0};
    shmem_int_p(&has_arrived, 1, 2);
    poll(&death, 1, death.fd < 0 ? 0 : -1);
    usleep(4000);
    shmem_finalize();
    FAIL("finalize returned without the other PEs");
}

/* labels: tsan */
FORKS(finalize_does_not_return_in_a_job_that_is_failing, 3)
{
    int statuses[3];
    expect_text("PE 2 (");
    run_processes(3, finalize_after_a_death, statuses);
    CHECK(WIFEXITED(statuses[1]) && WEXITSTATUS(statuses[1]) == 1);
}

enum { EXITERS = 6 };

static int exit_status;

/* In a mixed job PE 3 has spoken to no far PE, so its news must pass through others. */
static void join_and_exit(int process)
{
    static int ready;
    join_by_id(process, 0, EXITERS);
    if (me == 3) {
        shmem_int_wait_until(&ready, SHMEM_CMP_EQ, 1);
        shmem_global_exit(exit_status);
    }
    shmem_int_p(&ready, 1, me == 2 ? 3 : me);
    if (me == 0)
        shmem_barrier_all();
    else
        sleep(600);
    FAIL("outlived global_exit");
}

static void exit_everywhere(int status)
{
    int statuses[EXITERS];
    exit_status = status;
    run_processes(EXITERS, join_and_exit, statuses);
    for (int process = 0; process < EXITERS; process++) {
        doing("process %d ended with %#x", process, (unsigned)statuses[process]);
        CHECK(WIFEXITED(statuses[process]) && WEXITSTATUS(statuses[process]) == status);
    }
}

/* labels: tsan */
FORKS(global_exit_brings_its_status_to_every_node, 6)
{
    exit_everywhere(7);
}

/* labels: tsan */
FORKS(global_exit_brings_success_to_every_node, 6)
{
    exit_everywhere(0);
}

/* In a mixed job only its near PE can notice, since it has spoken to no far one. */
static void join_and_skip_the_wait(int process)
{
    join_by_id(process, 0, 4);
    need_network();
    expect_text("PE 3");
    if (me == 3) {
        fflush(stdout);
        _exit(0);
    }
    exit(0);
}

FAR_FORKS(the_wait_at_exit_names_a_pe_that_skips_it, 4)
{
    int statuses[4];
    run_processes(4, join_and_skip_the_wait, statuses);
    for (int process = 0; process < 3; process++)
        CHECK(WIFEXITED(statuses[process]) && WEXITSTATUS(statuses[process]) == 1);
}

static void *put_for_ever(void *word)
{
    for (;;) {
        shmem_long_p(word, 1, next);
        usleep(100);
    }
    return NULL;
}

/* labels: tsan */
BARE(main_may_return_while_a_thread_still_puts, 3)
{
    static long word;
    int provided;
    pthread_t thread;
    CHECK(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided) == 0);
    locate();
    CHECK(pthread_create(&thread, NULL, put_for_ever, &word) == 0 && pthread_detach(thread) == 0);
    shmem_long_wait_until(&word, SHMEM_CMP_EQ, 1);
    shmem_long_p(&word, 1, next); /* this PE's thread may not have run yet */
}
