/* Kernels refuse members that disagree, and two collectives at once on a team. */
#include "device/coll/select.h"
#include "test/sim/model/launch.h"
#include "test/sim/model/suite.h"

enum { PES = 3, ODD = 2, INT = FS_TYPE(FS_SIGNED, 4), FAR_APART = 1 << 17, SMALL = 4, LARGE = 4000 };

static const fs_caller by = {"test", FS_BLOCK};

/* A kind from FS_SIGNATURE_SYNC on is a barrier's. The buffers are offsets in the data. */
typedef struct call {
    step_entry entry;
    fs_collective r;
    size_t dest, source;
} call;

static call call_of(step_entry entry, int kind, size_t count)
{
    return (call){entry, fs_collective_of((fs_collective_kind)kind, 0, NULL, NULL, count, INT), 0, FAR_APART};
}

static void make(call c)
{
    c.r.dest = model_data() + c.dest, c.r.source = model_data() + c.source;
    if ((int)c.r.kind >= FS_SIGNATURE_SYNC)
        fs_barrier(by, c.r.team, (int)c.r.kind == FS_SIGNATURE_BARRIER);
    else
        launch_collective(c.entry, c.r, (launch_options){0});
}

static void disagree(void *argument)
{
    const call *calls = argument;
    make(calls[0]);
    make(calls[fs_here()->pe == ODD]);
    model_break("a member got through");
}

static fs_fault fault_of(model_shape shape, model_body *body, void *argument)
{
    shape.compares = true, shape.seed = suite_seed();
    model_job *job = model_open(shape);
    const model_outcome outcome = model_run(job, body, argument);
    const uintptr_t slot = (uintptr_t)model_state(job, outcome.fault.pe)->teams;
    model_close(job);
    CHECK_TEXT(outcome.broken, "");
    CHECK_EQ(outcome.fault.value[0], slot);
    return outcome.fault;
}

static void check_refused(call most, call odd)
{
    call calls[] = {most, odd};
    const fs_fault fault = fault_of((model_shape){.pes = PES, .threads = {3, 1, 2}}, disagree, calls);
    CHECK_EQ(fault.kind, FS_FAULT_DISAGREE);
    CHECK((fault.pe == ODD) != (fault.value[1] == ODD));
}

TEST(members_that_disagree_are_refused)
{
    for (step_entry entry = STEP_RUN; entry <= STEP_ANYWHERE; entry++)
        for (size_t count = SMALL; count <= LARGE; count += LARGE - SMALL) {
            const call sum = call_of(entry, FS_REDUCE, count),
                       broadcast = call_of(entry, FS_BROADCAST, count);
            call other_type = sum, other_op = sum, other_root = broadcast;
            other_type.r.type = FS_TYPE(FS_FLOAT, 4), other_op.r.op = FS_MAX, other_root.r.root = 1;
            check_refused(sum, broadcast);
            check_refused(sum, other_type);
            check_refused(sum, other_op);
            check_refused(broadcast, other_root);
            check_refused(sum, call_of(entry, FS_SIGNATURE_BARRIER, 0));
            check_refused(sum, call_of(entry == STEP_ANYWHERE ? STEP_LOCAL : entry, FS_REDUCE, 0));
            check_refused(sum, call_of(entry, FS_REDUCE, count + 1));
            check_refused(sum, call_of(entry, FS_REDUCE, SMALL + LARGE - count));
        }
    check_refused(call_of(STEP_RUN, FS_SIGNATURE_BARRIER, 0), call_of(STEP_RUN, FS_SIGNATURE_SYNC, 0));
    check_refused(call_of(STEP_RUN, FS_REDUCE, SMALL), call_of(STEP_LOCAL, FS_REDUCE, SMALL));
}

TEST(different_symmetric_buffers_are_refused_at_every_size)
{
    for (fs_collective_kind kind = 0; kind < FS_ALLTOALLV; kind++)
        for (size_t count = SMALL; count <= LARGE && step_takes(STEP_RUN, kind); count += LARGE - SMALL) {
            const call most = call_of(STEP_RUN, (int)kind, count);
            call other_dest = most, other_source = most;
            other_dest.dest += 16, other_source.source += 16;
            if (kind != FS_REDUCE_SCATTER)
                check_refused(most, other_dest);
            if (fs_reduces(kind))
                check_refused(most, other_source);
        }
}

/* As the buffers of a reduction in place do. */
TEST(signatures_that_differ_by_a_power_of_two_have_other_hashes)
{
    for (unsigned fields = 1; fields < 16; fields++)
        for (unsigned bit = 0; bit < 48; bit++) {
            uint64_t words[] = {FS_REDUCE, 1000, 512, 512};
            const uint32_t before = fs_signature_hash((fs_signature){words[0], words[1], words[2], words[3]});
            for (size_t i = 0; i < COUNT(words); i++)
                words[i] += (uint64_t)(fields >> i & 1) << bit;
            CHECK(before != fs_signature_hash((fs_signature){words[0], words[1], words[2], words[3]}));
        }
}

static void enter_with_every_block(void *unused __attribute__((unused)))
{
    if (fs_here()->pe == 0)
        fs_barrier(by, FS_TEAM_WORLD, true);
}

/* Stops the first block at its first access to the data, until the second has had its turn. */
static void hold_in_the_data(const char *at, unsigned bytes, void *unused __attribute__((unused)))
{
    (void)bytes;
    if ((uintptr_t)at - (uintptr_t)model_data() >= FAR_APART)
        return;
    model_self()->observer = NULL;
    fs_store_release(model_flags(), 1, 8);
    fs_wait_until(by, model_flags() + 1, FS_TYPE(FS_UNSIGNED, 8), FS_CMP_EQ, 1);
}

static void enter_in_the_midst(void *argument)
{
    if (model_self()->block == 0) {
        model_self()->observer = fs_here()->pe == 0 ? hold_in_the_data : NULL;
        make(*(const call *)argument);
    } else if (fs_here()->pe == 0) {
        fs_wait_until(by, model_flags(), FS_TYPE(FS_UNSIGNED, 8), FS_CMP_EQ, 1);
        fs_barrier(by, FS_TEAM_WORLD, true);
    }
}

TEST(two_collectives_at_once_on_a_team_are_refused)
{
    const model_shape shape = {.pes = 2, .blocks = 2};
    call large[] = {call_of(STEP_RUN, FS_REDUCE, LARGE), call_of(STEP_RUN, FS_COLLECT, LARGE)};
    if (MODEL_TSAN) /* this mistake is a race too */
        skip("TSan would report the race");
    CHECK_EQ(fault_of(shape, enter_with_every_block, NULL).kind, FS_FAULT_BUSY);
    for (size_t i = 0; i < COUNT(large); i++)
        CHECK_EQ(fault_of(shape, enter_in_the_midst, &large[i]).kind, FS_FAULT_BUSY);
}
