/* Every PE works the whole schedule out, and keeps its own steps. */
#include "tools/info/schedule.h"

#include "tools/info/report.h"

#include <stdlib.h>
#include <string.h>

typedef struct trial {
    int pes[2], lanes[2];
    int batch; /* within the round */
} trial;

typedef struct planner {
    fs_info_schedule schedule;
    int me;
    int *lane_ends, *pe_ends; /* the depth at which each was last used, or 0 */
    fs_info_step **holders;   /* of each lane, if its last user was this PE */
} planner;

static int larger(int a, int b)
{
    return a > b ? a : b;
}

static int by_batch(const void *a, const void *b)
{
    const trial *left = a, *right = b;
    return left->batch != right->batch ? left->batch - right->batch : left->pes[0] - right->pes[0];
}

/* In the order of their PEs, a round's trials could form one long chain, each sharing a lane with the last.
 * So each batch takes as many of the remaining trials as share no lane. */
static void sort_into_batches(trial *trials, int count, int *busy, int lanes)
{
    memset(busy, 0, (size_t)lanes * sizeof *busy);
    for (int batch = 1, left = count; left > 0; batch++)
        for (trial *t = trials; t < trials + count; t++)
            if (!t->batch && busy[t->lanes[0]] != batch && busy[t->lanes[1]] != batch)
                t->batch = busy[t->lanes[0]] = busy[t->lanes[1]] = batch, left--;
    qsort(trials, (size_t)count, sizeof *trials, by_batch);
}

static void add_trial(planner *p, const trial *t)
{
    const int lanes = t->lanes[0] == t->lanes[1] ? 1 : 2;
    const int end = 1 + larger(larger(p->lane_ends[t->lanes[0]], p->lane_ends[t->lanes[1]]),
                               larger(p->pe_ends[t->pes[0]], p->pe_ends[t->pes[1]]));
    fs_info_step unused, *step = &unused;
    if (t->pes[0] == p->me || t->pes[1] == p->me)
        step = &p->schedule.steps[p->schedule.count++];
    *step = (fs_info_step){.peer = t->pes[t->pes[0] == p->me], .next = {-1, -1}};
    for (int side = 0; side < lanes; side++) {
        const int lane = t->lanes[side];
        step->waits += p->lane_ends[lane] > 0;
        if (p->holders[lane])
            memcpy(p->holders[lane]->next, t->pes, sizeof t->pes);
        p->holders[lane] = t->pes[side] == p->me ? step : NULL;
        p->lane_ends[lane] = end;
    }
    p->pe_ends[t->pes[0]] = p->pe_ends[t->pes[1]] = end;
    p->schedule.depth = larger(p->schedule.depth, end);
}

fs_info_schedule fs_info_schedule_make(const fs_info_place *places, int pes, const bool *wanted, int me)
{
    const size_t n = (size_t)pes;
    int *busy = fs_info_allocate(n, sizeof *busy);
    trial *trials = fs_info_allocate(n, sizeof *trials);
    planner p = {.schedule = {.steps = fs_info_allocate(n, sizeof(fs_info_step))},
                 .me = me,
                 .lane_ends = fs_info_allocate(n, sizeof(int)),
                 .pe_ends = fs_info_allocate(n, sizeof(int)),
                 .holders = fs_info_allocate(n, sizeof(fs_info_step *))};
    for (int round = 0; round < pes; round++) {
        int count = 0;
        for (int a = 0; a < pes; a++) {
            const int b = (round - a + pes) % pes;
            if (a >= b || !wanted[(size_t)a * n + (size_t)b])
                continue;
            const bool near = places[a].group == places[b].group;
            trials[count++] = (trial){.pes = {a, b},
                                      .lanes = {near ? places[a].near_lane : places[a].far_lane,
                                                near ? places[b].near_lane : places[b].far_lane}};
        }
        sort_into_batches(trials, count, busy, pes);
        for (int i = 0; i < count; i++)
            add_trial(&p, &trials[i]);
    }
    free(busy);
    free(trials);
    free(p.lane_ends);
    free(p.pe_ends);
    free(p.holders);
    return p.schedule;
}
