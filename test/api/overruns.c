/* FARSIDE_CHECK refuses an access that leaves its block by one byte, and lets one pass that just fits. */
#include "forks.h"

#include <farside.h>
#include <sys/wait.h>

/* Not a multiple of the allocator's grain, so the byte after the block is still set aside for it. */
enum { LONGS = 5, BYTES = LONGS * sizeof(long) };

static long *block, *roomy, global[64];

/* Each reaches the block's last element if `over` is 0, and the one after that if it is 1. */
#define ACCESSES(X)                                                                                        \
    X(shmem_putmem, block, global, BYTES + over, 0)                                                        \
    X(nvshmem_putmem_nbi, global, block, BYTES + over, 0)                                                  \
    X(shmem_long_get, global, block, LONGS + over, 0)                                                      \
    X(shmem_long_get_nbi, block, global, LONGS + over, 0)                                                  \
    X(shmem_char_p, (char *)block + BYTES - 1 + over, 1, 0)                                                \
    X(shmem_long_g, block + LONGS - 1 + over, 0)                                                           \
    X(shmem_long_iput, block + over, global, 2, 1, 3, 0)                                                   \
    X(shmem_long_iget, block + over, global, 2, 1, 3, 0)                                                   \
    X(shmem_long_atomic_inc, block + LONGS - 1 + over, 0)                                                  \
    X(shmem_long_put_signal, block, global, LONGS + over, (uint64_t *)roomy, 1, SHMEM_SIGNAL_SET, 0)       \
    X(shmem_putmem_signal, roomy, global, 8, (uint64_t *)block + LONGS - 1 + over, 1, SHMEM_SIGNAL_ADD, 0) \
    X(shmem_signal_fetch, (uint64_t *)block + LONGS - 1 + over)                                            \
    X(shmem_long_wait_until, block + LONGS - 1 + over, SHMEM_CMP_EQ, 0)                                    \
    X(shmem_long_test_any, block, LONGS + over, NULL, SHMEM_CMP_EQ, 1)                                     \
    X(shmem_long_sum_reduce, SHMEM_TEAM_WORLD, block, roomy, LONGS + over)                                 \
    X(shmem_long_max_reduce, SHMEM_TEAM_WORLD, roomy, block, LONGS + over)                                 \
    X(shmem_long_broadcast, SHMEM_TEAM_WORLD, roomy, block, LONGS + over, 0)                               \
    X(shmem_long_fcollect, SHMEM_TEAM_WORLD, roomy, block, LONGS + over)                                   \
    X(shmem_long_collect, SHMEM_TEAM_WORLD, block, roomy, LONGS + over)                                    \
    X(shmem_long_alltoalls, SHMEM_TEAM_WORLD, roomy, block + over, 1, 2, 3)                                \
    X(farside_alltoallv, SHMEM_TEAM_WORLD, roomy, 8, &(size_t){0}, block, &(size_t){LONGS + over}, 8)

#define DEFINE(call, ...)               \
    static void try_##call(size_t over) \
    {                                   \
        call(__VA_ARGS__);              \
    }
ACCESSES(DEFINE)

#define ROW(call, ...) {#call, try_##call},
static const struct {
    const char *call;
    void (*make)(size_t over);
} accesses[] = {ACCESSES(ROW)};
static size_t chosen;

static void start(void)
{
    setenv("FARSIDE_CHECK", "1", 1);
    shmem_init();
    locate();
    block = shmem_calloc(LONGS, sizeof(long)), roomy = shmem_calloc(64, sizeof(long));
}

static void overrun(int process)
{
    (void)process;
    start();
    accesses[chosen].make(0);
    expect_text("): %s: ", accesses[chosen].call);
    expect_text("the block of %d bytes at %p", BYTES, (void *)block);
    fprintf(stderr, "%s fits\n", accesses[chosen].call);
    accesses[chosen].make(1);
    FAIL("%s", accesses[chosen].call);
}

static void must_end(void (*body)(int process))
{
    int status;
    run_processes(1, body, &status);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 1);
}

FORKS(each_kind_of_call_is_held_to_the_size_that_was_asked_for, 1)
{
    for (chosen = 0; chosen < sizeof accesses / sizeof *accesses; chosen++) {
        expect_text("%s fits", accesses[chosen].call);
        must_end(overrun);
    }
}

static void put_after_free(int process)
{
    (void)process;
    start();
    shmem_free(block);
    expect_text("shmem_long_p: The address %p is in no block: it has been freed", (void *)block);
    shmem_long_p(block, 1, 0);
}

static void get_from_where_it_was(int process)
{
    (void)process;
    start();
    long *moved = shmem_realloc(block, 4096);
    CHECK(moved != block && shmem_long_g(moved + 511, 0) == 0);
    expect_text("shmem_long_g: The address %p is in no block: it has been freed", (void *)block);
    shmem_long_g(block, 0);
}

static void put_to_what_was_cut_off(int process)
{
    (void)process;
    start();
    CHECK(shmem_realloc(block, 64) == block);
    shmem_putmem(block, global, 64, 0);
    CHECK(shmem_realloc(block, 9) == block);
    expect_text("shmem_putmem: 12 bytes at %p run 3 past the end of the block of 9 bytes", (void *)block);
    shmem_putmem(block, global, 12, 0);
}

static void stride_down_into_another_block(int process)
{
    (void)process;
    start();
    expect_text("shmem_long_iput: ");
    shmem_long_iput(roomy, global, -8, 1, 2, 0);
}

/* labels: tsan */
FORKS(the_check_follows_frees_and_reallocs, 1)
{
    must_end(put_after_free);
    must_end(get_from_where_it_was);
    must_end(put_to_what_was_cut_off);
    must_end(stride_down_into_another_block);
}

/* labels: returns */
BARE(an_overrun_is_named_on_every_path, 3)
{
    start();
    expect_failure();
    expect_one_message();
    expect_text("farside: PE 2 (");
    expect_text("run 8 past the end of the block of 40 bytes");
    shmem_long_put(block, global, LONGS + (me == 2), next);
    shmem_barrier_all();
    FAIL("the mistake went unnoticed");
}

/* No member's own share is too large. */
/* labels: returns */
BARE(a_collect_is_held_to_the_sum_of_its_shares, 3)
{
    start();
    shmem_long_collect(SHMEM_TEAM_WORLD, block, roomy, me ? 2 : 1);
    shmem_barrier_all();
    expect_failure();
    expect_text("shmem_long_collect: 48 bytes at ");
    shmem_long_collect(SHMEM_TEAM_WORLD, block, roomy, 2);
    FAIL("the mistake went unnoticed");
}
