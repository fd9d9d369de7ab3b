/* The host heap: symmetric, aligned, zeroed on request, growing past 4 GiB and exhausted on all PEs alike. */
#include "check.h"

#include <sys/resource.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* The ends of a block are at the same offsets on the next PE. */
static void prove_symmetric(char *block, size_t bytes)
{
    CHECK(block);
    shmem_char_p(block, (char)(me + 1), next);
    shmem_char_p(block + bytes - 1, (char)(me + 1), next);
    shmem_barrier_all();
    CHECK(block[0] == previous + 1 && block[bytes - 1] == previous + 1);
    shmem_barrier_all();
}

/* labels: tsan asan@mixed tsan@tcp */
JOB(random_blocks_are_symmetric_and_disjoint, 3)
{
    struct {
        char *start;
        size_t bytes;
    } held[24] = {{NULL, 0}};
    uint64_t rng = 7;
    for (int round = 0; round < rounds_of(400, 120); round++) {
        const size_t i = draw(&rng, 24), alignment = (size_t)8 << draw(&rng, 19);
        const size_t bytes = 1 + draw(&rng, (size_t)2 << draw(&rng, 23));
        doing("round %d, %zu bytes", round, bytes);
        shmem_free(held[i].start);
        held[i].start = NULL;
        char *block = round % 3 == 0   ? shmem_align(alignment, bytes)
                      : round % 3 == 1 ? shmem_malloc(bytes)
                                       : shmem_malloc_with_hints(bytes, SHMEM_MALLOC_ATOMICS_REMOTE);
        CHECK((uintptr_t)block % (round % 3 == 0 ? alignment : _Alignof(max_align_t)) == 0);
        prove_symmetric(block, bytes);
        for (size_t j = 0; j < 24; j++)
            CHECK(!held[j].start || held[j].start + held[j].bytes <= block || block + bytes <= held[j].start);
        held[i].start = block;
        held[i].bytes = bytes;
    }
}

static void grow_past_4_gib(void)
{
    char *early = shmem_malloc(64);
    prove_symmetric(early, 64);
    char *large = shmem_malloc(5 * GIB), *late = shmem_malloc(GIB);
    prove_symmetric(large, 5 * GIB);
    prove_symmetric(late, GIB);
    CHECK(early[0] == previous + 1);

    /* An offset cut to 32 bits would land on the first word. */
    long *low = (long *)(large + 64), *high = (long *)(large + 4 * GIB + 64);
    *low = *high = 0;
    shmem_barrier_all();
    shmem_long_atomic_add(high, 5, next);
    shmem_barrier_all();
    CHECK(*low == 0 && *high == 5 && shmem_long_g(high, next) == 5);
    CHECK(!is_near(next) || *(long *)shmem_ptr(high, next) == 5);
    long ends[2] = {-1, -1};
    shmem_long_iget(ends, low, 1, high - low, 2, next);
    CHECK(ends[0] == 0 && ends[1] == 5);
    shmem_free(large);
    shmem_free(late);
}

BARE(the_heap_grows_past_4_gib, 2)
{
    /* The default limit depends on the machine's memory. The largest size holds for all PEs. */
    setenv("SHMEM_SYMMETRIC_SIZE", is_pe_1() ? "1g" : "7g", 1);
    run_job(grow_past_4_gib);
}

BARE(exhaustion_gives_null_on_every_pe, 3)
{
    setenv("FARSIDE_MAX_HEAP_SIZE", "64m", 1);
    expect_status(0); /* a warning is welcome */
    shmem_init();
    locate();
    CHECK(!shmem_malloc(65 * MIB) && !shmem_malloc(SIZE_MAX) && !shmem_align(MIB, SIZE_MAX - MIB / 2));
    CHECK(!shmem_calloc(SIZE_MAX / 2 + 2, 2));

    char *blocks[4];
    for (int i = 0; i < 4; i++) {
        blocks[i] = shmem_malloc(16 * MIB);
        prove_symmetric(blocks[i], 16 * MIB);
    }
    CHECK(!shmem_malloc(1));
    for (int i = 0; i < 4; i++)
        shmem_free(blocks[i * 3 % 4]);
    prove_symmetric(shmem_malloc(64 * MIB), 64 * MIB);
    shmem_finalize();
}

/* Only PE 1 has the limit. A sanitizer has taken terabytes of address space already, so that is added. */
static void limit_pe_1(unsigned resource, size_t bytes)
{
    char pages[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    CHECK(file && fgets(pages, sizeof pages, file) && fclose(file) == 0);
    if (resource == RLIMIT_AS)
        bytes += strtoull(pages, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
    CHECK(!is_pe_1() || setrlimit(resource, &(struct rlimit){bytes, bytes}) == 0);
}

/* The heap has the same end on every PE, between those two sizes. */
static void expect_heap_between(size_t least, size_t most)
{
    shmem_init();
    prove_job_works(4);
    CHECK(!shmem_malloc(most));
    char *block = shmem_align(2 * MIB, least);
    CHECK((uintptr_t)block % (2 * MIB) == 0);
    prove_symmetric(block, least);
    shmem_free(block);
    for (size_t alignment = 4 * MIB; alignment <= GIB; alignment *= 2) {
        block = shmem_align(alignment, 1);
        CHECK((uintptr_t)block % alignment == 0); /* or NULL */
        shmem_free(block);
    }
}

BARE(the_heap_fits_a_limit_on_file_size, 4)
{
    setenv("FARSIDE_MAX_HEAP_SIZE", "64g", 1);
    limit_pe_1(RLIMIT_FSIZE, 10 * GIB);
    expect_heap_between(2 * GIB, 10 * GIB);
    shmem_finalize();
}

BARE(the_heap_fits_a_small_limit_on_file_size, 4)
{
    limit_pe_1(RLIMIT_FSIZE, GIB);
    expect_heap_between(32 * MIB, GIB);
    shmem_finalize();
}

BARE(the_heap_leaves_half_of_a_limited_address_space, 4)
{
    limit_pe_1(RLIMIT_AS, 8 * GIB);
    expect_heap_between(700 * MIB, 4 * GIB);
    void *volatile own = malloc(3 * GIB);
    CHECK(own);
    free(own);
    shmem_finalize();
}

BARE(a_symmetric_size_may_take_more_of_a_limited_address_space, 4)
{
    setenv("SHMEM_SYMMETRIC_SIZE", "1.5g", 1);
    limit_pe_1(RLIMIT_AS, 8 * GIB);
    expect_heap_between(1536 * MIB, 4 * GIB);
    shmem_finalize();
}

BARE(a_symmetric_size_beyond_a_ulimit_is_named, 4)
{
    setenv("SHMEM_SYMMETRIC_SIZE", "11g", 1);
    limit_pe_1(RLIMIT_FSIZE, 10 * GIB);
    expect_failure();
    expect_text("ulimit -f leaves 10240 MiB");
    expect_text("Each needs 11264 MiB for its heap");
    shmem_init();
    FAIL("init promised a heap that cannot be");
}

/* labels: tsan */
JOB(calloc_clears_a_used_block_before_any_put, 3)
{
    for (size_t bytes = 24; bytes < 8 * MIB; bytes = bytes * 7 + 1) {
        char *used = shmem_malloc(bytes);
        CHECK(used);
        memset(used, 0xff, bytes);
        shmem_free(used);
        char *block = shmem_calloc(bytes, 1);
        CHECK(block);
        shmem_char_p(block + bytes - 1, 1, next);
        shmem_barrier_all();
        CHECK(block[0] == 0 && memcmp(block, block + 1, bytes - 2) == 0 && block[bytes - 1] == 1);
        shmem_free(block);
    }
}

JOB(empty_allocations_are_not_collective, 2)
{
    if (me == 0) {
        CHECK(!shmem_malloc(0) && !shmem_calloc(0, 8) && !shmem_calloc(8, 0) && !shmem_align(64, 0));
        shmem_free(NULL);
        nvshmem_free(NULL);
    }
    prove_job_works(2);
}

JOB(ptr_reaches_near_pes_and_refuses_the_rest, 3)
{
    int local = 0;
    for (int kind = 0; kind < PLACES; kind++) {
        int *mine = place(kind), *theirs = shmem_ptr(mine + 1, next);
        CHECK((theirs != NULL) == is_near(next));
        CHECK(theirs == nvshmem_ptr(mine + 1, next) && shmem_ptr(mine, me) == mine);
        if (theirs)
            *theirs = me + 1;
        shmem_barrier_all();
        CHECK(mine[1] == (is_near(previous) ? previous + 1 : 0));
        CHECK(!shmem_ptr(mine, -1) && !shmem_ptr(mine, pes));
        CHECK(shmem_addr_accessible(mine, next) && !shmem_addr_accessible(mine, pes));
    }
    CHECK(!shmem_ptr(&local, next) && !shmem_ptr(NULL, next) && !shmem_addr_accessible(&local, next));
    CHECK(shmem_pe_accessible(next) && !shmem_pe_accessible(-1) && !shmem_pe_accessible(pes));
}

JOB(unknown_hints_give_host_memory, 2)
{
    int *block = shmem_malloc_with_hints(sizeof *block, ~0L);
    *block = me;
    shmem_barrier_all();
    CHECK(shmem_int_g(block, next) == next);
}
