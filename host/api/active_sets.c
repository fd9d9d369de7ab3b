/* Runs the deprecated active-set collectives on teams. The members of an active set create its team on first
 * use.
 *
 * A cached team can never be evicted, since that takes all its members and they may never make a call
 * together again. So a team is cached only if its slot is in the lower half of the table, which all members
 * see alike. Any other lasts for one call. That is slower, but any number of sets works, and half of the
 * slots stay free for the program. */
#include "device/team.h"
#include "host/check/bounds.h"
#include "host/coll/collectives.h"
#include "host/core/failure.h"
#include "host/core/platform.h"
#include "host/gpu/pointers.h"
#include "host/memory/globals.h"
#include "host/team/split.h"

/* Sets the ids of active sets apart from those of fs_host_team_make_id. */
#define SET_ID ((uint64_t)1 << 63)

static int keepable_slots(void)
{
    return fs_host_view.max_teams / 2;
}

/* Returns this PE's index in the set. */
static int check(fs_call by, fs_active_set set)
{
    const int n_pes = fs_host_n_pes(by);
    if (set.start < 0 || set.size < 1 || set.log_stride < 0 || set.log_stride > 30 ||
        set.start + ((set.size - (int64_t)1) << set.log_stride) >= n_pes)
        fs_fatal(
            by.name,
            "PE_start %d, logPE_stride %d and PE_size %d do not fit a job of %d PEs. Name PEs from 0 to %d.",
            set.start, set.log_stride, set.size, n_pes, n_pes - 1);
    const int distance = fs_host_view.pe - set.start;
    if (distance < 0 || distance % (1 << set.log_stride) || distance >> set.log_stride >= set.size)
        fs_fatal(
            by.name,
            "This PE is not in the active set of PE_start %d, logPE_stride %d and PE_size %d. Make the call "
            "on its members only.",
            set.start, set.log_stride, set.size);
    return distance >> set.log_stride;
}

static int open_team(fs_call by, fs_active_set set)
{
    if (set.size == 1) /* the stride means nothing then, and programs pass anything */
        set.log_stride = 0;
    const int index = check(by, set);
    const uint64_t id =
        SET_ID | (uint64_t)set.log_stride << 56 | (uint64_t)set.start << 28 | (uint64_t)set.size;
    for (int team = FS_BUILT_IN_TEAMS; team < keepable_slots(); team++)
        if (fs_rt.teams.active_set[team] == id)
            return team;
    const int team = fs_teams_join(by.name, set.start, id, set.size, index, 0);
    if (team < 0 && set.size == fs_host_view.n_pes)
        return FS_TEAM_WORLD;
    if (team < 0)
        fs_fatal(
            by.name,
            "An active set needs a team slot, and none of the %d is free on all its members. Destroy some "
            "teams, or raise FARSIDE_MAX_TEAMS.",
            fs_host_view.max_teams);
    if (team < keepable_slots())
        fs_rt.teams.active_set[team] = id;
    return team;
}

static void close_team(fs_call by, int team)
{
    if (team != FS_TEAM_WORLD && !fs_rt.teams.active_set[team])
        fs_host_team_destroy(by.name, team);
}

void fs_host_set_barrier(fs_call by, fs_active_set set, bool complete)
{
    const int team = open_team(by, set);
    fs_host_barrier(by, team, complete);
    close_team(by, team);
}

/* An address that means the same on all PEs: an offset into the host heap, the GPU heap or the globals. */
typedef struct location {
    uint64_t segment, offset;
} location;

static uintptr_t start_of(uint64_t segment)
{
    return (uintptr_t[]){(uintptr_t)fs_host_view.heap, (uintptr_t)fs_rt.gpu.view.heap,
                         fs_rt.globals.data.base}[segment];
}

static location location_of(const char *call, const void *source, size_t bytes)
{
    const uint64_t segment = fs_in_heap(source, 1) ? 0 : fs_on_gpu(source) ? 1 : 2;
    if (segment != 1 && !fs_globals_constant(source, bytes))
        fs_symmetric(call, source, bytes);
    return (location){segment, (uintptr_t)source - start_of(segment)};
}

/* A team's broadcast writes the root's dest, and this one must not. */
static void broadcast(fs_call by, fs_collective r)
{
    const fs_rank_map team = fs_host_view.teams[r.team].rank_map;
    const size_t bytes = fs_bytes(r.count, FS_TYPE_BYTES(r.type));
    if (r.root < 0 || r.root >= team.size)
        fs_fatal(by.name, "The root is %d. Pass an index within the active set, from 0 to %d.", r.root,
                 team.size - 1);
    const bool is_root = r.root == team.rank;
    location source = is_root && bytes > 0 ? location_of(by.name, r.source, bytes) : (location){0};
    fs_collective announce = fs_collective_of(FS_BROADCAST, r.team, &source, &source, sizeof source, 1);
    announce.root = r.root;
    if (fs_bounds_is_on())
        fs_bounds_bytes(by.name, is_root ? r.source : r.dest, bytes);
    fs_publish(); /* the source is ready */
    fs_collective_step(by.name, fs_signature_of(r.kind, FS_ON_ACTIVE_SET, r), announce);
    fs_order(); /* pairs with the root's fs_publish */
    if (!is_root)
        fs_host_get(by, r.dest, (const void *)(start_of(source.segment) + source.offset), bytes,
                    fs_rank_map_pe(team, r.team, r.root), true);
    fs_collective_sync(by.name, r.team); /* the source is free */
}

void fs_host_set_run(fs_call by, fs_active_set set, fs_collective r)
{
    r.team = open_team(by, set);
    if (r.kind == FS_BROADCAST)
        broadcast(by, r);
    else
        fs_host_run(by, r);
    close_team(by, r.team);
}
