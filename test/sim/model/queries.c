/* What a PE learns about teams and addresses without asking anyone. */
#include "device/team.h"
#include "test/sim/model/suite.h"

static const fs_caller by = {"test", FS_THREAD};

static const struct {
    int size, step, members[MODEL_PES];
} teams[] = {{8, 1, {0, 1, 2, 3, 4, 5, 6, 7}},
             {3, 3, {1, 4, 7}},
             {3, -2, {6, 4, 2}},
             {4, 0, {5, 4, 0, 7}},
             {1, 1, {4}}};

/* -1 for a handle that names no team, as for a PE that is not in it. */
static int rank_in(int team, int pe)
{
    for (int rank = 0; (size_t)team < COUNT(teams) && rank < teams[team].size; rank++)
        if (teams[team].members[rank] == pe)
            return rank;
    return -1;
}

static void ask_about_teams(void *unused __attribute__((unused)))
{
    const int me = fs_my_pe(by);
    for (int from = -1; from <= MODEL_TEAMS; from++) {
        const int size = rank_in(from, me) < 0 ? -1 : teams[from].size;
        model_expect(fs_team_my_pe(by, from) == rank_in(from, me) && fs_team_n_pes(by, from) == size,
                     "a wrong rank or size in team %d", from);
        for (int to = -1; to <= MODEL_TEAMS; to++)
            for (int rank = -1; rank <= MODEL_PES; rank++) {
                const bool known = rank >= 0 && rank < size && rank_in(to, me) >= 0;
                model_expect(fs_team_translate_pe(by, from, rank, to) ==
                                 (known ? rank_in(to, teams[from].members[rank]) : -1),
                             "rank %d of team %d in team %d", rank, from, to);
            }
    }
}

TEST(ranks_translate_between_any_teams)
{
    model_job *job = model_open((model_shape){.pes = MODEL_PES});
    for (size_t i = 0; i < COUNT(teams); i++)
        model_team(job, (int)i, teams[i].members, teams[i].size, teams[i].step);
    suite_check_clean(model_run(job, ask_about_teams, NULL));
    model_close(job);
}

static void ask_for_pointers(void *job)
{
    char *heap = fs_here()->heap;
    const size_t last = fs_here()->heap_size - 1;
    for (int pe = 0; pe < fs_n_pes(by); pe++)
        model_expect(fs_ptr(by, heap + last, pe) == model_state(job, pe)->heap + last, "PE %d's copy", pe);
    model_expect(!fs_ptr(by, heap, -1) && !fs_ptr(by, heap, fs_n_pes(by)), "a pointer to no PE");
    model_expect(!fs_ptr(by, heap - 1, 0) && !fs_ptr(by, heap + last + 1, 0), "a pointer outside the heap");
}

TEST(pointers_reach_the_heap_and_nothing_else)
{
    model_job *job = model_open((model_shape){.pes = 3});
    suite_check_clean(model_run(job, ask_for_pointers, job));
    model_close(job);
}
