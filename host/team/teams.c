/* The table of teams. A team has the same slot on all its members, once in the host heap for host collectives
 * and once in the GPU heap; if it spans nodes, the proxy has a third, for kernels' collectives. A free slot
 * is all zero, so a new team's epochs start afresh. */
#include "host/team/teams.h"
#include "device/team.h"
#include "host/coll/collectives.h"
#include "host/coll/hierarchy.h"
#include "host/coll/stream_order.h"
#include "host/coll/team_state.h"
#include "host/core/disagreement.h"
#include "host/core/failure.h"
#include "host/core/log.h"
#include "host/gpu/driver.h"

#include <stdlib.h>

void fs_teams_free_slots(fs_job *job, uint64_t *mask)
{
    for (int word = 0; word < FS_TEAM_WORDS; word++)
        mask[word] = job->team_table.free[word];
}

bool fs_teams_claim(fs_job *job, int team)
{
    const uint64_t bit = (uint64_t)1 << team % 64;
    return atomic_fetch_and(&job->team_table.free[team / 64], ~bit) & bit;
}

void fs_teams_unclaim(fs_job *job, int team)
{
    job->team_table.free[team / 64] |= (uint64_t)1 << team % 64; /* releases the cleared slot to a claim */
}

static fs_team *proxy_slot(fs_job *job, int team)
{
    return &job->state.teams[job->state.max_teams + team];
}

static void copy_to_gpu(fs_job *job, const char *call, int team)
{
    const fs_team *host = &job->state.teams[team];
    fs_team *gpu = &job->gpu.state.teams[team];
    fs_windows *windows = &job->teams[team].windows;
    struct {
        fs_team_head head;
        fs_rank_map rank_map;
    } start = {host->head, host->rank_map};
    _Static_assert(offsetof(fs_team, rank_map) == sizeof(fs_team_head), "one copy takes both");
    start.head.sync_epoch = start.head.ll_epoch = start.head.calls_ended = 0;
    fs_gpu_copy(job, call, gpu->members, host->members, (size_t)start.head.size * sizeof *host->members);
    if (start.rank_map.step == 0)
        fs_gpu_copy(job, call, gpu->pes, host->pes, (size_t)start.rank_map.size * sizeof *host->pes);
    fs_gpu_copy(job, call, gpu, &start, sizeof start);
    /* The window stays pinned until finalize, since unpinning would wait for running kernels. */
    if (host->head.is_multi_node && !windows->pinned)
        windows->pinned = fs_gpu_pin(job, call, FS_WINDOW_ROOM, (void **)&windows->on_device);
}

/* The stride between consecutive numbers, or 0 if it varies. */
static int step_of(const int *numbers, int count)
{
    const int step = count > 1 ? numbers[1] - numbers[0] : 1;
    for (int i = 2; i < count; i++)
        if (numbers[i] != numbers[i - 1] + step)
            return 0;
    return step;
}

bool fs_teams_can_hold(const int *members, int size)
{
    return size <= FS_LISTED_PES || step_of(members, size) != 0;
}

static void place_near_members(fs_job *job, fs_team *slot, const int *members, int size)
{
    fs_team_head head = {0};
    for (int i = 0; i < size; i++) {
        if (members[i] == job->state.pe)
            head.rank = head.size;
        if (fs_group_of(job, members[i]) == fs_group_of(job, job->state.pe))
            slot->members[head.size++] = fs_local_index(&job->state, members[i]);
    }
    head.start = slot->members[0], head.step = step_of(slot->members, head.size);
    head.lane_pairs = (uint16_t)(FS_LL_PAIRS / (head.size ? head.size : 1));
    head.is_multi_node = head.size < size;
    slot->head = head;
}

static void open_multi_node(fs_job *job, const char *call, int team, const int *members, int size, int rank)
{
    int *groups = fs_allocate(job, call, (size_t)size, sizeof *groups);
    for (int i = 0; groups && i < size; i++)
        groups[i] = fs_group_of(job, members[i]);
    if (groups && !fs_hierarchy_open(&job->teams[team].hierarchy, groups, size, rank))
        fs_fatal(job, call, "Out of host memory.");
    free(groups);
    job->teams[team].windows.plain = fs_allocate(job, call, 1, FS_WINDOW_ROOM);
    place_near_members(job, proxy_slot(job, team), members, size);
}

/* A member that is slow to leave a team must not mistake the slot's next team for it. So teams with different
 * members number their calls from different starts. */
static uint32_t first_call_number(const int *members, int size)
{
    uint32_t start = 0;
    for (int i = 0; i < size; i++)
        start = (start + (uint32_t)members[i] + 1) * 0x9e3779b1U;
    return start;
}

void fs_teams_activate(fs_job *job, const char *call, int team, const int *members, int size, int rank,
                       int contexts)
{
    fs_team *slot = &job->state.teams[team];
    slot->rank_map = (fs_rank_map){size, rank, members[0], step_of(members, size)};
    if (slot->rank_map.step == 0)
        memcpy(slot->pes, members, (size_t)size * sizeof *members);
    place_near_members(job, slot, members, size);
    slot->calls_begun = slot->head.calls_ended = first_call_number(members, size);
    if (slot->head.is_multi_node)
        open_multi_node(job, call, team, members, size, rank);
    job->teams[team].contexts = contexts;
    if (job->gpu.ready)
        copy_to_gpu(job, call, team);
}

/* `local_ranks` has each PE's index within its node. */
static bool belongs(fs_job *job, int team, int pe, const int *local_ranks)
{
    const int me = job->state.pe;
    return team == FS_TEAM_SHARED ? fs_group_of(job, pe) == fs_group_of(job, me)
           : team == FS_TEAM_NODE ? job->layout.nodes[pe] == job->layout.nodes[me]
                                  : team == FS_TEAM_WORLD || local_ranks[pe] == local_ranks[me];
}

bool fs_teams_open(fs_job *job, const char *call)
{
    const size_t n_pes = (size_t)job->state.n_pes;
    job->teams = fs_allocate(job, call, (size_t)job->state.max_teams, sizeof *job->teams);
    int *members = job->teams ? fs_allocate(job, call, 3 * n_pes, sizeof *members) : NULL;
    if (!members)
        return false;
    int *local_ranks = members + n_pes, *counts = local_ranks + n_pes;
    for (size_t pe = 0; pe < n_pes; pe++)
        local_ranks[pe] = counts[job->layout.nodes[pe]]++;
    for (int team = 0; team < FS_BUILT_IN_TEAMS; team++) {
        int size = 0, rank = 0;
        for (int pe = 0; pe < job->state.n_pes; pe++) {
            if (pe == job->state.pe)
                rank = size;
            if (belongs(job, team, pe, local_ranks))
                members[size++] = pe;
        }
        if (fs_teams_can_hold(members, size))
            fs_teams_activate(job, call, team, members, size, rank, 0);
        if (team == FS_TEAM_SHARED && job->state.networked) /* see fs_conduct_exit_barrier */
            place_near_members(job, proxy_slot(job, team), members, size);
    }
    free(members);
    for (int team = FS_BUILT_IN_TEAMS; team < job->state.max_teams; team++)
        fs_teams_unclaim(job, team);
    return !fs_job_has_failed(job);
}

static bool is_live(fs_job *job, int team)
{
    return !(job->team_table.free[team / 64] >> team % 64 & 1) && job->state.teams[team].head.size > 0;
}

void fs_teams_copy_to_gpu(fs_job *job, const char *call)
{
    for (int team = 0; team < job->state.max_teams; team++)
        if (is_live(job, team))
            copy_to_gpu(job, call, team);
}

static void log_algorithms(fs_job *job, const char *call, int team, const char *memory, const uint8_t *ran)
{
    for (fs_collective_kind kind = 0; kind < FS_COLLECTIVE_KINDS; kind++)
        for (fs_algorithm algorithm = 0; algorithm < FS_ALGORITHMS; algorithm++)
            if (ran[kind * FS_ALGORITHMS + algorithm])
                fs_log(job, FS_LOG_INFO, call, "Team %d ran %s on %s memory by %s.", team,
                       fs_collective_name(kind), memory, fs_algorithm_name(algorithm));
}

static void close_team(fs_job *job, const char *call, int team)
{
    const bool has_gpu = fs_gpu_is_alive(job);
    uint8_t ran[FS_COLLECTIVE_KINDS * FS_ALGORITHMS];
    memcpy(ran, job->state.teams[team].ran, sizeof ran);
    log_algorithms(job, call, team, "host", ran);
    if (job->state.teams[team].head.is_multi_node) {
        memcpy(ran, proxy_slot(job, team)->ran, sizeof ran);
        log_algorithms(job, call, team, "GPU", ran);
    } else if (has_gpu && job->gpu.ready && job->settings.log_level >= FS_LOG_INFO) {
        fs_gpu_copy(job, call, ran, job->gpu.state.teams[team].ran, sizeof ran);
        log_algorithms(job, call, team, "GPU", ran);
    }
    if (has_gpu && job->teams[team].stream)
        fs_cuda_stream_destroy(job->gpu.cuda, job->teams[team].stream);
    job->teams[team].stream = NULL;
    fs_stream_order_close(job, team, has_gpu);
}

static void forget_far_members(fs_job *job, int team)
{
    fs_hierarchy_close(&job->teams[team].hierarchy);
    free(job->teams[team].windows.plain);
    job->teams[team].windows.plain = NULL;
}

void fs_teams_close(fs_job *job, const char *call)
{
    for (int team = 0; job->teams && team < job->state.max_teams; team++) {
        if (is_live(job, team))
            close_team(job, call, team);
        forget_far_members(job, team);
        fs_gpu_unpin(job, job->teams[team].windows.pinned, FS_WINDOW_ROOM);
    }
    free(job->teams);
}

/* The default job's graphs may be unordered, so it waits for its whole context. Another job must not: that
 * may hold a kernel of another rank, which waits for this one's next call. */
static void await_streams(fs_job *job, const char *call, int team)
{
    const fs_call by = {call, job == &fs_default_job ? FS_NO_STREAM : fs_teams_stream(job, call, team)};
    if (by.stream == FS_NO_STREAM)
        fs_gpu_drain(job, call);
    else if (fs_stream_order_begin(job, by, team))
        fs_gpu_wait(job, call, by.stream);
}

void fs_host_team_destroy(const char *call, int team)
{
    fs_job *job = fs_current_job;
    if (team == -1 || !fs_local_team_open(fs_caller_of(call), team).team)
        return;
    if (team < FS_BUILT_IN_TEAMS)
        fs_fatal(job, call, "Team %d is built in. Destroy only the teams that the program made.", team);
    else if (job->teams[team].on_streams)
        await_streams(job, call, team);
    job->teams[team].on_streams = false;
    /* Every collective has each member wait for every other, so after this sync nothing more is written to
     * this slot. */
    if (!fs_collective_sync(job, call, team))
        return;
    close_team(job, call, team);
    forget_far_members(job, team);
    if (job->state.teams[team].head.is_multi_node)
        fs_p2p_host_clear(proxy_slot(job, team), sizeof(fs_team));
    fs_p2p_host_clear(&job->state.teams[team], sizeof(fs_team));
    if (job->gpu.ready)
        fs_gpu_clear(job, call, &job->gpu.state.teams[team], sizeof(fs_team));
    fs_teams_unclaim(job, team);
}

int fs_host_team_my_pe(fs_call by, int team)
{
    return fs_team_my_pe(fs_caller_of(by.name), team);
}

int fs_host_team_n_pes(fs_call by, int team)
{
    return fs_team_n_pes(fs_caller_of(by.name), team);
}

int fs_host_team_translate_pe(fs_call by, int from, int rank, int to)
{
    return fs_team_translate_pe(fs_caller_of(by.name), from, rank, to);
}

int fs_host_team_contexts(const char *call, int team)
{
    return fs_host_team_n_pes(fs_now(call), team) > 0 ? fs_current_job->teams[team].contexts : -1;
}
