/* The allocator against a model: a sorted list of the live blocks, from which the gaps follow. */
#include "host/memory/allocator.h"
#include "test/common/runner.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_BLOCKS = 200, SEEDS = 12, STEPS = 2500 };

typedef struct block {
    uint64_t start, end;
} block;

/* `twin` gets the same calls as `heap`, but none of the bad ones, so it shows both that the offsets depend on
 * the calls alone and that a bad call changes nothing. */
typedef struct model {
    fs_allocator heap, twin;
    uint64_t capacity, grain, random;
    block live[MOST_BLOCKS];
    size_t count, refusals;
} model;

static uint64_t below(model *m, uint64_t limit)
{
    return draw(&m->random, limit);
}

/* Gap i lies before block i. */
static block gap(const model *m, size_t i)
{
    return (block){i ? m->live[i - 1].end : 0, i < m->count ? m->live[i].start : m->capacity};
}

static bool fits(const model *m, uint64_t size, uint64_t alignment)
{
    for (size_t i = 0; i <= m->count; i++) {
        const block g = gap(m, i);
        const uint64_t skip = (alignment - g.start % alignment) % alignment;
        if (skip <= g.end - g.start && size <= g.end - g.start - skip)
            return true;
    }
    return false;
}

static void take(model *m, uint64_t size, uint64_t alignment)
{
    uint64_t offset = 0, twin_offset = 0;
    const fs_allocation outcome = fs_allocator_take(&m->heap, size, alignment, &offset);
    CHECK(outcome == (fits(m, size, alignment) ? FS_ALLOCATED : FS_HEAP_FULL));
    if (outcome != FS_ALLOCATED) {
        m->refusals++;
        return;
    }
    CHECK(fs_allocator_take(&m->twin, size, alignment, &twin_offset) == FS_ALLOCATED);
    CHECK(offset == twin_offset);
    CHECK(offset % alignment == 0 && offset % m->grain == 0);
    size_t i = 0;
    while (i < m->count && m->live[i].start < offset)
        i++;
    const block room = gap(m, i);
    CHECK(room.start <= offset && offset < room.end && size <= room.end - offset);
    memmove(m->live + i + 1, m->live + i, (m->count++ - i) * sizeof *m->live);
    m->live[i] = (block){offset, offset + ((size - 1) / m->grain + 1) * m->grain};
}

static void give(model *m, size_t i)
{
    const uint64_t offset = m->live[i].start;
    CHECK(fs_allocator_give(&m->heap, offset) && fs_allocator_give(&m->twin, offset));
    CHECK(!fs_allocator_give(&m->heap, offset));
    memmove(m->live + i, m->live + i + 1, (--m->count - i) * sizeof *m->live);
}

/* Asks who holds any offset, and frees it unless that would be right. */
static void probe(model *m, uint64_t offset)
{
    uint64_t start = 0;
    size_t i = 0;
    while (i < m->count && m->live[i].end <= offset)
        i++;
    const bool held = i < m->count && m->live[i].start <= offset;
    CHECK(fs_allocator_holder(&m->heap, offset, &start) == held);
    CHECK(!held || start == m->live[i].start);
    if (!held || start != offset)
        CHECK(!fs_allocator_give(&m->heap, offset));
}

static void step(model *m)
{
    const uint64_t bits = 64 - (uint64_t)__builtin_clzll(m->capacity), choice = below(m, 10);
    const uint64_t alignment = below(m, 3) ? 1 : (uint64_t)1 << below(m, bits);
    const block some_gap = gap(m, below(m, m->count + 1));
    if (m->count == MOST_BLOCKS || (choice < 3 && m->count > 0)) {
        give(m, below(m, m->count));
    } else if (choice < 7) {
        take(m, 1 + below(m, (uint64_t)1 << below(m, bits)), alignment);
    } else if (choice == 7 && some_gap.end > some_gap.start) { /* just fits, or just does not */
        take(m, some_gap.end - some_gap.start - 1 + below(m, 3), alignment);
    } else {
        probe(m, some_gap.start - below(m, 2));
        probe(m, some_gap.end + below(m, 2) * m->grain);
        probe(m, below(m, m->capacity));
    }
}

static void follow(uint64_t capacity, uint64_t grain)
{
    size_t refusals = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        model m = {.capacity = capacity - capacity % grain, .grain = grain, .random = seed};
        doing("capacity %" PRIu64 ", seed %" PRIu64, m.capacity, seed);
        CHECK(fs_allocator_open(&m.heap, capacity, grain));
        CHECK(fs_allocator_open(&m.twin, capacity, grain));
        for (int i = 0; i < STEPS; i++)
            step(&m);
        refusals += m.refusals;
        while (m.count > 0)
            give(&m, below(&m, m.count));
        take(&m, m.capacity, 1); /* everything has merged back */
        CHECK(m.count == 1);
        fs_allocator_close(&m.heap);
        fs_allocator_close(&m.twin);
    }
    CHECK(refusals > 0);
}

TEST(a_crowded_heap_follows_the_model)
{
    follow(5000, 64);
}

TEST(a_gpu_sized_heap_follows_the_model)
{
    follow((uint64_t)80 << 30, 512);
}

TEST(a_heap_of_64_bits_follows_the_model)
{
    follow(UINT64_MAX - 4096, 64);
}

TEST(sizes_that_would_wrap_are_refused)
{
    fs_allocator heap;
    uint64_t offset = 0;
    CHECK(fs_allocator_open(&heap, 1 << 20, 512));
    for (uint64_t less = 0; less <= 1024; less++)
        CHECK_EQ(fs_allocator_take(&heap, UINT64_MAX - less, 1, &offset), FS_HEAP_FULL);
    CHECK_EQ(fs_allocator_take(&heap, 1, 1, &offset), FS_ALLOCATED);
    CHECK_EQ(fs_allocator_take(&heap, 1, (uint64_t)1 << 63, &offset), FS_HEAP_FULL);
    fs_allocator_close(&heap);
}

TEST(a_heap_below_one_grain_is_full)
{
    fs_allocator heap;
    uint64_t offset = 0;
    CHECK(fs_allocator_open(&heap, 511, 512));
    CHECK_EQ(fs_allocator_take(&heap, 1, 1, &offset), FS_HEAP_FULL);
    CHECK(!fs_allocator_give(&heap, 0));
    fs_allocator_close(&heap);
}

TEST(a_hole_is_used_before_the_heap_grows)
{
    fs_allocator heap;
    uint64_t hole = 0, offset = 0;
    CHECK(fs_allocator_open(&heap, (1 << 20) + 256, 64));
    CHECK_EQ(fs_allocator_take(&heap, 1 << 20, 1, &hole), FS_ALLOCATED);
    CHECK_EQ(fs_allocator_take(&heap, 64, 1, &offset), FS_ALLOCATED);
    CHECK(fs_allocator_give(&heap, hole));
    CHECK_EQ(fs_allocator_take(&heap, 128, 1, &offset), FS_ALLOCATED); /* the end is a closer fit */
    CHECK_EQ(offset, hole);
    fs_allocator_close(&heap);
}

TEST(a_given_range_leaves_the_room_around_it)
{
    fs_allocator heap;
    uint64_t offset = 0;
    CHECK(fs_allocator_open(&heap, 4096, 64));
    CHECK_EQ(fs_allocator_take_at(&heap, 1024, 4096), FS_HEAP_FULL);
    CHECK_EQ(fs_allocator_take_at(&heap, 1024, 1024), FS_ALLOCATED);
    CHECK_EQ(fs_allocator_take(&heap, 2048, 1, &offset), FS_ALLOCATED);
    CHECK_EQ(offset, 2048);
    CHECK_EQ(fs_allocator_take_at(&heap, 4096, 64), FS_HEAP_FULL);
    CHECK_EQ(fs_allocator_take(&heap, 1024, 1, &offset), FS_ALLOCATED);
    CHECK_EQ(offset, 0);
    fs_allocator_close(&heap);
}

/* The compiler puts a call to this in each basic block of the allocator; see CMakeLists.txt. */
static uint64_t work;
void count_work(void) __asm__("__sanitizer_cov_trace_pc");
void count_work(void)
{
    work++;
}

static uint64_t must_take(fs_allocator *heap, uint64_t size, uint64_t alignment)
{
    uint64_t offset = 0;
    CHECK_EQ(fs_allocator_take(heap, size, alignment, &offset), FS_ALLOCATED);
    return offset;
}

/* Each call leaves a hole that is large enough for the next, but not aligned. */
static void take_aligned(fs_allocator *heap, uint64_t calls)
{
    for (uint64_t i = 0; i < calls; i++)
        CHECK_EQ(must_take(heap, 64, 128), 128 * i);
}

static void take_with_several_alignments(fs_allocator *heap, uint64_t calls)
{
    for (uint64_t i = 0; i < calls; i++)
        must_take(heap, 64 + i % 3 * 64, (uint64_t)256 << i % 5);
}

static void take_more_than_the_holes_hold(fs_allocator *heap, uint64_t calls)
{
    for (uint64_t i = 0; i < calls; i++)
        must_take(heap, 128, 1);
    for (uint64_t i = 0; i < calls; i += 2)
        CHECK(fs_allocator_give(heap, 128 * i));
    for (uint64_t i = 0; i < calls; i++)
        CHECK_EQ(must_take(heap, 192, 1), 128 * calls + 192 * i);
}

static void take_given_ranges(fs_allocator *heap, uint64_t calls)
{
    for (uint64_t i = 0; i < calls; i++)
        CHECK_EQ(fs_allocator_take_at(heap, 128 * i, 64), FS_ALLOCATED);
}

static uint64_t work_of(void (*pattern)(fs_allocator *, uint64_t), uint64_t calls)
{
    fs_allocator heap;
    CHECK(fs_allocator_open(&heap, (uint64_t)1 << 40, 64));
    work = 0;
    pattern(&heap, calls);
    const uint64_t done = work;
    fs_allocator_close(&heap);
    return done;
}

/* A search of all holes would make it 100 times, and the trees' depth makes it under 2. */
TEST(a_call_costs_about_the_same_among_100_times_the_blocks)
{
    void (*const patterns[])(fs_allocator *, uint64_t) = {take_aligned, take_with_several_alignments,
                                                          take_more_than_the_holes_hold, take_given_ranges};
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        const uint64_t among_few = work_of(patterns[i], 1000) / 1000;
        CHECK_RANGE(work_of(patterns[i], 100000) / 100000, 1, 2 * among_few);
    }
}
