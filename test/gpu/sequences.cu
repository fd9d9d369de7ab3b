/* Long runs of collectives inside one kernel, where members drift apart and buffers are used again at once;
 * and what kernels know of teams. */
#include "kernel.h"
#include "teams.h"

#include <farside.h>

enum { SMALL = 5, LARGE = 9001, MOST_PES = 16 };

struct Work {
    int source[LARGE], sum[LARGE], copy[LARGE], all[MOST_PES * SMALL];
};

struct Run {
    nvshmem_team_t team;
    Work *work;
    int rounds;
    bool late_members; /* then every call is a broadcast from member 0, which is never late */
};

static __device__ int value_of(int round, int rank, int i)
{
    return round * 10007 + rank * 101 + i;
}

/* Not inline, so that its collectives are compiled once. A failure is "at" its round. */
static __device__ __noinline__ void play_round(Run run, int round)
{
    const int rank = nvshmem_team_my_pe(run.team), size = nvshmem_team_n_pes(run.team);
    const int count = round % 16 == 7 ? LARGE : 1 + round % SMALL, root = run.late_members ? 0 : round % size;
    Work &w = *run.work;
    for (int i = threadIdx.x; i < count; i += blockDim.x)
        w.source[i] = value_of(round, rank, i);
    if (run.late_members ? rank > 0 && round % 64 == 1 : scramble(round * MOST_PES + rank) % 16 == 0)
        spin_for(run.late_members ? 1000000 : 20000);

    nvshmemx_int_broadcast_block(run.team, w.copy, w.source, count, root);
    for (int i = threadIdx.x; i < count; i += blockDim.x)
        EXPECT_EQ(w.copy[i], value_of(round, root, i), round);
    if (run.late_members)
        return;
    nvshmemx_int_sum_reduce_block(run.team, w.sum, w.source, count);
    nvshmemx_int_fcollect_block(run.team, w.all, w.source, 1);
    for (int i = threadIdx.x; i < count; i += blockDim.x)
        EXPECT_EQ(w.sum[i], size * value_of(round, 0, i) + 101 * size * (size - 1) / 2, round);
    for (int m = threadIdx.x; m < size; m += blockDim.x)
        EXPECT_EQ(w.all[m], value_of(round, m, 0), round);
}

/* Block 0 does the first run, and block 1 the second. */
static __global__ void play(Run first, Run second)
{
    const Run run = blockIdx.x ? second : first;
    for (int round = 1; run.team != NVSHMEM_TEAM_INVALID && round <= run.rounds; round++)
        play_round(run, round);
}

static void play_alone(const Team &team, int rounds, bool late_members = false)
{
    const Symmetric<Work> work(1);
    CHECK(job.n_pes <= MOST_PES);
    doing("%s", team.describe().c_str());
    play<<<1, 96>>>({team.handle, work, rounds, late_members}, {});
    finish();
}

GPU_CHECK(sequences, need_no_barriers)
{
    play_alone(Team::world(), repeats(2000, 8));
}

GPU_CHECK(sequences, let_no_root_overrun_its_members)
{
    play_alone(Team::world(), repeats(1000, 8), true);
}

static __global__ void leave_rounds([[maybe_unused]] nvshmem_team_t team, [[maybe_unused]] uint32_t left)
{
#ifdef __CUDA_ARCH__
    uint32_t &epoch = fs_here()->teams[team].head.ll_epoch;
    epoch = (epoch | 0xffff) - 2 - left;
#endif
}

/* After each wrap the first epochs come again, and must not match the LL packets left from their last use. */
GPU_CHECK(sequences, survive_the_wrap_of_their_epochs)
{
    const Team team = Team::world().split(0, 1, job.n_pes);
    play_alone(team, 3);
    for (unsigned left = 0; left < scaled(7U, 2U); left++) {
        leave_rounds<<<1, 1>>>(team.handle, left);
        finish();
        play_alone(team, scaled(4 + left, 2U), left % 2);
    }
    team.destroy();
}

GPU_CHECK(sequences, of_two_teams_run_at_once_in_two_blocks)
{
    const Team world = Team::world(), odd = world.split(job.n_pes > 1, 2, std::max(1, job.n_pes / 2));
    const Team all = world.split(0, 1, job.n_pes);
    const Symmetric<Work> work(2);
    for (const Team &other : {all, odd}) {
        const int rounds = repeats(500, 3);
        const Run runs[2] = {{world.handle, work, rounds, false}, {other.handle, work + 1, rounds, false}};
        doing("the world and %s", other.describe().c_str());
        play<<<2, 64>>>(runs[job.me % 2], runs[1 - job.me % 2]);
        finish();
    }
    destroy({odd, all});
}

enum { MANY_TEAMS = 32 };

static __global__ void play_each(const Run *runs)
{
    for (int round = 1; round <= runs[blockIdx.x].rounds; round++)
        play_round(runs[blockIdx.x], round);
}

GPU_CHECK(many_teams, run_at_once_in_blocks_and_on_streams)
{
    enum { COUNT = 100000 };
    const Symmetric<Work> work(MANY_TEAMS);
    const Ordinary<Run> runs(MANY_TEAMS, true);
    const Ordinary<int> values(MANY_TEAMS * COUNT);
    std::vector<Team> teams;
    std::vector<cudaStream_t> streams(MANY_TEAMS);
    for (int i = 0; i < MANY_TEAMS; i++) {
        teams.push_back(Team::world().split(0, 1, job.n_pes));
        runs[(i + job.me) % MANY_TEAMS] = {teams[i].handle, work + i, 24, false};
        CUDA(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking));
    }
    play_each<<<MANY_TEAMS, 64>>>(runs);
    finish();

    fill(values, 1, MANY_TEAMS * COUNT * sizeof(int));
    const auto add = [&](int i) {
        int *own = values + i * COUNT;
        CHECK(farside_allreduce(own, own, COUNT, FARSIDE_INT32, FARSIDE_SUM, teams[i].handle, streams[i]) ==
              0);
    };
    for (int i = 0; i < 2 * MANY_TEAMS; i++)
        add(i % MANY_TEAMS);
    finish();
    /* In opposite orders, with each PE late in turn. Of a shared GPU, only two PEs have room for that. */
    for (int late = 0; job.n_pes == 2 && late < 2; late++) {
        nvshmem_barrier_all();
        usleep(job.me == late ? 10000 : 0);
        for (int i = 0; i < MANY_TEAMS; i++)
            add(job.me ? MANY_TEAMS - 1 - i : i);
        finish();
    }
    EXPECT(download<int>(values, MANY_TEAMS * COUNT) ==
           std::vector<int>(MANY_TEAMS * COUNT, 0x01010101 * (job.n_pes == 2 ? 16 : job.n_pes * job.n_pes)));
    for (const cudaStream_t stream : streams)
        CUDA(cudaStreamDestroy(stream));
    destroy(teams);
}

/* The members of each new team come from old ones of other sizes, whose epochs differed. */
GPU_CHECK(sequences, start_afresh_in_a_reused_slot)
{
    nvshmem_team_t first = NVSHMEM_TEAM_INVALID;
    for (int round = 0; round < scaled(8, 3); round++) {
        const int start = round % 2 ? (round / 2 + 1) % job.n_pes : 0;
        const Team team = Team::world().split(start, 1, job.n_pes - start);
        if (round == 0)
            first = team.handle;
        if (start == 0)
            EXPECT_EQ(team.handle, first, round);
        play_alone(team, scaled(8 + 3 * round, 1 + round));
        team.destroy();
    }
}

enum { RANK = MOST_PES + 2, SIZE, ANSWERS };

/* Translates the ranks from -1 to MOST_PES. */
static __host__ __device__ void ask(nvshmem_team_t from, nvshmem_team_t to, int *answers)
{
    for (int rank = -1; rank <= MOST_PES; rank++)
        answers[rank + 1] = nvshmem_team_translate_pe(from, rank, to);
    answers[RANK] = nvshmem_team_my_pe(from);
    answers[SIZE] = nvshmem_team_n_pes(from);
}

static __global__ void ask_in_kernel(nvshmem_team_t from, nvshmem_team_t to, int *answers)
{
    ask(from, to, answers);
}

static void expect_answers(const Team &from, const Team &to, const int *answers)
{
    for (int rank = -1; rank <= MOST_PES; rank++) {
        const bool known = from.rank() >= 0 && to.rank() >= 0 && rank >= 0 && rank < from.size();
        EXPECT_EQ(answers[rank + 1], known ? to.rank_of(from.members[rank]) : -1, rank);
    }
    EXPECT_EQ(answers[RANK], from.rank(), 0);
    EXPECT_EQ(answers[SIZE], from.rank() >= 0 ? from.size() : -1, 0);
}

static std::vector<Team> split_in_two_dimensions(int width)
{
    std::vector<Team> axes(2);
    CHECK(nvshmem_team_split_2d(NVSHMEM_TEAM_WORLD, width, nullptr, 0, &axes[0].handle, nullptr, 0,
                                &axes[1].handle) == 0);
    for (int pe = 0; pe < job.n_pes; pe++) {
        if (pe / width == job.me / width)
            axes[0].members.push_back(pe);
        if (pe % width == job.me % width)
            axes[1].members.push_back(pe);
    }
    return axes;
}

GPU_CHECK(teams, look_the_same_to_kernels_and_the_host)
{
    Random random = {7};
    const Ordinary<int> answers(ANSWERS, true);
    std::vector<Team> teams = random_teams(random);
    for (const Team &axis : split_in_two_dimensions(3))
        teams.push_back(axis);
    teams.push_back(Team::built_in(NVSHMEM_TEAM_SHARED));
    teams.push_back(Team::built_in(NVSHMEMX_TEAM_SAME_MYPE_NODE));
    teams.push_back({NVSHMEM_TEAM_INVALID, {}});
    for (size_t i = 0; i < teams.size() * teams.size(); i += scaled(1, 7)) {
        const Team &from = teams[i / teams.size()], &to = teams[i % teams.size()];
        doing("host, from %s to %s", from.describe().c_str(), to.describe().c_str());
        ask(from.handle, to.handle, answers);
        expect_answers(from, to, answers);
        doing("kernel, from %s to %s", from.describe().c_str(), to.describe().c_str());
        std::fill_n(&answers[0], +ANSWERS, -2);
        ask_in_kernel<<<1, 1>>>(from.handle, to.handle, answers);
        finish();
        expect_answers(from, to, answers);
    }
    destroy(teams);
}

GPU_CHECK(teams, of_a_grid_run_side_by_side)
{
    const std::vector<Team> axes = split_in_two_dimensions(2);
    const Symmetric<Work> work(2);
    const int rounds = repeats(100, 2);
    play<<<2, 64>>>({axes[0].handle, work, rounds, false}, {axes[1].handle, work + 1, rounds, false});
    finish();
    destroy(axes);
}
