/* Simulates schedules, as the PEs would follow them. */
#include "tools/info/schedule.h"

#include "test/common/runner.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PES = 64 };

typedef struct simulation {
    int pes;
    fs_info_place places[MOST_PES];
    bool wanted[MOST_PES * MOST_PES];
    fs_info_schedule schedules[MOST_PES];
    int done[MOST_PES], handed[MOST_PES][MOST_PES];
} simulation;

static int lane_of(const simulation *p, int pe, int peer)
{
    return p->places[pe].group == p->places[peer].group ? p->places[pe].near_lane : p->places[pe].far_lane;
}

/* The peer for which a PE has its lanes, or -1. */
static int ready_for(const simulation *p, int pe)
{
    const fs_info_step *step = &p->schedules[pe].steps[p->done[pe]];
    return p->done[pe] < p->schedules[pe].count && p->handed[pe][step->peer] >= step->waits ? step->peer : -1;
}

static void finish_step(simulation *p, int pe)
{
    const int *next = p->schedules[pe].steps[p->done[pe]++].next;
    if (next[0] >= 0)
        p->handed[next[0]][next[1]]++, p->handed[next[1]][next[0]]++;
}

/* Ends the running trials in a random order, and returns the schedule's depth. */
static int simulate(simulation *p, uint64_t seed)
{
    for (int pe = 0; pe < p->pes; pe++)
        p->schedules[pe] = fs_info_schedule_make(p->places, p->pes, p->wanted, pe);
    for (;;) {
        int running[MOST_PES], count = 0;
        bool busy[MOST_PES] = {false};
        for (int a = 0; a < p->pes; a++) {
            const int b = ready_for(p, a);
            if (b < a || ready_for(p, b) != a)
                continue;
            CHECK(!(busy[lane_of(p, a, b)] || busy[lane_of(p, b, a)]));
            busy[lane_of(p, a, b)] = busy[lane_of(p, b, a)] = true;
            running[count++] = a;
        }
        if (count == 0)
            break;
        const int a = running[next_random(&seed) % (unsigned)count], b = ready_for(p, a);
        CHECK(p->wanted[a * p->pes + b]);
        p->wanted[a * p->pes + b] = false;
        finish_step(p, a);
        finish_step(p, b);
    }
    CHECK(!memchr(p->wanted, true, sizeof p->wanted));
    for (int pe = 0; pe < p->pes; pe++) {
        CHECK_EQ(p->done[pe], p->schedules[pe].count);
        CHECK_EQ(p->schedules[pe].depth, p->schedules[0].depth);
        free(p->schedules[pe].steps);
    }
    return p->schedules[0].depth;
}

TEST(each_wanted_pair_meets_once_and_has_its_lanes_to_itself)
{
    static simulation p;
    for (uint64_t seed = 0, run = 0; run < 200; run++) {
        p = (simulation){.pes = 2 + (int)(next_random(&seed) % 20)};
        const uint64_t lanes = 1 + next_random(&seed) % (unsigned)p.pes;
        for (int a = 0; a < p.pes; a++) {
            p.places[a] = (fs_info_place){(int)(next_random(&seed) % 2), (int)(next_random(&seed) % lanes),
                                          (int)(next_random(&seed) % lanes)};
            for (int b = a + 1; b < p.pes; b++)
                p.wanted[a * p.pes + b] = run % 2 || next_random(&seed) % 3 == 0;
        }
        simulate(&p, run);
    }
}

static int depth_of_eight_hosts(int pes_per_nic)
{
    static simulation p;
    p = (simulation){.pes = MOST_PES};
    for (int a = 0; a < p.pes; a++) {
        p.places[a] = (fs_info_place){a - a % 8, a, a - a % pes_per_nic};
        for (int b = a + 1; b < p.pes; b++)
            p.wanted[a * p.pes + b] = true;
    }
    return simulate(&p, 1);
}

/* No schedule is shallower than the trials of its busiest lane. */
TEST(pairs_that_share_nothing_run_at_once)
{
    CHECK_RANGE(depth_of_eight_hosts(1), 63, 64);
    CHECK_RANGE(depth_of_eight_hosts(8), 8 * 56, 2 * 8 * 56);
}
