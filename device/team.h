/* Team queries, and the barrier: one round in which every member tells every other.
 *
 *   member r:  fence;  for each member m: m.arrived[r] = epoch;  for each member m: wait arrived[m] >= epoch
 *
 * Each word has one writer and only grows, so nothing is reset and no atomics are needed. Epochs have 64 bits
 * and live in the team's slot, where the replay of a CUDA graph finds the current one. */
#ifndef FS_DEVICE_TEAM_H
#define FS_DEVICE_TEAM_H

#include "address.h"
#include "desk.h"
#include "stamp.h"
#include "wait.h"

/* A team's near members during one call. */
typedef struct fs_party {
    fs_team *team;
    fs_team_head head; /* a copy, whose epochs the call keeps in step */
    const char *call;
} fs_party;

/* Reads the head again after a step, so that the step need not keep it in registers. The group must have
 * synchronised since an epoch last changed. */
FS_INLINE void fs_party_reload(fs_party *party)
{
    party->head = party->team->head;
}

/* For a handle that is in range. */
FS_INLINE fs_party fs_party_of(fs_caller by, int handle)
{
    const fs_party party = {fs_here()->teams + handle, fs_here()->teams[handle].head, by.call};
    return party;
}

/* The party's size is 0 if the handle names no team of this PE. */
FS_INLINE fs_party fs_party_find(fs_caller by, int handle)
{
    const fs_party none = {NULL, {0, 0, 0, 0, 0, 0, 0, 0}, by.call};
    if (FS_LIKELY((unsigned)handle < (unsigned)fs_here()->max_teams))
        return fs_party_of(by, handle);
    fs_n_pes(by);
    return none;
}

FS_INLINE void fs_check_team(const char *call, const fs_party *party, int handle)
{
    if (FS_UNLIKELY(party->head.size == 0))
        fs_fail(call, FS_FAULT_TEAM, (uint64_t)handle, 0);
}

/* Begins a collective: synchronises the group, and reads the epochs. */
FS_INLINE fs_party fs_party_open(fs_caller by, int handle)
{
    fs_group_sync(by.scope);
    const fs_party party = fs_party_find(by, handle);
    fs_check_team(by.call, &party, handle);
    return party;
}

FS_INLINE int fs_member(const fs_party *party, int rank)
{
    return party->head.step ? party->head.start + rank * party->head.step : party->team->members[rank];
}

/* The rank that is `steps` after this PE's, round the team. */
FS_INLINE int fs_member_after(const fs_party *party, int steps)
{
    const int rank = party->head.rank + steps;
    return rank < party->head.size ? rank : rank - party->head.size;
}

/* A member's copy of something in this PE's slot. */
FS_INLINE char *fs_on_member(const fs_party *party, const void *address, int rank)
{
    return fs_on_pe(address, fs_member(party, rank));
}

/* Its size is 0 if the handle names no team of this PE. */
FS_INLINE fs_roster fs_roster_find(fs_caller by, int handle)
{
    const fs_team *team = fs_party_find(by, handle).team;
    const fs_roster none = {0, 0, 0, 0};
    return team ? team->roster : none;
}

FS_INLINE int fs_roster_pe(fs_roster roster, int handle, int rank)
{
    return roster.step ? roster.start + rank * roster.step : fs_here()->teams[handle].pes[rank];
}

FS_INLINE int fs_team_n_pes(fs_caller by, int handle)
{
    const int size = fs_roster_find(by, handle).size;
    return size ? size : -1;
}

FS_INLINE int fs_team_my_pe(fs_caller by, int handle)
{
    const fs_roster roster = fs_roster_find(by, handle);
    return roster.size ? roster.rank : -1;
}

FS_INLINE int fs_team_translate_pe(fs_caller by, int from_handle, int rank, int to_handle)
{
    const fs_roster from = fs_roster_find(by, from_handle), to = fs_roster_find(by, to_handle);
    if (rank < 0 || rank >= from.size)
        return -1;
    const int pe = fs_roster_pe(from, from_handle, rank);
    if (to.step) {
        const int index = (pe - to.start) / to.step;
        return index >= 0 && index < to.size && to.start + index * to.step == pe ? index : -1;
    }
    for (int index = 0; index < to.size; index++)
        if (fs_roster_pe(to, to_handle, index) == pe)
            return index;
    return -1;
}

/* The first warp of a group speaks for it. */
enum { FS_SPEAKERS = 32 };

FS_INLINE int fs_speakers(fs_scope scope)
{
    return (int)fs_min(fs_group_size(scope), FS_SPEAKERS);
}

/* Releases all that the group did before its last sync to the other members' acquire loads in fs_hear. */
FS_INLINE void fs_release(fs_scope scope, bool complete)
{
    if (fs_group_rank(scope) >= FS_SPEAKERS)
        return;
    if (complete)
        fs_complete();
    else
        fs_publish();
}

FS_INLINE void fs_tell(fs_scope scope, const fs_party *party, uint64_t *arrived, uint64_t epoch)
{
    if (fs_group_rank(scope) >= FS_SPEAKERS)
        return;
    FS_NO_UNROLL
    for (int m = (int)fs_group_rank(scope); m < party->head.size; m += fs_speakers(scope))
        if (m != party->head.rank)
            fs_store(fs_on_member(party, arrived + party->head.rank, m), epoch, 8);
}

FS_INLINE void fs_hear(fs_scope scope, const fs_party *party, const uint64_t *arrived, uint64_t epoch)
{
    FS_NO_UNROLL
    for (int m = (int)fs_group_rank(scope); m < party->head.size; m += (int)fs_group_size(scope))
        if (m != party->head.rank)
            fs_await(fs_for_team(party->call, party->team), arrived + m, FS_TYPE(FS_UNSIGNED, 8), FS_CMP_GE,
                     epoch);
    fs_group_sync(scope);
}

/* A round on the team's own words, after fs_release. The bookkeeping hides behind the flight. */
FS_INLINE void fs_party_meet(fs_scope scope, fs_party *party)
{
    const uint64_t epoch = ++party->head.sync_epoch;
    fs_tell(scope, party, party->team->arrived, epoch);
    fs_group_sync(scope); /* every thread has read the old epoch */
    if (fs_group_rank(scope) == 0)
        party->team->head.sync_epoch = epoch;
    fs_hear(scope, party, party->team->arrived, epoch);
}

FS_INLINE void fs_party_sync(fs_scope scope, fs_party *party)
{
    fs_group_sync(scope);
    fs_release(scope, false);
    fs_party_meet(scope, party);
}

#include "audit.h"

/* A barrier if `complete`, else a sync. */
FS_INLINE void fs_barrier(fs_caller by, int handle, bool complete)
{
    fs_group_sync(by.scope);
    /* A round among all PEs orders everything before it against everything after it, so only a smaller team
     * needs the fence of a quiet. Meanwhile a block's other warps bring the team's head into the cache. */
    fs_release(by.scope, complete && handle != FS_TEAM_WORLD);
    fs_party party = fs_party_find(by, handle);
    fs_check_team(by.call, &party, handle);
    if (FS_UNLIKELY(party.head.spans) &&
        fs_audit_open(by, &party, handle, fs_stamp_of_barrier(FS_ON_SYMMETRIC, complete), 1)) {
        fs_far_barrier(by, handle, complete);
        fs_audit_close_far(by.scope, handle);
        return;
    }
    if (FS_UNLIKELY(fs_here()->networked && complete)) {
        fs_settle(by);
        fs_group_sync(by.scope);
        fs_release(by.scope, true); /* what the proxy has just completed, too */
        fs_party_reload(&party);
    }
    fs_party_meet(by.scope, &party);
}

#ifdef __CUDACC__
/* The first warp's fence covers the others, as in a block. */
FS_INLINE void fs_warpgroup_barrier(fs_caller by, int handle)
{
    fs_warpgroup_sync();
    if (fs_group_rank(FS_BLOCK) % 128 < 32)
        fs_barrier(by, handle, true);
    fs_warpgroup_sync();
}
#endif

#endif
