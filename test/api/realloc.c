/* shmem_realloc keeps a block's contents, and keeps it symmetric. */
#include "check.h"

JOB(realloc_keeps_contents_and_symmetry, 1, 3)
{
    enum { BLOCKS = 5, MOST = 40000 };
    static char expected[MOST];
    char *blocks[BLOCKS] = {NULL};
    size_t sizes[BLOCKS] = {0};
    uint64_t state = 1, seeds[BLOCKS] = {0};
    for (uint64_t round = 1; round < 400; round++) {
        const size_t i = draw(&state, BLOCKS), size = draw(&state, 8) ? 1 + draw(&state, MOST) : 0;
        const size_t kept = size < sizes[i] ? size : sizes[i];
        blocks[i] = shmem_realloc(blocks[i], size);
        CHECK(!blocks[i] == !size);
        fill(expected, kept, mix(seeds[i], (uint64_t)previous));
        CHECK(!blocks[i] || memcmp(blocks[i], expected, kept) == 0);
        shmem_sync_all();
        sizes[i] = size, seeds[i] = round;
        fill(expected, size, mix(round, (uint64_t)me));
        shmem_putmem(blocks[i], expected, size, next); /* the next realloc has to complete this */
    }
}

JOB(realloc_grows_in_place_and_calloc_still_clears, 2)
{
    enum { LARGE = 8 << 20 };
    char *block = shmem_malloc(64);
    CHECK(shmem_realloc(block, LARGE) == block);
    shmem_char_p(block + LARGE - 1, 1, next);
    CHECK(shmem_realloc(block, 1) == block);
    shmem_free(block);
    char *cleared = shmem_calloc(LARGE, 1);
    CHECK(cleared == block && cleared[LARGE - 1] == 0);
}

/* labels: tsan */
JOB(a_failed_realloc_leaves_the_block, 2)
{
    int *block = shmem_malloc(sizeof *block);
    *block = me;
    CHECK(!shmem_realloc(block, SIZE_MAX) && !shmem_realloc(block, (size_t)1 << 60));
    CHECK(shmem_int_g(block, next) == next);
    shmem_free(block);
}

JOB(different_reallocs_are_named_with_their_pes, 2)
{
    void *block = shmem_malloc(8);
    expect_failure();
    expect_text("PE 1 resized the block at offset 0 of the host heap to 101 bytes");
    shmem_realloc(block, 100 + (size_t)me);
}
