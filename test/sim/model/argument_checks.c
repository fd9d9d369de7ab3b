/* Under FARSIDE_CHECK kernels refuse accesses that leave their block. */
#include "device/coll/select.h"
#include "test/sim/model/launch.h"
#include "test/sim/model/suite.h"

static const fs_caller by = {"test", FS_BLOCK};

static model_job *open_checked(model_shape shape)
{
    shape.checked = true, shape.seed = suite_seed();
    return model_open(shape);
}

static fs_fault fault_of(model_job *job, model_body *body, void *argument)
{
    const model_outcome outcome = model_run(job, body, argument);
    model_close(job);
    CHECK_TEXT(outcome.broken, "");
    return outcome.fault;
}

/* A block of 40 bytes, with a larger one on each side. */
enum { SMALL = MODEL_FLAG_BYTES + FS_GPU_GRAIN, ROOMY = SMALL + FS_GPU_GRAIN, WORDS = 5, ACCESSES = 16 };
static const fs_span three_blocks[] = {
    {0, MODEL_FLAG_BYTES}, {SMALL, WORDS * sizeof(uint64_t)}, {ROOMY, 4096}};

typedef struct attempt {
    int access;
    size_t words;
} attempt;

static void reach(void *argument)
{
    static const fs_collective_kind kinds[] = {FS_FCOLLECT, FS_ALLTOALL, FS_COLLECT, FS_ALLTOALLS, FS_REDUCE};
    const attempt *a = argument;
    uint64_t *small = (uint64_t *)(fs_here()->heap + SMALL), *roomy = (uint64_t *)(fs_here()->heap + ROOMY);
    uint64_t *last = small + a->words - 1;
    const size_t bytes = a->words * 8;
    const bool flip = a->access % 2;
    void *dest = flip ? small : roomy, *source = flip ? roomy : small;
    if (a->access < 2)
        fs_put(by, dest, source, bytes, 0, true);
    else if (a->access < 4)
        fs_get(by, dest, source, bytes, 0, true);
    else if (a->access < 6)
        fs_put_signal(by, dest, source, bytes, model_flags(), 1, FS_SIGNAL_SET, 0, true);
    else if (a->access < 8)
        fs_strided(by,
                   (fs_strided_request){dest, source, (ptrdiff_t)a->words - 1, (ptrdiff_t)a->words - 1, 2, 8},
                   true, 0);
    else if (a->access == 8)
        fs_p(by, last, 1, 8, 0);
    else if (a->access == 9)
        fs_atomic(by, last, (fs_atomic_request){FS_ATOMIC_ADD, 8, false, 1, 0}, 0);
    else if (a->access == 10)
        fs_run(by, FS_REDUCE_SCATTER, fs_collective_of(FS_REDUCE_SCATTER, 0, small, roomy, a->words, 8));
    else
        launch_collective(STEP_RUN, fs_collective_of(kinds[a->access - 11], 0, roomy, small, a->words, 8),
                          (launch_options){0});
}

TEST(an_access_is_held_to_its_block_on_either_side)
{
    for (int access = 0; access < ACCESSES; access++)
        for (size_t words = WORDS; words <= WORDS + 1; words++) {
            model_job *job = open_checked((model_shape){.pes = 1});
            model_list_blocks(model_state(job, 0), three_blocks, COUNT(three_blocks));
            const fs_fault fault = fault_of(job, reach, &(attempt){access, words});
            if (fault.kind != (words > WORDS ? FS_FAULT_ACCESS : FS_FAULT_NONE))
                FAIL("access %d of %zu words: fault %u", access, words, fault.kind);
        }
}

enum { MOST_BLOCKS = 40, KEPT = MOST_BLOCKS / 2 };

/* Block i begins at grain 2 * i, and holds i + 1 bytes. Returns a bit for each that it lists. */
static uint64_t list_some_blocks(void)
{
    const uint64_t chosen =
        next_random(&model_self()->random) >> draw(&model_self()->random, 64) | 1U << KEPT;
    fs_span blocks[MOST_BLOCKS];
    uint32_t count = 0;
    for (uint64_t i = 0; i < MOST_BLOCKS; i++)
        if (chosen >> i & 1)
            blocks[count++] = (fs_span){2 * i * FS_GPU_GRAIN, i + 1};
    model_list_blocks(fs_here(), blocks, count);
    return chosen;
}

/* Plays the host, which may publish any number of lists between two loads of a search. */
static void allocate_meanwhile(const char *at, unsigned bytes, void *unused __attribute__((unused)))
{
    (void)at, (void)bytes;
    for (unsigned n = (unsigned)draw(&model_self()->random, 8) ? 0
                                                               : 1 + (unsigned)draw(&model_self()->random, 3);
         n > 0; n--)
        list_some_blocks();
}

static void search(void *unused __attribute__((unused)))
{
    for (int round = 0; round < 500; round++) {
        const uint64_t chosen = list_some_blocks();
        for (uint64_t i = 0, end = 0; i < MOST_BLOCKS; i++) {
            end = chosen >> i & 1 ? 2 * i * FS_GPU_GRAIN + i + 1 : end;
            model_expect(fs_allocation_table_end(2 * i * FS_GPU_GRAIN + i) == end, "block %ju is wrong",
                         (uintmax_t)i);
        }
        model_self()->observer = allocate_meanwhile;
        model_expect(fs_allocation_table_end((uint64_t)2 * KEPT * FS_GPU_GRAIN) ==
                         2 * KEPT * FS_GPU_GRAIN + KEPT + 1,
                     "a block was lost while others came and went");
        model_self()->observer = NULL;
    }
    model_list_blocks(fs_here(), NULL, 0);
    model_expect(fs_allocation_table_end((uint64_t)2 * KEPT * FS_GPU_GRAIN) == 0, "a freed block was found");
}

TEST(a_block_is_found_while_the_host_allocates)
{
    suite_check_clean(suite_run((model_shape){.pes = 1, .checked = true}, search, NULL));
}
