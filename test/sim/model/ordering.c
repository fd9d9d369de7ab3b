/* What signals, fences, quiet and barriers order, and proof that these tests notice when they do not. */
#include "device/barrier.h"
#include "device/rma.h"

#include "test/sim/model/suite.h"

static const fs_caller by_thread = {"test", FS_THREAD}, by_block = {"test", FS_BLOCK};

enum { READY, DONE, WORDS = 8192, CHUNKS = 64, CHUNK_WORDS = 37 };

static uint64_t await(int flag, uint64_t least)
{
    return fs_wait_until(by_thread, model_flags() + flag, FS_TYPE(FS_UNSIGNED, 8), FS_CMP_GE, least);
}

static void fence_and_tell(int flag, uint64_t value, int pe)
{
    fs_fence(by_block);
    if (model_self()->rank == 0)
        fs_signal(by_thread, model_flags() + flag, value, FS_SIGNAL_SET, pe);
}

/* Both halves of every word change with the round. */
static uint64_t word(uint64_t round, size_t i)
{
    return round * 0x100000001 + i;
}

/* The last thread does a group's own work, since the algorithms favour the first. */
static bool is_last(void)
{
    return model_self()->rank + 1 == model_self()->size;
}

static void fill(uint64_t *words, size_t count, uint64_t round)
{
    if (is_last())
        for (size_t i = 0; i < count; i++)
            words[i] = word(round, i);
}

static void expect_fresh(const uint64_t *words, size_t count, uint64_t round)
{
    uint64_t wrong = 0;
    for (size_t i = 0; i < count; i++)
        wrong |= words[i] ^ word(round, i);
    model_expect(wrong == 0, "stale data in round %ju", (uintmax_t)round);
}

static void put_with_signal(void *argument)
{
    const unsigned rounds = *(unsigned *)argument;
    uint64_t *buffer = (uint64_t *)model_data();
    for (unsigned round = 1; round <= rounds; round++) {
        if (fs_here()->pe == 0) {
            fill(buffer, WORDS, round);
            await(READY, round);
            fs_put_signal(by_block, buffer, buffer, WORDS * sizeof *buffer, model_flags() + DONE, round,
                          FS_SIGNAL_SET, 1, true);
        } else {
            if (round > 1)
                expect_fresh(buffer, WORDS, round - 1);
            fence_and_tell(READY, round, 0);
            await(DONE, round);
            expect_fresh(buffer, WORDS, round);
        }
    }
}

static void counted_chunks(void *argument)
{
    const unsigned rounds = *(unsigned *)argument;
    uint64_t *buffer = (uint64_t *)model_data();
    for (uint64_t round = 0; round < rounds; round++) {
        const uint64_t before = round * CHUNKS;
        if (fs_here()->pe == 0) {
            await(READY, round);
            fill(buffer, (size_t)CHUNKS * CHUNK_WORDS, round + 1);
            for (size_t k = 0; k < CHUNKS; k++)
                fs_put_signal(by_block, buffer + k * CHUNK_WORDS, buffer + k * CHUNK_WORDS,
                              CHUNK_WORDS * sizeof *buffer, model_flags() + DONE, 1, FS_SIGNAL_ADD, 1, false);
        } else {
            for (uint64_t k = 0; k < CHUNKS;) {
                k = await(DONE, before + k + 1) - before;
                expect_fresh(buffer, k * CHUNK_WORDS, round + 1);
            }
            fence_and_tell(READY, round + 1, 0);
        }
    }
}

static void zeros_then_values(void *argument)
{
    enum { COUNT = 101 };
    static const uint64_t zeros[COUNT];
    const unsigned rounds = *(unsigned *)argument;
    uint64_t *buffer = (uint64_t *)model_data();
    for (unsigned round = 1; round <= rounds; round++) {
        if (fs_here()->pe == 0) {
            fill(buffer, COUNT, round);
            fs_put(by_block, buffer, zeros, sizeof zeros, 1, false);
            fs_fence(by_block);
            fs_put(by_block, buffer, buffer, sizeof zeros, 1, false);
            model_stream_sync(); /* lands both, so that only their order is on trial */
            fence_and_tell(DONE, round, 1);
            await(READY, round);
        } else {
            await(DONE, round);
            expect_fresh(buffer, COUNT, round);
            fence_and_tell(READY, round, 0);
        }
    }
}

static void barriers(void *argument)
{
    const unsigned rounds = *(unsigned *)argument;
    const int me = fs_here()->pe, pes = fs_here()->n_pes;
    for (unsigned round = 1; round <= rounds; round++) {
        uint64_t *entered = (uint64_t *)model_data() + (size_t)(round % 2) * MODEL_PES;
        for (int pe = 0; pe < pes && is_last(); pe++)
            fs_p(by_thread, entered + me, word(round, (size_t)me), 8, pe);
        fs_barrier(by_block, FS_TEAM_WORLD, true);
        expect_fresh(entered, (size_t)pes, round);
    }
}

/* Each of two PEs puts to the other, and looks for the other's put. They cannot both miss. */
static void put_quiet_get(void *argument)
{
    const unsigned rounds = *(unsigned *)argument;
    const int me = fs_here()->pe, peer = 1 - me;
    uint64_t *mark = model_flags(), *saw = (uint64_t *)model_data();
    for (unsigned round = 1; round <= rounds; round++) {
        if (is_last())
            fs_p(by_thread, mark, round, 8, peer);
        fs_quiet(by_block);
        if (is_last())
            saw[round] = fs_g(by_thread, mark, 8, me) == round;
        model_expect(fs_g(by_thread, mark, 8, peer) == round, "stale data after quiet in round %u", round);
        fs_barrier(by_block, FS_TEAM_WORLD, false);
        model_expect(saw[round] || fs_g(by_thread, saw + round, 8, peer), "stale data on both PEs");
    }
}

static void passes(model_shape shape, model_body *body, unsigned rounds)
{
    rounds = suite_rounds(rounds);
    suite_check_clean(suite_run(shape, body, &rounds));
}

static void finds_stale_data(model_shape shape, model_body *body)
{
    unsigned rounds = 10000;
    if (MODEL_TSAN)
        skip("TSan would report the race");
    const model_outcome outcome = suite_run(shape, body, &rounds);
    CHECK_CONTAINS(outcome.broken, "stale data");
}

TEST(a_signal_follows_its_put)
{
    passes((model_shape){.pes = 2, .prompt = true}, put_with_signal, MODEL_SLOWDOWN > 1 ? 5000 : 100000);
    passes((model_shape){.pes = 2}, put_with_signal, 500);
    passes((model_shape){.pes = 2, .threads = {5, 3}}, put_with_signal, 500);
}

TEST(a_signal_counts_only_chunks_that_are_there)
{
    passes((model_shape){.pes = 2}, counted_chunks, 500);
    passes((model_shape){.pes = 2, .threads = {3, 2}}, counted_chunks, 50);
}

TEST(a_put_after_a_fence_wins)
{
    passes((model_shape){.pes = 2}, zeros_then_values, 2000);
    passes((model_shape){.pes = 2, .threads = {5, 1}}, zeros_then_values, 500);
}

TEST(nobody_leaves_a_barrier_early)
{
    passes((model_shape){.pes = 3}, barriers, 10000);
    passes((model_shape){.pes = 5}, barriers, 10000);
    passes((model_shape){.pes = 8}, barriers, 10000);
    passes((model_shape){.pes = 5, .threads = {3, 8, 1, 5, 2}}, barriers, 1000);
}

TEST(a_get_after_quiet_sees_the_put)
{
    passes((model_shape){.pes = 2}, put_quiet_get, 5000);
    passes((model_shape){.pes = 2, .threads = {3}}, put_quiet_get, 1000);
}

TEST(a_missing_fence_shows_as_stale_data)
{
    model_body *const bodies[] = {put_with_signal, counted_chunks, zeros_then_values, barriers,
                                  put_quiet_get};
    for (size_t i = 0; i < COUNT(bodies); i++)
        finds_stale_data((model_shape){.pes = 2, .fences = MODEL_NO_FENCES}, bodies[i]);
}

TEST(a_quiet_that_only_orders_shows_as_stale_data)
{
    finds_stale_data((model_shape){.pes = 2, .fences = MODEL_QUIET_ONLY_ORDERS}, put_quiet_get);
}

/* CTest looks for TSan's report. */
TEST(a_missing_fence_shows_as_a_race)
{
    unsigned rounds = 10;
    if (!MODEL_TSAN)
        skip("this needs TSan");
    suite_run((model_shape){.pes = 2, .fences = MODEL_NO_FENCES}, put_with_signal, &rounds);
}
