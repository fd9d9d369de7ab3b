/* The table of teams. A team has the same slot on all its members, once in the host heap for host collectives
 * and once in the GPU heap. A free slot is all zero, so a new team's epochs start afresh. */
#include "device/team.h"
#include "host/runtime.h"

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

static void copy_to_gpu(const char *call, int team)
{
    const fs_team *host = &fs_host_view.teams[team];
    fs_team *gpu = &fs_rt.gpu.view.teams[team];
    fs_team_head head = host->head;
    head.sync_epoch = 0, head.packet_epoch = 0;
    if (head.step == 0)
        fs_gpu_copy(call, gpu->members, host->members, (size_t)head.size * sizeof *host->members);
    fs_gpu_copy(call, &gpu->head, &head, sizeof head);
}

void fs_teams_activate(const char *call, int team, const int *members, int size, int rank, int contexts)
{
    fs_team *slot = &fs_host_view.teams[team];
    int step = size > 1 ? members[1] - members[0] : 1;
    for (int i = 0; i < size; i++) {
        slot->members[i] = members[i];
        if (members[i] != members[0] + i * step)
            step = 0;
    }
    slot->head = (fs_team_head){size, rank, members[0], step, .lane_pairs = FS_PACKET_PAIRS / (uint32_t)size};
    fs_rt.teams.contexts[team] = contexts;
    if (fs_rt.gpu.ready)
        copy_to_gpu(call, team);
}

void fs_teams_open(const char *call)
{
    int members[FS_NODE_PES] = {0};
    for (int pe = 0; pe < fs_host_view.n_pes; pe++)
        members[pe] = pe;
    /* World, shared and node are alike on one node. The last holds the PEs that have this one's place on
     * theirs. */
    for (int team = 0; team < FS_BUILT_IN_TEAMS - 1; team++)
        fs_teams_activate(call, team, members, fs_host_view.n_pes, fs_host_view.pe, 0);
    fs_teams_activate(call, FS_BUILT_IN_TEAMS - 1, &fs_host_view.pe, 1, 0, 0);
    for (int team = FS_BUILT_IN_TEAMS; team < fs_host_view.max_teams; team++)
        fs_teams_unclaim(team);
}

static bool is_live(int team)
{
    return !(fs_rt.teams.free[team / 64] >> team % 64 & 1) && fs_host_view.teams[team].head.size > 0;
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

static void retire(const char *call, int team)
{
    const bool has_gpu = fs_gpu_is_alive();
    uint8_t ran[FS_COLLECTIVE_KINDS * FS_ALGORITHMS];
    memcpy(ran, fs_host_view.teams[team].ran, sizeof ran);
    log_algorithms(call, team, "host", ran);
    if (has_gpu && fs_rt.settings.log_level >= FS_LOG_INFO) {
        fs_gpu_copy(call, ran, fs_rt.gpu.view.teams[team].ran, sizeof ran);
        log_algorithms(call, team, "GPU", ran);
    }
    if (has_gpu && fs_rt.teams.stream[team])
        fs_rt.gpu.cuda.StreamDestroy(fs_rt.teams.stream[team]);
    fs_rt.teams.stream[team] = NULL;
}

void fs_teams_close(const char *call)
{
    for (int team = 0; team < fs_host_view.max_teams; team++)
        if (is_live(team))
            retire(call, team);
}

void fs_host_team_destroy(const char *call, int team)
{
    if (team == -1)
        return;
    fs_party_open(fs_caller_of(call), team);
    if (team < FS_BUILT_IN_TEAMS)
        fs_fatal(call, "Team %d is built in. Destroy only the teams that the program made.", team);
    if (fs_rt.teams.on_streams[team])
        fs_gpu_drain(call);
    fs_rt.teams.on_streams[team] = false;
    /* Each member hears from every other in every collective, so once it is through, nothing more will land.
     */
    fs_sync(call, team);
    retire(call, team);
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
