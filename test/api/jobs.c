/* One process holds several jobs, and several ranks of one job. Each job fails alone. */
#include "host/api/jobs.h"
#include "forks.h"

#include <farside.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

enum { RANKS = 3, WORDS = 20000 };

typedef struct group {
    shmemx_uniqueid_t id;
    void (*body)(int rank, long seed);
    long seed;
    _Atomic int next_rank;
    pthread_t threads[RANKS];
} group;

static void *run_rank(void *argument)
{
    group *g = argument;
    const int rank = g->next_rank++;
    struct fs_job *job = fs_host_job_new();
    CHECK(job);
    fs_host_job_select(job);
    if (shmemx_init_uniqueid(&g->id, rank, RANKS) == 0)
        g->body(rank, g->seed);
    else /* a faster rank may have failed the job already */
        CHECK(farside_get_async_error(NULL) == FARSIDE_ERROR_ABORTED);
    shmem_finalize();
    fs_host_job_select(NULL);
    fs_host_job_free(job);
    return NULL;
}

static void start(group *g, void (*body)(int rank, long seed), long seed)
{
    setenv("FARSIDE_BOOTSTRAP_UID_SOCK_IFNAME", "lo", 0);
    *g = (group){.body = body, .seed = seed};
    CHECK(shmemx_get_uniqueid(&g->id) == 0);
    for (int i = 0; i < RANKS; i++)
        CHECK(pthread_create(&g->threads[i], NULL, run_rank, g) == 0);
}

static void join(group *g)
{
    for (int i = 0; i < RANKS; i++)
        CHECK(pthread_join(g->threads[i], NULL) == 0);
}

static bool has_failed(void)
{
    return farside_get_async_error(NULL) != FARSIDE_SUCCESS;
}

/* A wrong value counts only while the job has not failed. */
#define CHECK_UNLESS_FAILED(condition) CHECK((condition) || has_failed())

/* One of most kinds of call, on values that depend on `seed`. Returns whether the job goes on. */
static bool work(long seed)
{
    const int rank = shmem_my_pe(), size = shmem_n_pes(), before = (rank + size - 1) % size;
    const long sum = size * seed + size * (size - 1) / 2, mine = seed + rank;
    long *source = shmem_malloc(WORDS * sizeof(long)), *dest = shmem_calloc(WORDS, sizeof(long));
    shmem_team_t team;
    if (!source || !dest)
        return CHECK(has_failed()), false;
    for (int i = 0; i < WORDS; i++)
        source[i] = mine;
    shmem_long_put(dest, source, WORDS, (rank + 1) % size);
    shmem_barrier_all();
    CHECK_UNLESS_FAILED(shmem_long_g(dest + WORDS - 1, rank) == seed + before);
    CHECK_UNLESS_FAILED(shmem_long_g(source, before) == seed + before);
    for (size_t count = 1; count <= WORDS; count += WORDS - 1) {
        shmem_sync_all();
        CHECK(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, dest, source, count) || dest[count - 1] == sum);
    }
    shmem_sync_all();
    CHECK(shmem_long_collect(SHMEM_TEAM_WORLD, dest, source, (size_t)rank + 1) || dest[2] == seed + 1);
    shmem_sync_all();
    CHECK(shmem_long_alltoall(SHMEM_TEAM_WORLD, dest, source, 1000) || dest[1000] == seed + 1);
    shmem_sync_all();
    CHECK(shmem_long_broadcast(SHMEM_TEAM_WORLD, dest, source, WORDS, 1) || dest[WORDS - 1] == seed + 1);
    CHECK_UNLESS_FAILED(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, size, NULL, 0, &team) == 0);
    shmem_long_atomic_add(source, 1, 0);
    shmem_quiet();
    CHECK(shmem_team_sync(team) || shmem_long_atomic_fetch(source, 0) == seed + size || has_failed());
    shmem_team_destroy(team);
    shmem_free(source), shmem_free(dest);
    return !has_failed();
}

static _Atomic int failed_ranks;

static void work_until_the_other_job_has_failed(int rank, long seed)
{
    long *done = shmem_calloc(2, sizeof(long));
    CHECK(done && shmem_my_pe() == rank && shmem_n_pes() == RANKS);
    while (!done[1]) {
        CHECK(work(seed++));
        done[0] = failed_ranks == RANKS;
        CHECK(shmem_long_min_reduce(SHMEM_TEAM_WORLD, done + 1, done, 1) == 0);
    }
    CHECK(work(seed));
}

static void work_and_fail(int rank, long seed)
{
    farside_error_t error;
    long *flag = shmem_calloc(1, sizeof(long));
    CHECK(flag && work(seed));
    if (rank == 1) {
        shmem_long_wait_until(flag, SHMEM_CMP_EQ, RANKS - 1);
        shmem_long_p(flag, 1, 99);
    } else {
        shmem_long_atomic_inc(flag, 1);
        shmem_long_wait_until(flag, SHMEM_CMP_EQ, -1);
    }
    CHECK(farside_get_async_error(&error) == FARSIDE_ERROR_OTHER && error.pe == 1);
    failed_ranks++;
}

/* labels: tsan tsan@tcp asan@mixed */
FORKS(ranks_share_a_process_and_one_job_fails_alone, 3)
{
    group healthy, failing;
    expect_text("PE 99 is out of range");
    expect_one_message();
    shmem_init(); /* the default job, whose failure would end the process */
    start(&healthy, work_until_the_other_job_has_failed, 1000);
    start(&failing, work_and_fail, 5000);
    join(&failing), join(&healthy);
    prove_job_works(1);
    shmem_finalize();
}

static void *abort_later(void *job)
{
    static uint64_t state = 1;
    fs_host_job_select(job);
    usleep((unsigned)draw(&state, 6000));
    farside_abort("at random");
    return NULL;
}

static void work_until_aborted(int rank, long seed)
{
    struct fs_job *job = fs_host_job_select(NULL);
    pthread_t thread;
    const bool aborts = rank == seed % RANKS;
    fs_host_job_select(job);
    CHECK(!aborts || pthread_create(&thread, NULL, abort_later, job) == 0);
    while (work(seed++))
        continue;
    CHECK(!aborts || pthread_join(thread, NULL) == 0);
    CHECK(farside_get_async_error(NULL) == FARSIDE_ERROR_ABORTED);
}

/* labels: tsan tsan@tcp asan@tcp asan@mixed */
FORKS(a_call_that_an_abort_cuts_short_never_claims_success, 3)
{
    group g;
    expect_text("The program has aborted the job: at random");
    for (long seed = 0; seed < 30; seed++) {
        start(&g, work_until_aborted, seed);
        join(&g);
    }
}

/* Processes 0 and 1 are in two jobs, and use both from one thread. Process 2 is only in the second. */
static void outlive_a_death(int process)
{
    shmemx_uniqueid_t id;
    farside_error_t error;
    struct fs_job *second = fs_host_job_new();
    if (process < 2)
        join_by_id(process, 0, 2);
    fs_host_job_select(second);
    CHECK(process != 0 || shmemx_get_uniqueid(&id) == 0);
    share(&id, sizeof id, process, 0, 3);
    CHECK(shmemx_init_uniqueid(&id, 2 - process, 3) == 0 && work(1));
    long *passed = shmem_calloc(1, sizeof(long));
    if (process == 2) {
        shmem_long_wait_until(passed, SHMEM_CMP_EQ, 2);
        raise(SIGKILL);
    }
    shmem_long_atomic_inc(passed, 0);
    CHECK(!work(2) && farside_get_async_error(&error) == FARSIDE_ERROR_PE_LOST && error.pe == 0);
    fs_host_job_select(NULL);
    prove_job_works(2);
    fs_host_job_select(second);
    shmem_finalize();
    fs_host_job_free(fs_host_job_select(NULL));
    prove_job_works(2);
    shmem_finalize();
}

FORKS(a_death_fails_only_the_jobs_of_the_dead_process, 3)
{
    int statuses[3];
    expect_text("PE 0 (");
    run_processes(3, outlive_a_death, statuses);
    CHECK(statuses[0] == 0 && statuses[1] == 0 && WTERMSIG(statuses[2]) == SIGKILL);
}
