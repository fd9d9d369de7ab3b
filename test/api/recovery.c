/* With FARSIDE_ERRORS_RETURN a failure is a state that a program polls, finalizes and starts again from. */
#include "forks.h"

#include <farside.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void join_to_recover(int process, int size)
{
    CHECK(farside_set_error_mode(FARSIDE_ERRORS_RETURN) == 0);
    join_by_id(process, 0, size);
}

static void expect_error(farside_error_code_t code, int pe, const char *words)
{
    farside_error_t error;
    const farside_error_code_t found = farside_get_async_error(&error);
    doing("code %d, PE %d: %s", (int)found, error.pe, error.message);
    CHECK(found == code && error.code == code && error.pe == pe && strstr(error.message, words));
    CHECK(farside_get_async_error(NULL) == code);
}

static void await_error(void)
{
    while (!farside_get_async_error(NULL))
        usleep(1000);
}

static void start_again(int process, int size)
{
    shmem_finalize();
    join_by_id(process, 0, size);
    prove_job_works(size);
    expect_error(FARSIDE_SUCCESS, -1, "");
}

/* Returns on the last PE once all the others have left their calls so far, which its failure would cut short.
 */
static void let_others_pass(void)
{
    static int passed;
    if (me < pes - 1) {
        shmem_int_atomic_inc(&passed, pes - 1);
        return;
    }
    shmem_int_wait_until(&passed, SHMEM_CMP_EQ, pes - 1);
    passed = 0;
}

static void outlive_two(int process)
{
    static int one = 1, sum;
    join_to_recover(process, 4);
    for (int victim = 3; victim >= 2; victim--) {
        let_others_pass();
        if (me == victim && victim == 3)
            raise(SIGKILL);
        if (me == victim)
            _exit(0);
        CHECK(shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &sum, &one, 1) != 0);
        expect_error(FARSIDE_ERROR_PE_LOST, victim, victim == 3 ? "PE 3 (" : "PE 2 (");
        start_again(process, victim);
    }
    shmem_finalize();
    expect_error(FARSIDE_SUCCESS, -1, "");
}

/* labels: tsan */
FORKS(survivors_start_again_by_unique_id, 4)
{
    int statuses[4];
    expect_text("PE 3 (");
    run_processes(4, outlive_two, statuses);
    CHECK(statuses[0] == 0 && statuses[1] == 0 && statuses[2] == 0 && WTERMSIG(statuses[3]) == SIGKILL);
}

enum { ON_A_FLAG, FOR_ANY, FOR_A_LOCK, IN_A_BARRIER, FOR_MEMORY, FOR_A_TEAM, BLOCKED_CALLS };
static long lock, flag;
static shmem_team_t twin;
static _Atomic int started;

static void *block(void *which)
{
    uint64_t id;
    shmem_team_t team = SHMEM_TEAM_WORLD;
    CHECK(shmemx_team_get_uniqueid(&id) == 0);
    started++;
    switch ((intptr_t)which) {
    case ON_A_FLAG:
        shmem_long_wait_until(&flag, SHMEM_CMP_NE, 0);
        break;
    case FOR_ANY:
        CHECK(shmem_long_wait_until_any(&flag, 1, NULL, SHMEM_CMP_NE, 0) == SIZE_MAX);
        break;
    case FOR_A_LOCK:
        shmem_set_lock(&lock);
        break;
    case IN_A_BARRIER:
        CHECK(shmem_team_sync(twin) != 0);
        break;
    case FOR_MEMORY:
        CHECK(!shmem_malloc(64));
        break;
    default:
        CHECK(shmemx_team_init(&team, id, 2, 0) != 0 && team == SHMEM_TEAM_INVALID);
    }
    expect_error(FARSIDE_ERROR_ABORTED, 0, "the watchdog has had enough");
    return NULL;
}

static void abort_blocked_threads(int process)
{
    pthread_t threads[BLOCKED_CALLS] = {0};
    join_to_recover(process, 2);
    for (int round = 0; round < 2; round++) { /* the second needs each lock that the first was left in */
        lock = 0, started = 0;
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 2, NULL, 0, &twin) == 0);
        if (me == 1)
            shmem_set_lock(&lock);
        shmem_barrier_all();
        for (intptr_t i = 0; me == 0 && i < BLOCKED_CALLS; i++)
            CHECK(pthread_create(&threads[i], NULL, block, (void *)i) == 0);
        if (me == 0) {
            while (started < BLOCKED_CALLS)
                usleep(1000);
            usleep(30000);
            farside_abort("the watchdog has had enough");
        }
        await_error();
        expect_error(FARSIDE_ERROR_ABORTED, 0, "aborted");
        shmem_finalize(); /* which must wait for the threads */
        for (int i = 0; me == 0 && i < BLOCKED_CALLS; i++)
            CHECK(pthread_join(threads[i], NULL) == 0);
        join_by_id(process, 0, 2);
    }
    shmem_team_destroy(team_of_one());
    prove_job_works(2);
    shmem_finalize();
}

/* labels: tsan */
FORKS(an_abort_frees_every_blocked_thread, 2)
{
    expect_text("farside_abort: The program has aborted the job: the watchdog has had enough");
    run_processes(2, abort_blocked_threads, NULL);
}

static void expect_calls_to_do_nothing(void)
{
    static long word, sum;
    shmem_team_t team = SHMEM_TEAM_WORLD;
    shmem_ctx_t ctx;
    word = 5;
    shmem_long_p(&word, 6, 0);
    shmem_ctx_long_atomic_inc(SHMEM_CTX_DEFAULT, &word, 0);
    shmem_long_wait_until(&word, SHMEM_CMP_EQ, 0);
    shmem_barrier_all();
    CHECK(word == 5 && shmem_long_g(&word, 0) == 0 && !shmem_long_test(&word, SHMEM_CMP_EQ, 5));
    CHECK(!shmem_malloc(8) && shmem_team_sync(SHMEM_TEAM_WORLD) != 0 && shmem_ctx_create(0, &ctx) != 0);
    CHECK(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sum, &word, 1) != 0 && sum == 0);
    CHECK(shmem_team_split_strided(team, 0, 1, 1, NULL, 0, &team) != 0 && team == SHMEM_TEAM_INVALID);
    CHECK(farside_allreduce(&word, &sum, 1, FARSIDE_INT64, FARSIDE_SUM, SHMEM_TEAM_WORLD, NULL) != 0);
}

BARE(a_bad_argument_is_an_error_and_later_calls_do_nothing, 0)
{
    int provided;
    expect_text("shmem_long_p: ");
    expect_text("Set the mode before init");
    expect_text("7 is not a mode");
    CHECK(farside_set_error_mode((farside_error_mode_t)7) != 0);
    CHECK(farside_set_error_mode(FARSIDE_ERRORS_RETURN) == 0);
    farside_abort("there is no job yet");
    expect_error(FARSIDE_SUCCESS, -1, "");
    shmem_init();
    CHECK(farside_set_error_mode(FARSIDE_ERRORS_EXIT) != 0);
    shmem_long_p(&flag, 1, 99);
    expect_error(FARSIDE_ERROR_OTHER, 0, "shmem_long_p: ");
    expect_calls_to_do_nothing();
    CHECK(shmem_my_pe() == 0 && shmem_n_pes() == 1 && shmem_init_thread(0, &provided) != 0);
    uint64_t id;
    CHECK(shmemx_team_get_uniqueid(&id) == 0 && id != 0); /* a query, which works until finalize */
    shmem_finalize();
    CHECK(shmemx_team_get_uniqueid(&id) != 0);
    expect_calls_to_do_nothing();
    expect_error(FARSIDE_ERROR_OTHER, 0, "99");
    shmem_init();
    prove_job_works(1);
    shmem_finalize();
}

/* labels: tsan */
BARE(a_failed_init_is_an_error, 0)
{
    expect_text("FARSIDE_MAX_TEAMS");
    CHECK(farside_set_error_mode(FARSIDE_ERRORS_RETURN) == 0);
    setenv("FARSIDE_MAX_TEAMS", "many", 1);
    shmem_init();
    expect_error(FARSIDE_ERROR_OTHER, -1, "FARSIDE_MAX_TEAMS");
    CHECK(shmem_my_pe() == -1);
    unsetenv("FARSIDE_MAX_TEAMS");
    shmem_init();
    prove_job_works(1);
    shmem_finalize();
}

static void time_out_in_finalize(int process)
{
    join_to_recover(process, 2);
    if (me == 0)
        shmem_finalize();
    await_error();
    expect_error(FARSIDE_ERROR_TIMEOUT, 1, "FARSIDE_TIMEOUT");
    unsetenv("FARSIDE_TIMEOUT");
    start_again(process, 2);
    shmem_finalize();
}

/* labels: tsan */
FORKS(a_time_out_is_an_error_even_in_finalize, 2)
{
    expect_text("FARSIDE_TIMEOUT has run out");
    setenv("FARSIDE_TIMEOUT", "0.5", 1);
    run_processes(2, time_out_in_finalize, NULL);
}

static void differ_in_mode(int process)
{
    CHECK(farside_set_error_mode(process == 0 ? FARSIDE_ERRORS_RETURN : FARSIDE_ERRORS_EXIT) == 0);
    join_by_id(process, 0, 3);
    let_others_pass();
    if (me == 2)
        farside_abort(NULL);
    shmem_barrier_all();
    CHECK(me == 0);
    expect_error(FARSIDE_ERROR_ABORTED, 2, "PE 2 (");
    exit(42); /* without finalize, and the status is still the program's */
}

FORKS(each_pe_follows_its_own_mode, 3)
{
    int statuses[3];
    expect_text("The program has aborted the job.");
    run_processes(3, differ_in_mode, statuses);
    CHECK(statuses[0] == W_EXITCODE(42, 0) && statuses[1] == W_EXITCODE(1, 0) && statuses[2] == statuses[1]);
}

/* labels: tsan */
BARE(a_global_exit_ends_pes_that_would_recover, 3)
{
    expect_status(7);
    CHECK(farside_set_error_mode(FARSIDE_ERRORS_RETURN) == 0);
    shmem_init();
    if (shmem_my_pe() == 1)
        shmem_global_exit(7);
    shmem_barrier_all();
    FAIL("outlived a global exit");
}
