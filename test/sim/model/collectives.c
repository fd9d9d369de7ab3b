/* Every collective equals the serial result, whatever the team, the algorithm and the timing. */
#include "device/coll/ll.h"
#include "test/sim/model/script.h"
#include "test/sim/model/suite.h"

enum { MOST_STEPS = 4000 };

typedef struct trial {
    model_job *job;
    int pes, sizes[MODEL_TEAMS];
    uint64_t random;
    script scripts[MODEL_STREAMS];
} trial;

static step_spec steps[MODEL_STREAMS][MOST_STEPS];

/* Odd handles get strided teams, which may run backwards; even ones get tables, in any order. */
static void make_team(trial *t, int handle)
{
    const size_t pes = (size_t)t->pes, most = pes - draw(&t->random, pes) / 2;
    int members[MODEL_PES] = {0}, size = 0, stride = 0;
    if (handle % 2) {
        stride = (int)(1 + draw(&t->random, 3)) * (draw(&t->random, 3) ? 1 : -1);
        const int skipped = (int)draw(&t->random, (pes + 1) / 2);
        for (int pe = stride > 0 ? skipped : t->pes - 1 - skipped; pe >= 0 && pe < t->pes; pe += stride)
            members[size++] = pe;
    } else {
        for (int pe = 0; pe < t->pes; pe++) {
            const unsigned other = (unsigned)draw(&t->random, (size_t)pe + 1);
            members[pe] = members[other];
            members[other] = pe;
        }
        size = (int)most;
    }
    model_team(t->job, handle, members, size, stride);
    t->sizes[handle] = size;
}

static trial begin(model_shape shape)
{
    shape.seed = suite_seed();
    trial t = {model_open(shape), shape.pes, {shape.pes}, suite_seed(), {{steps[0], 0, 0}, {steps[1], 0, 0}}};
    for (int handle = 1; handle < MODEL_TEAMS; handle++)
        make_team(&t, handle);
    return t;
}

/* A shape whose PEs call with groups of different sizes. */
static model_shape mixed(int pes)
{
    static const unsigned sizes[] = {1, 1, 2, 3, 5, 8};
    model_shape shape = {.pes = pes};
    uint64_t random = suite_seed();
    for (int pe = 0; pe < pes; pe++)
        shape.threads[pe] = sizes[draw(&random, COUNT(sizes))];
    return shape;
}

static step_spec *add(trial *t, unsigned stream, step_spec s)
{
    CHECK(t->scripts[stream].count < MOST_STEPS);
    step_spec *added = &steps[stream][t->scripts[stream].count++];
    s.size = t->sizes[s.team];
    *added = step_vary(s, &t->random);
    return added;
}

static fs_collective_kind any_kind(trial *t, step_entry entry)
{
    return (fs_collective_kind)draw(&t->random, entry == STEP_RUN ? FS_COLLECTIVE_KINDS : FS_COLLECT);
}

/* Of a count below 2 to the `bits`, with small ones as likely as large. */
static step_spec *add_any(trial *t, unsigned stream, step_entry entry, int team, unsigned bits)
{
    const size_t count = draw(&t->random, (size_t)2 << draw(&t->random, bits));
    return add(t, stream,
               (step_spec){.entry = entry, .kind = any_kind(t, entry), .team = team, .count = count});
}

static int any_team(trial *t)
{
    return (int)draw(&t->random, MODEL_TEAMS);
}

static void play(trial *t)
{
    suite_check_clean(script_play(t->job, t->scripts));
}

static void finish(trial *t)
{
    play(t);
    for (int pe = 0; pe < t->pes; pe++)
        for (int channel = 0; channel < FS_CHANNELS; channel++)
            CHECK_EQ(model_state(t->job, pe)->workspace->pool_lock[channel], 0);
    model_close(t->job);
}

TEST(every_collective_takes_tiny_counts)
{
    static const size_t counts[] = {0, 1, 2, 3, 17};
    static const model_shape shapes[] = {{.pes = 1}, {.pes = 3}, {.pes = 4}, {.pes = 3, .threads = {5}}};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        trial t = begin(shapes[i]);
        for (fs_collective_kind kind = 0; kind < FS_COLLECTIVE_KINDS; kind++)
            for (size_t n = 0; n < COUNT(counts); n++) {
                add(&t, 0, (step_spec){.kind = kind, .count = counts[n]})->forced = FS_LL;
                add(&t, 0, (step_spec){.kind = kind, .count = counts[n]})->forced = FS_TWO_SHOT;
                for (step_entry entry = STEP_LOCAL; entry <= STEP_STAGED && kind < FS_COLLECT; entry++)
                    add(&t, 0, (step_spec){.entry = entry, .kind = kind, .count = counts[n]});
            }
        finish(&t);
    }
}

static void random_steps(model_shape shape, unsigned count)
{
    trial t = begin(shape);
    for (unsigned n = suite_rounds(count); n > 0; n--)
        add_any(&t, 0, draw(&t.random, 5) ? STEP_RUN : STEP_LOCAL, any_team(&t), 11);
    finish(&t);
}

TEST(random_collectives_back_to_back_equal_the_serial_result)
{
    for (int pes = 1; pes <= MODEL_PES; pes++) {
        random_steps((model_shape){.pes = pes}, 800);
        random_steps((model_shape){.pes = pes, .threads = {pes % 2 ? 3 : 4}}, 200);
    }
}

TEST(members_may_call_with_different_groups)
{
    for (int pes = 2; pes <= MODEL_PES; pes++)
        random_steps(mixed(pes), 400);
}

TEST(the_check_lets_every_sound_collective_pass)
{
    for (int pes = 1; pes <= 5; pes += 2) {
        model_shape shape = mixed(pes);
        shape.checked = shape.compares = true, shape.blocks = 2;
        trial t = begin(shape);
        for (int pe = 0; pe < pes; pe++) { /* the LL epoch wraps on the way */
            fs_team *world = model_state(t.job, pe)->teams;
            world->head.ll_epoch = FS_LAST_LL_EPOCH - 5;
        }
        for (unsigned n = suite_rounds(400); n > 0; n--)
            add_any(&t, 0, draw(&t.random, 2) ? STEP_RUN : (step_entry)draw(&t.random, STEP_STAGED + 1),
                    any_team(&t), 9);
        finish(&t);
    }
}

TEST(packets_take_more_than_one_round)
{
    for (int pes = 1; pes <= MODEL_PES; pes += MODEL_TSAN ? 3 : 1) {
        trial t = begin(mixed(pes));
        const size_t lane = FS_LL_PAIRS / (size_t)pes * 2; /* in floats */
        for (unsigned n = 0; n < suite_rounds(4) * FS_COLLECT; n++) {
            const step_spec s = {.entry = n % 2 ? STEP_LOCAL : STEP_RUN,
                                 .kind = (fs_collective_kind)(n % FS_COLLECT),
                                 .type = FS_TYPE(FS_FLOAT, 4),
                                 .count = lane * (1 + draw(&t.random, 2)) + draw(&t.random, 4)};
            add(&t, 0, s)->forced = FS_LL;
        }
        finish(&t);
    }
}

TEST(the_algorithm_follows_the_size_unless_forced)
{
    static const struct {
        size_t count;
        fs_algorithm forced, ran;
    } cases[] = {{1, FS_AUTOMATIC, FS_LL},
                 {FS_LL_LIMIT, FS_AUTOMATIC, FS_TWO_SHOT},
                 {1, FS_TWO_SHOT, FS_TWO_SHOT},
                 {FS_LL_LIMIT, FS_LL, FS_LL}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        trial t = begin((model_shape){.pes = 2});
        const step_spec s = {.kind = FS_REDUCE, .type = FS_TYPE(FS_FLOAT, 4), .count = cases[i].count};
        add(&t, 0, s)->forced = cases[i].forced;
        play(&t);
        for (fs_algorithm algorithm = 0; algorithm < FS_ALGORITHMS; algorithm++)
            CHECK_EQ(model_state(t.job, 1)->teams->ran[FS_REDUCE][algorithm], algorithm == cases[i].ran);
        model_close(t.job);
    }
}

TEST(a_root_cannot_run_far_ahead)
{
    for (int pes = 2; pes <= MODEL_PES; pes += 3) {
        trial t = begin(mixed(pes));
        t.scripts[0].eager = 1U << (pes - 1);
        for (unsigned n = suite_rounds(1500); n > 0; n--) {
            const size_t count = 1 + draw(&t.random, 20);
            step_spec *s = add(&t, 0, (step_spec){.entry = STEP_LOCAL, .kind = FS_BROADCAST, .count = count});
            s->root = pes - 1;
        }
        finish(&t);
    }
}

/* Leaves in every lane what this step would have sent in the first round of the last lap. */
static void write_stale_packets(fs_team *team, const step_spec *s)
{
    fs_collective r = fs_collective_of(s->kind, s->team, NULL, NULL, s->count, s->type);
    r.op = s->op, r.root = s->root;
    const fs_local_team local_team = {.hash = fs_signature_hash(fs_signature_of(r.kind, FS_ON_ANY, r))};
    for (size_t i = 0; i < FS_LL_PAIRS; i++)
        team->packets[1][i] =
            (fs_vector){{0xbad, fs_packet_flag(&local_team, 1, 0), 0xbad, fs_packet_flag(&local_team, 1, 1)}};
}

TEST(stale_packets_do_not_survive_the_wrap)
{
    for (uint32_t n = 0; n < suite_rounds(48); n++) {
        trial t = begin(mixed(2 + (int)(n % 5)));
        const uint32_t rounds_left = 1 + n % 4;
        for (uint32_t round = 0; round < rounds_left; round++)
            add(&t, 0, (step_spec){.entry = STEP_LOCAL, .kind = any_kind(&t, STEP_LOCAL), .count = 1});
        const step_spec *large =
            add(&t, 0, (step_spec){.entry = STEP_LOCAL, .kind = any_kind(&t, STEP_LOCAL), .count = 99});
        for (int pe = 0; pe < t.pes; pe++) {
            fs_team *world = model_state(t.job, pe)->teams;
            world->head.ll_epoch = FS_LAST_LL_EPOCH - rounds_left;
            write_stale_packets(world, large);
        }
        play(&t);
        CHECK_EQ(model_state(t.job, 0)->teams->head.ll_epoch, 1);
        model_close(t.job);
    }
}

TEST(a_long_call_passes_the_wrap)
{
    enum { PES = 4, ROUNDS = 24, FLOATS = ROUNDS * FS_LL_PAIRS / PES * 2 };
    for (fs_collective_kind kind = 0; kind < FS_COLLECT; kind += MODEL_TSAN ? 3 : 1) {
        trial t = begin((model_shape){.pes = PES});
        for (int pe = 0; pe < PES; pe++)
            model_state(t.job, pe)->teams->head.ll_epoch = FS_LAST_LL_EPOCH - 1;
        add(&t, 0,
            (step_spec){.entry = STEP_LOCAL, .kind = kind, .type = FS_TYPE(FS_FLOAT, 4), .count = FLOATS});
        add_any(&t, 0, STEP_LOCAL, 0, 9);
        finish(&t);
    }
}

TEST(staged_collectives_equal_the_serial_result)
{
    for (int pes = 1; pes <= MODEL_PES; pes++) {
        trial t = begin((model_shape){.pes = pes, .blocks = 1 + (unsigned)pes % 4, .threads = {2, 1, 3, 1}});
        for (unsigned n = suite_rounds(250); n > 0; n--)
            add_any(&t, 0, draw(&t.random, 4) ? STEP_STAGED : STEP_RUN, any_team(&t), 12);
        finish(&t);
    }
}

TEST(staged_collectives_outgrow_the_pool)
{
    trial t = begin((model_shape){.pes = 3, .blocks = 2, .threads = {2, 1}});
    for (fs_collective_kind kind = 0; kind < FS_COLLECT; kind++) {
        const size_t shares = kind == FS_BROADCAST || kind == FS_REDUCE ? 1 : 3;
        const size_t count = FS_POOL_BYTES / shares / sizeof(double) * 2 + 1001;
        add(&t, 0,
            (step_spec){.entry = STEP_STAGED, .kind = kind, .type = FS_TYPE(FS_FLOAT, 8), .count = count});
    }
    finish(&t);
}

TEST(a_team_that_never_gets_the_pool_finishes)
{
    trial t = begin((model_shape){.pes = 4, .blocks = 2, .threads = {3, 1}});
    fs_workspace *taken = model_state(t.job, 2)->workspace;
    taken->pool_lock[1] = 1;
    for (unsigned n = suite_rounds(200); n > 0; n--)
        add_any(&t, 0, STEP_STAGED, any_team(&t), 12);
    play(&t);
    for (int pe = 0; pe < t.pes; pe++)
        CHECK_EQ(model_state(t.job, pe)->workspace->pool_lock[1], pe == 2);
    for (size_t i = 0; i < FS_SPARE_BYTES; i++)
        CHECK_EQ(taken->pool[1][i], 0);
    model_close(t.job);
}

TEST(teams_contend_for_the_pool_without_harm)
{
    for (int pes = 2; pes <= MODEL_PES; pes += 2) {
        trial t = begin((model_shape){.pes = pes, .streams = 2, .blocks = 2, .threads = {2, 1}});
        for (unsigned n = suite_rounds(300); n > 0; n--) {
            const int team = any_team(&t); /* a team keeps to one stream */
            add_any(&t, team >= 2, draw(&t.random, 5) ? STEP_STAGED : STEP_RUN, team, 12);
        }
        finish(&t);
    }
}

TEST(a_missing_fence_shows_as_a_wrong_result)
{
    if (MODEL_TSAN)
        skip("TSan would report the race");
    for (step_entry entry = STEP_RUN; entry <= STEP_STAGED; entry += STEP_STAGED) {
        trial t = begin((model_shape){.pes = 3, .fences = MODEL_NO_FENCES});
        for (int n = 0; n < MOST_STEPS; n++)
            add(&t, 0, (step_spec){.entry = entry, .kind = FS_ALLTOALL, .count = 100})->forced = FS_TWO_SHOT;
        const model_outcome outcome = script_play(t.job, t.scripts);
        CHECK_CONTAINS(outcome.broken, "of dest is wrong");
        model_close(t.job);
    }
}
