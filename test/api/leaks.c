/* Init and finalize repeat, and each round gives back all that it took. */
#include "forks.h"

#include <dirent.h>
#include <farside.h>
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

typedef struct holdings {
    long descriptors, threads;
    long shared_mappings, mapped_bytes, malloc_bytes;
} holdings;

static long entries_in(const char *path)
{
    DIR *folder = opendir(path);
    CHECK(folder);
    long count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static holdings take_stock(void)
{
    holdings held = {entries_in("/proc/self/fd"), entries_in("/proc/self/task"), 0, 0,
                     (long)mallinfo2().uordblks};
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps);
    for (char line[8192], *rest; fgets(line, sizeof line, maps);) {
        const unsigned long first = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);
        held.shared_mappings += rest[4] == 's';
        held.mapped_bytes += (long)(end - first);
    }
    fclose(maps);
    return held;
}

/* Leaves a block, a team, an active set and a context for finalize to release. */
static void work_and_finalize(void)
{
    static long sync[SHMEM_BARRIER_SYNC_SIZE];
    shmem_team_t team;
    shmem_ctx_t ctx;
    prove_job_works(shmem_n_pes());
    char *block = shmem_malloc(100 << 20);
    CHECK(block && shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &team) == 0);
    CHECK(shmem_team_create_ctx(team, 0, &ctx) == 0);
    shmem_ctx_putmem(ctx, block, block + (1 << 20), 1 << 20, next);
    CHECK(shmem_team_sync(team) == 0);
    if (me > 0)
        shmem_barrier(1, 0, pes - 1, sync);
    shmem_finalize();
}

static long thread_stack_bytes(void)
{
    pthread_attr_t defaults;
    size_t bytes = 0;
    CHECK(pthread_getattr_default_np(&defaults) == 0 && pthread_attr_getstacksize(&defaults, &bytes) == 0);
    pthread_attr_destroy(&defaults);
    return (long)bytes;
}

/* PMIx keeps some KiB of each exchange for as long as the process lives, hence `kept_a_round`. */
static void repeat(void (*start)(int process), void (*finish)(void), int process, long kept_a_round)
{
    enum { WARM_UP = 2, ROUNDS = 10 }; /* libraries keep something from their first use */
    holdings before = {0};
    /* Or malloc would hold on to large blocks, and to an arena for each thread. */
    mallopt(M_MMAP_THRESHOLD, 64 << 10), mallopt(M_ARENA_MAX, 1);
    for (int round = 0; round < WARM_UP + ROUNDS; round++) {
        if (round == WARM_UP)
            before = take_stock();
        start(process);
        finish();
    }
    for (int tries = 0; tries < 5000 && entries_in("/proc/self/task") > before.threads; tries++)
        usleep(1000); /* a joined thread stays listed for a moment */
    const holdings after = take_stock();
    const long mapped = after.mapped_bytes - before.mapped_bytes,
               kept = after.malloc_bytes - before.malloc_bytes;
    doing("%ld more bytes mapped, and %ld more from malloc", mapped, kept);
    CHECK(after.threads <= before.threads);
    CHECK(after.descriptors == before.descriptors);
    CHECK(after.shared_mappings == before.shared_mappings);
    /* glibc keeps one more stack if a detached thread was still ending when the next began. */
    const long most_mapped = ROUNDS * (256L << 10) + thread_stack_bytes();
    /* A sanitizer holds on to freed memory, and has a leak check of its own. */
    CHECK(IS_SANITIZED || (mapped < most_mapped && kept < ROUNDS * kept_a_round));
}

static void start_by_launcher(int process)
{
    (void)process;
    shmem_init();
}

/* labels: tsan asan@tcp:3 tsan@tcp:3 @ucx:3 */
BARE(init_follows_finalize_and_leaks_nothing, 0, 3)
{
    repeat(start_by_launcher, work_and_finalize, 0, 32 << 10);
}

static void start_by_id(int process)
{
    join_by_id(process, 0, 2);
}

static void repeat_by_id(int process)
{
    repeat(start_by_id, work_and_finalize, process, 8 << 10);
}

/* labels: tsan */
FORKS(unique_ids_follow_each_other_and_leak_nothing, 2)
{
    run_processes(2, repeat_by_id, NULL);
}

enum { BLOCK_BYTES = 1 << 20 };

/* Calls that hold memory while they wait, or leave the network pointing at the caller's. */
static void take_step(size_t choice, char *block)
{
    shmem_team_t team;
    char *own = malloc(BLOCK_BYTES);
    CHECK(own);
    if (choice == 0) {
        shmem_getmem(own, block, BLOCK_BYTES, next);
    } else if (choice == 1) {
        for (int i = 0; i < 200; i++)
            shmem_char_p(block + i, 1, next);
    } else if (choice == 2) {
        shmem_alltoallmem(SHMEM_TEAM_WORLD, block + BLOCK_BYTES, block, 4096);
    } else if (choice == 3) {
        shmem_collectmem(SHMEM_TEAM_WORLD, block + BLOCK_BYTES, block, 50000);
    } else if (choice == 4) {
        shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &team);
        shmem_team_destroy(team);
    } else {
        shmem_free(shmem_malloc(BLOCK_BYTES));
    }
    shmem_barrier_all();
    free(own);
}

static void *abort_after(void *microseconds)
{
    usleep((useconds_t)(uintptr_t)microseconds);
    if (microseconds)
        farside_abort(NULL);
    return NULL;
}

static void fail_and_finalize(void)
{
    static uint64_t rounds;
    uint64_t state = rounds++;
    const bool aborts = draw(&state, (size_t)pes) == (size_t)me;
    const uintptr_t delay = draw(&state, 20000) + 1;
    pthread_t thread;
    char *block = shmem_calloc(2, BLOCK_BYTES);
    CHECK(pthread_create(&thread, NULL, abort_after, (void *)(aborts ? delay : 0)) == 0);
    while (!farside_get_async_error(NULL))
        take_step(draw(&state, 6), block);
    CHECK(farside_get_async_error(NULL) == FARSIDE_ERROR_ABORTED);
    shmem_finalize();
    CHECK(pthread_join(thread, NULL) == 0);
}

static void start_three(int process)
{
    join_by_id(process, 0, 3);
}

static void fail_often(int process)
{
    CHECK(farside_set_error_mode(FARSIDE_ERRORS_RETURN) == 0);
    repeat(start_three, fail_and_finalize, process, 8 << 10);
}

FORKS(failed_jobs_follow_each_other_and_leak_nothing, 3)
{
    expect_text("aborted");
    run_processes(3, fail_often, NULL);
}
