/* The table of teams. A team has the same slot on all its members, once in the host heap for host collectives
 * and once in the GPU heap; if it spans nodes, the proxy has a third, for kernels' collectives. A free slot
 * is all zero, so a new team's epochs start afresh. */
#include "host/team/teams.h"
#include "device/team.h"
#include "host/coll/collectives.h"
#include "host/core/failure.h"
#include "host/core/log.h"
#include "host/core/platform.h"
#include "host/gpu/driver.h"
#include "host/memory/gpu_setup.h"

#include <stdlib.h>

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

void fs_teams_free_slots(uint64_t *mask)
{
    pthread_mutex_lock(&table_lock);
    memcpy(mask, fs_rt.teams.free, sizeof fs_rt.teams.free);
    pthread_mutex_unlock(&table_lock);
}

/* Returns whether the slot was free. */
static bool mark(int team, bool free)
{
    const uint64_t bit = (uint64_t)1 << team % 64;
    uint64_t *word = &fs_rt.teams.free[team / 64];
    pthread_mutex_lock(&table_lock);
    const bool was_free = *word & bit;
    *word = free ? *word | bit : *word & ~bit;
    pthread_mutex_unlock(&table_lock);
    return was_free;
}

bool fs_teams_claim(int team)
{
    return mark(team, false);
}

void fs_teams_unclaim(int team)
{
    mark(team, true);
}

static fs_team *proxy_slot(int team)
{
    return &fs_host_view.teams[fs_host_view.max_teams + team];
}

static void copy_to_gpu(const char *call, int team)
{
    const fs_team *host = &fs_host_view.teams[team];
    fs_team *gpu = &fs_rt.gpu.view.teams[team];
    fs_windows *windows = &fs_rt.teams.windows[team];
    struct {
        fs_team_head head;
        fs_rank_map rank_map;
    } start = {host->head, host->rank_map};
    _Static_assert(offsetof(fs_team, rank_map) == sizeof(fs_team_head), "one copy takes both");
    start.head.sync_epoch = start.head.ll_epoch = start.head.calls_ended = 0;
    fs_gpu_copy(call, gpu->members, host->members, (size_t)start.head.size * sizeof *host->members);
    if (start.rank_map.step == 0)
        fs_gpu_copy(call, gpu->pes, host->pes, (size_t)start.rank_map.size * sizeof *host->pes);
    fs_gpu_copy(call, gpu, &start, sizeof start);
    /* The window stays pinned until finalize, since unpinning would wait for running kernels. */
    if (host->head.is_multi_node && !windows->pinned)
        windows->pinned = fs_gpu_pin(call, FS_WINDOW_ROOM, (void **)&windows->on_device);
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

static void place_near_members(fs_team *slot, const int *members, int size)
{
    fs_team_head head = {0};
    for (int i = 0; i < size; i++) {
        if (members[i] == fs_host_view.pe)
            head.rank = head.size;
        if (fs_group_of(members[i]) == fs_group_of(fs_host_view.pe))
            slot->members[head.size++] = fs_local_index(&fs_host_view, members[i]);
    }
    head.start = slot->members[0], head.step = step_of(slot->members, head.size);
    head.lane_pairs = (uint16_t)(FS_LL_PAIRS / (head.size ? head.size : 1));
    head.is_multi_node = head.size < size;
    slot->head = head;
}

static void open_multi_node(const char *call, int team, const int *members, int size, int rank)
{
    int *groups = fs_allocate(call, (size_t)size, sizeof *groups);
    for (int i = 0; i < size; i++)
        groups[i] = fs_group_of(members[i]);
    if (!fs_hierarchy_open(&fs_rt.teams.hierarchies[team], groups, size, rank))
        fs_fatal(call, "Out of host memory.");
    free(groups);
    fs_rt.teams.windows[team].plain = fs_allocate(call, 1, FS_WINDOW_ROOM);
    place_near_members(proxy_slot(team), members, size);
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

void fs_teams_activate(const char *call, int team, const int *members, int size, int rank, int contexts)
{
    fs_team *slot = &fs_host_view.teams[team];
    slot->rank_map = (fs_rank_map){size, rank, members[0], step_of(members, size)};
    if (slot->rank_map.step == 0)
        memcpy(slot->pes, members, (size_t)size * sizeof *members);
    place_near_members(slot, members, size);
    slot->calls_begun = slot->head.calls_ended = first_call_number(members, size);
    if (slot->head.is_multi_node)
        open_multi_node(call, team, members, size, rank);
    fs_rt.teams.contexts[team] = contexts;
    if (fs_rt.gpu.ready)
        copy_to_gpu(call, team);
}

/* `local_ranks` has each PE's index within its node. */
static bool belongs(int team, int pe, const int *local_ranks)
{
    const int me = fs_host_view.pe;
    return team == FS_TEAM_SHARED ? fs_group_of(pe) == fs_group_of(me)
           : team == FS_TEAM_NODE ? fs_rt.layout.nodes[pe] == fs_rt.layout.nodes[me]
                                  : team == FS_TEAM_WORLD || local_ranks[pe] == local_ranks[me];
}

void fs_teams_open(const char *call)
{
    const size_t n_pes = (size_t)fs_host_view.n_pes;
    int *members = fs_allocate(call, 3 * n_pes, sizeof *members), *local_ranks = members + n_pes,
        *counts = local_ranks + n_pes;
    for (size_t pe = 0; pe < n_pes; pe++)
        local_ranks[pe] = counts[fs_rt.layout.nodes[pe]]++;
    for (int team = 0; team < FS_BUILT_IN_TEAMS; team++) {
        int size = 0, rank = 0;
        for (int pe = 0; pe < fs_host_view.n_pes; pe++) {
            if (pe == fs_host_view.pe)
                rank = size;
            if (belongs(team, pe, local_ranks))
                members[size++] = pe;
        }
        if (fs_teams_can_hold(members, size))
            fs_teams_activate(call, team, members, size, rank, 0);
        if (team == FS_TEAM_SHARED && fs_host_view.networked) /* see fs_conduct_exit_barrier */
            place_near_members(proxy_slot(team), members, size);
    }
    free(members);
    for (int team = FS_BUILT_IN_TEAMS; team < fs_host_view.max_teams; team++)
        fs_teams_unclaim(team);
}

static bool is_live(int team)
{
    return !(fs_rt.teams.free[team / 64] >> team % 64 & 1) && fs_host_view.teams[team].head.size > 0;
}

void *fs_teams_stream(const char *call, int team)
{
    if (!fs_rt.teams.stream[team])
        fs_rt.teams.stream[team] = fs_gpu_make_stream(call);
    return fs_rt.teams.stream[team];
}

void fs_teams_copy_to_gpu(const char *call)
{
    for (int team = 0; team < fs_host_view.max_teams; team++)
        if (is_live(team))
            copy_to_gpu(call, team);
}

static void log_algorithms(const char *call, int team, const char *memory, const uint8_t *ran)
{
    for (fs_collective_kind kind = 0; kind < FS_COLLECTIVE_KINDS; kind++)
        for (fs_algorithm algorithm = 0; algorithm < FS_ALGORITHMS; algorithm++)
            if (ran[kind * FS_ALGORITHMS + algorithm])
                fs_log(FS_LOG_INFO, call, "Team %d ran %s on %s memory by %s.", team,
                       fs_collective_name(kind), memory, fs_algorithm_name(algorithm));
}

static void close_team(const char *call, int team)
{
    const bool has_gpu = fs_gpu_is_alive();
    uint8_t ran[FS_COLLECTIVE_KINDS * FS_ALGORITHMS];
    memcpy(ran, fs_host_view.teams[team].ran, sizeof ran);
    log_algorithms(call, team, "host", ran);
    if (fs_host_view.teams[team].head.is_multi_node) {
        memcpy(ran, proxy_slot(team)->ran, sizeof ran);
        log_algorithms(call, team, "GPU", ran);
    } else if (has_gpu && fs_rt.gpu.ready && fs_rt.settings.log_level >= FS_LOG_INFO) {
        fs_gpu_copy(call, ran, fs_rt.gpu.view.teams[team].ran, sizeof ran);
        log_algorithms(call, team, "GPU", ran);
    }
    if (has_gpu && fs_rt.teams.stream[team])
        fs_rt.gpu.cuda.StreamDestroy(fs_rt.teams.stream[team]);
    fs_rt.teams.stream[team] = NULL;
    fs_stream_order_close(team, has_gpu);
}

static void forget_far_members(int team)
{
    fs_hierarchy_close(&fs_rt.teams.hierarchies[team]);
    free(fs_rt.teams.windows[team].plain);
    fs_rt.teams.windows[team].plain = NULL;
}

void fs_teams_release(void)
{
    for (int team = 0; team < fs_host_view.max_teams; team++)
        forget_far_members(team);
}

void fs_teams_close(const char *call)
{
    for (int team = 0; team < fs_host_view.max_teams; team++) {
        if (is_live(team))
            close_team(call, team);
        if (fs_rt.teams.windows[team].pinned)
            fs_gpu_unpin(fs_rt.teams.windows[team].pinned, FS_WINDOW_ROOM);
    }
}

void fs_host_team_destroy(const char *call, int team)
{
    if (team == -1)
        return;
    fs_local_team_open(fs_caller_of(call), team);
    if (team < FS_BUILT_IN_TEAMS)
        fs_fatal(call, "Team %d is built in. Destroy only the teams that the program made.", team);
    if (fs_rt.teams.on_streams[team])
        fs_gpu_drain(call);
    fs_rt.teams.on_streams[team] = false;
    /* Every collective has each member wait for every other, so after this sync nothing more is written to
     * this slot. */
    fs_collective_sync(call, team);
    close_team(call, team);
    forget_far_members(team);
    if (fs_host_view.teams[team].head.is_multi_node)
        fs_p2p_host_clear(proxy_slot(team), sizeof(fs_team));
    fs_p2p_host_clear(&fs_host_view.teams[team], sizeof(fs_team));
    if (fs_rt.gpu.ready)
        fs_gpu_clear(call, &fs_rt.gpu.view.teams[team], sizeof(fs_team));
    fs_teams_unclaim(team);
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
    return fs_host_team_n_pes(fs_now(call), team) > 0 ? fs_rt.teams.contexts[team] : -1;
}
