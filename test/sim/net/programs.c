/* Random programs on all PEs at once, checked against a serial model.
 *
 *   a segment:  | signals and counters | block 0 | block 1 | ...
 *
 * On every PE, block b is PE b % PES's alone: for its operations, or on itself for their local buffers. So
 * the model can apply each operation when it is submitted. A second argument gives the number of seeds. */
#include "test/sim/net/fixture.h"

#include <stdlib.h>

enum { HEAD_BYTES = 4096, BLOCK_BYTES = 672 << 10, BLOCKS = 2 * PES, MOST_STEPS = 4096, COUNTERS = 2 };

typedef struct head {
    uint64_t signals[PES];       /* the number of the PE's latest signalling step */
    uint64_t counters[COUNTERS]; /* which all PEs add 1 to; the second has 4 bytes */
} head;

typedef struct step {
    fs_op op;
    int origin;
    bool writes, counts, signals, is_done;
    unsigned *users; /* of the block that holds its local buffer; NULL if that is from malloc */
    char *expected;  /* by a get */
    uint64_t old;    /* expected by an atomic */
} step;

typedef struct program {
    step steps[MOST_STEPS]; /* from 1 */
    unsigned count, unfinished;
    unsigned checked[PES]; /* for each target, the steps that are known to have taken effect */
    fs_op last;
    struct {
        size_t used;
        unsigned users;
    } blocks[FS_SEGMENTS][BLOCKS];
} program;

typedef struct recipe {
    unsigned steps, window; /* of each PE: in all, and unfinished at once */
    unsigned large;         /* the percentage of transfers */
    bool floods;            /* only puts and gets, and no pauses */
    bool relinks;
} recipe;

static program programs[PES];
static char model[PES][FS_SEGMENTS][SEGMENT_BYTES], noise[2 * BLOCK_BYTES];
static struct {
    unsigned adds;
    bool fetched[PES * MOST_STEPS];
} counters[PES][FS_SEGMENTS][COUNTERS];
static uint64_t seeds;
static world_state totals;

static head *head_of(int pe, fs_segment segment)
{
    return (head *)memory[pe][segment];
}

_Noreturn static void blame(const step *s, const char *what)
{
    FAIL("PE %d, step %td (kind %d, %zu bytes at %llu in segment %d of PE %d, on_gpu %d): %s.", s->origin,
         s - programs[s->origin].steps, s->op.kind, s->op.bytes, (unsigned long long)s->op.offset,
         s->op.segment, s->op.pe, s->op.on_gpu, what);
}

static bool is_overwritten(const step *s, uint64_t offset)
{
    const program *p = &programs[s->origin];
    for (const step *later = s + 1; later <= p->steps + p->count; later++)
        if (later->writes && later->op.pe == s->op.pe && later->op.segment == s->op.segment &&
            offset - later->op.offset < later->op.bytes)
            return true;
    return false;
}

/* Samples the writes of the steps before `end`, as the target's program would see them. */
static void expect_landed(program *p, int target, uint64_t end, const char *otherwise)
{
    enum { SAMPLES = 5 };
    for (; p->checked[target] < end; p->checked[target]++) {
        const step *s = &p->steps[p->checked[target]];
        for (size_t i = 0; i < SAMPLES && s->writes && s->op.pe == target; i++) {
            const uint64_t at = s->op.offset + (s->op.bytes - 1) * i / (SAMPLES - 1);
            if (memory[target][s->op.segment][at] != model[target][s->op.segment][at] &&
                !is_overwritten(s, at))
                blame(s, otherwise);
        }
    }
}

static void watch_signals(void)
{
    for (int target = 0; target < PES; target++)
        for (fs_segment segment = 0; segment < FS_SEGMENTS; segment++)
            for (int pe = 0; pe < PES; pe++)
                expect_landed(&programs[pe], target, head_of(target, segment)->signals[pe],
                              "a later signal has overtaken it");
}

static void check_quiet(program *p, const step *quiet)
{
    for (int target = 0; target < PES; target++)
        expect_landed(p, target, (uint64_t)(quiet - p->steps), "it has not landed after a quiet");
    for (const step *s = p->steps + 1; s < quiet; s++) {
        if (s->signals && head_of(s->op.pe, s->op.segment)->signals[s->origin] < (uint64_t)(s - p->steps))
            blame(s, "this signal has not landed after a quiet");
        if (!s->is_done && s->op.pe != s->origin && (s->op.kind == FS_OP_GET || s->op.atomic.fetch))
            blame(s, "it has no answer after a quiet");
    }
}

static void check_count(const step *s)
{
    bool *fetched = counters[s->op.pe][s->op.segment][s->op.bytes == 4].fetched;
    if (s->op.value >= (uint64_t)PES * MOST_STEPS || fetched[s->op.value])
        blame(s, "another add has fetched the same value");
    fetched[s->op.value] = true;
}

static void done(fs_op *op)
{
    step *s = (step *)op;
    program *p = &programs[s->origin];
    CHECK(!s->is_done);
    s->is_done = true, p->unfinished--;
    if (op->kind == FS_OP_QUIET)
        check_quiet(p, s);
    else if (op->atomic.fetch && s->counts)
        check_count(s);
    else if (op->atomic.fetch ? op->value != s->old
                              : s->expected && memcmp(op->local, s->expected, op->bytes) != 0)
        blame(s, "it has fetched what the model did not hold");
    if (op->atomic.fetch)
        expect_landed(p, op->pe, (uint64_t)(s + 1 - p->steps),
                      "it has not landed, though an atomic has been answered");
    free(s->expected);
    if (op->kind != FS_OP_PUT && op->kind != FS_OP_GET)
        return;
    memset(op->local, 0xee, op->bytes);
    if (s->users)
        --*s->users;
    else
        free(op->local);
}

static size_t block_start(size_t block)
{
    return HEAD_BYTES + block * BLOCK_BYTES;
}

/* What the segment has of the block so far. */
static size_t block_bytes(fs_segment segment, size_t block)
{
    return fixture.sizes[segment] > block_start(block)
               ? fs_min(fixture.sizes[segment] - block_start(block), BLOCK_BYTES)
               : 0;
}

static size_t choose_block(int pe, fs_segment segment)
{
    const size_t late = (size_t)pe + PES;
    return block_bytes(segment, late) > 0 && world_draw(2) ? late : (size_t)pe;
}

static void choose_local(step *s)
{
    const fs_segment segment = (fs_segment)(world_draw(6) % 4);
    if (segment < FS_SEGMENTS) {
        const size_t block = choose_block(s->origin, segment), room = block_bytes(segment, block);
        size_t *used = &programs[s->origin].blocks[segment][block].used;
        unsigned *users = &programs[s->origin].blocks[segment][block].users;
        if (*users == 0 && s->op.bytes < room)
            *used = world_draw(room - s->op.bytes);
        if (*used + s->op.bytes <= room) {
            s->op.local = memory[s->origin][segment] + block_start(block) + *used;
            s->op.on_gpu = segment == FS_GPU_HEAP, s->users = users;
            *used += s->op.bytes, ++*users;
            return;
        }
    }
    s->op.local = zeroed(s->op.bytes);
}

static size_t choose_bytes(const recipe *r)
{
    static const size_t edges[] = {8 << 10, 16 << 10, FS_MESSAGE_BYTES};
    if (world_draw(100) >= r->large)
        return world_draw(2) ? (size_t)1 << world_draw(4) : 1 + world_draw(world_draw(4) ? 130 : 5000);
    return world_draw(3) ? edges[world_draw(3)] + 8 - world_draw(80)
                         : 1 + world_draw(BLOCK_BYTES >> world_draw(4));
}

/* Mostly on top of the last one, so that a wrong order shows. */
static void choose_place(step *s, size_t bytes, size_t alignment)
{
    fs_op *op = &s->op, *last = &programs[s->origin].last;
    if (last->bytes > 0 && world_draw(4)) {
        op->pe = last->pe, op->segment = last->segment;
        op->offset = last->offset + (world_draw(2) ? 0 : world_draw(last->bytes));
    } else {
        const size_t block = choose_block(s->origin, op->segment);
        op->offset = block_start(block) + world_draw(block_bytes(op->segment, block) >> world_draw(8));
    }
    op->offset -= op->offset % alignment;
    const size_t block = (op->offset - HEAD_BYTES) / BLOCK_BYTES;
    op->bytes = fs_min(bytes, block_start(block) + block_bytes(op->segment, block) - op->offset);
    *last = *op;
}

static void make_transfer(step *s, const recipe *r)
{
    const size_t bytes = choose_bytes(r);
    choose_place(s, bytes, world_draw(2) ? 8 : 1);
    choose_local(s);
    char *modelled = model[s->op.pe][s->op.segment] + s->op.offset;
    s->writes = world_draw(3);
    s->op.kind = s->writes ? FS_OP_PUT : FS_OP_GET;
    if (s->writes)
        memcpy(modelled, memcpy(s->op.local, noise + world_draw(BLOCK_BYTES), s->op.bytes), s->op.bytes);
    else
        s->expected = memcpy(zeroed(s->op.bytes), modelled, s->op.bytes);
}

static void make_atomic(step *s)
{
    const unsigned bytes = world_draw(2) ? 4 : 8;
    const fs_atomic_op op = (fs_atomic_op)world_draw(FS_ATOMIC_XOR + 1);
    choose_place(s, bytes, bytes);
    char *modelled = model[s->op.pe][s->op.segment] + s->op.offset;
    const uint64_t old = fs_to_bits(modelled, bytes), operand = next_random(&world.rng),
                   expected = old ^ world_draw(2);
    const uint64_t results[] = {old,           operand,       old == expected ? operand : old,
                                old + operand, old & operand, old | operand,
                                old ^ operand};
    fs_from_bits(modelled, results[op], bytes);
    s->op.atomic = (fs_atomic_request){op, bytes, op == FS_ATOMIC_FETCH || world_draw(2), operand, expected};
    s->old = old, s->writes = true;
}

static void make_count(step *s)
{
    const size_t which = world_draw(COUNTERS);
    s->op.pe = (int)world_draw(PES), s->op.offset = offsetof(head, counters) + which * 8, s->counts = true;
    s->op.atomic = (fs_atomic_request){FS_ATOMIC_ADD, which ? 4 : 8, world_draw(2), 1, 0};
    counters[s->op.pe][s->op.segment][which].adds++;
}

static void make_signal(step *s, uint64_t number)
{
    const fs_op *last = &programs[s->origin].last;
    s->op.pe = last->bytes ? last->pe : s->op.pe, s->op.offset = (uint64_t)s->origin * 8, s->signals = true;
    if (world_draw(2)) {
        s->op.pe = world_draw(3) ? s->op.pe : s->origin;
        s->op.atomic = (fs_atomic_request){FS_ATOMIC_SWAP, 8, false, number, 0};
    } else {
        s->op.kind = FS_OP_PUT, s->op.bytes = 8;
        choose_local(s);
        memcpy(s->op.local, &number, 8);
    }
}

static void take_step(int pe, const recipe *r, bool is_last)
{
    program *p = &programs[pe];
    step *s = &p->steps[++p->count];
    const size_t choice = r->floods ? 0 : world_draw(100);
    *s = (step){{FS_OP_ATOMIC, (fs_segment)fs_min(world_draw(4), FS_GPU_HEAP),
                 (pe + 1 + (int)world_draw(PES - 1)) % PES, .done = done},
                .origin = pe};
    if (is_last || choice >= 94)
        s->op.kind = FS_OP_QUIET;
    else if (choice < 56)
        make_transfer(s, r);
    else if (choice < 68)
        make_atomic(s);
    else if (choice < 80)
        make_count(s);
    else
        make_signal(s, p->count);
    p->unfinished++;
    fixture_submit(pe, &s->op);
    if (world_draw(4) == 0)
        fs_net_push(fixture.nets[pe]);
}

static void check_end(void)
{
    for (int pe = 0; pe < PES; pe++)
        for (fs_segment segment = 0; segment < FS_SEGMENTS; segment++) {
            for (size_t i = 0; i < COUNTERS; i++)
                CHECK(head_of(pe, segment)->counters[i] == counters[pe][segment][i].adds);
            for (size_t block = 0, at; at = block_start(block), block < BLOCKS; block++)
                if (block % PES != (size_t)pe && memcmp(memory[pe][segment] + at, model[pe][segment] + at,
                                                        block_bytes(segment, block)) != 0)
                    FAIL("Block %zu of segment %d of PE %d differs from the model.", block, segment, pe);
        }
}

static void run_program(uint64_t seed, const recipe *r)
{
    fixture_open(shape_of(seed));
    fixture.watch = watch_signals;
    memset(programs, 0, sizeof programs), memset(counters, 0, sizeof counters);
    for (int i = 0; i < PES * FS_SEGMENTS; i++)
        *head_of(i % PES, (fs_segment)(i / PES)) = (head){0};
    const size_t relink_at[PES] = {1 + world_draw(8), 1 + world_draw(r->steps), 1 + world_draw(r->steps)};
    for (bool over = false; !over;) {
        bool can_step = false;
        over = true;
        for (int pe = 0; pe < PES; pe++) {
            const program *p = &programs[pe];
            while (p->count < r->steps && p->unfinished < r->window && (r->floods || world_draw(3) == 0)) {
                take_step(pe, r, p->count + 1 == r->steps);
                if (r->relinks && p->count == relink_at[pe])
                    fixture_rebind(pe);
                if (world_draw(r->steps) < 4)
                    fixture_grow(world_draw(2) ? FS_HOST_HEAP : FS_GPU_HEAP);
            }
            can_step |= p->count < r->steps && p->unfinished < r->window;
            over &= p->count == r->steps && p->unfinished == 0;
        }
        if (can_step)
            fixture_step();
        else if (!over)
            fixture_wait();
    }
    check_end();
    totals.links += world.links, totals.writes += world.writes, totals.reads += world.reads;
    totals.starved += world.starved, totals.gpu_flushes += world.gpu_flushes;
    fixture_close();
}

static void run_programs(uint64_t first_seed, recipe r)
{
    for (uint64_t seed = first_seed; seed < first_seed + seeds; seed++)
        run_program(seed, &r);
    CHECK(totals.writes && totals.reads && totals.starved && totals.gpu_flushes);
}

/* labels: not_tsan */
TEST(operations_take_effect_in_order)
{
    run_programs(0, (recipe){.steps = 400, .window = 24, .large = 20});
}

/* With few under way, the PEs often sleep, and puts go by RDMA. */
/* labels: not_tsan */
TEST(a_resting_pe_has_no_work)
{
    run_programs(1000000, (recipe){.steps = 200, .window = 2, .large = 15});
}

/* labels: not_tsan */
TEST(order_outlasts_relinking)
{
    run_programs(2000000, (recipe){.steps = 100, .window = 8, .large = 20, .relinks = true});
    CHECK(totals.links > seeds * PES * (PES - 1) * 3 / 2);
}

/* labels: not_tsan */
TEST(floods_never_deadlock)
{
    run_programs(3000000, (recipe){.steps = 200, .window = 200, .large = 50, .floods = true});
}

TEST(a_quiet_covers_a_pes_atomics_on_its_own_gpu)
{
    fs_op swap = {FS_OP_ATOMIC, FS_GPU_HEAP, 0, .atomic = {FS_ATOMIC_SWAP, 8, false, 0, 0}};
    fixture_open(shape_of(0));
    while (swap.atomic.operand++ < 10) {
        fixture_submit(0, &swap);
        fixture_run(0, (fs_op){.kind = FS_OP_QUIET});
        CHECK_EQ(head_of(0, FS_GPU_HEAP)->signals[0], swap.atomic.operand);
    }
    fixture_close();
}

enum { LARGE_BYTES = 256 << 10 };

static void watch_large_puts(void)
{
    const char *first = memory[1][FS_GPU_HEAP] + HEAD_BYTES, *second = memory[1][FS_HOST_HEAP] + HEAD_BYTES;
    CHECK(second[0] == 0 || first[LARGE_BYTES - 1] == 1);
}

TEST(a_large_put_follows_one_that_the_gpu_has_yet_to_show)
{
    for (uint64_t seed = 0; seed < SHAPES; seed++) {
        char *ones = memset(memory[0][FS_HOST_HEAP] + HEAD_BYTES, 1, LARGE_BYTES);
        fs_op first = {FS_OP_PUT, FS_GPU_HEAP, 1, .offset = HEAD_BYTES, .local = ones, .bytes = LARGE_BYTES};
        fs_op second = first;
        second.segment = FS_HOST_HEAP;
        memset(memory[1][FS_GPU_HEAP] + HEAD_BYTES, 0, LARGE_BYTES);
        memset(memory[1][FS_HOST_HEAP] + HEAD_BYTES, 0, LARGE_BYTES);
        fixture_open(shape_of(seed));
        fixture.watch = watch_large_puts;
        fixture_submit(0, &first);
        fixture_submit(0, &second);
        fixture_run(0, (fs_op){.kind = FS_OP_QUIET});
        CHECK_EQ(memory[1][FS_HOST_HEAP][HEAD_BYTES], 1);
        fixture_close();
    }
}

int main(int argc, char **argv)
{
    uint64_t rng = 1;
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (char)next_random(&rng);
    seeds = argc > 2 ? strtoull(argv[2], NULL, 10) : SHAPES;
    return run_tests((test_options){.pattern = argc > 1 ? argv[1] : NULL});
}
