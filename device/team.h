/* Team queries, and the barrier among near members: one round in which every member signals every other.
 *
 *   a flag:    | epoch, 4 bytes | the call signature's hash, 4 bytes |
 *   member r:  fence;  for each member m: m.arrived[r] = flag;
 *              for each member m: wait until arrived[m] is this flag, or one of the next epoch
 *
 * Each word has one writer, which is never more than a round ahead, so nothing is reset. Epochs live in the
 * fs_team, where the replay of a CUDA graph finds the current one. */
#ifndef FS_DEVICE_TEAM_H
#define FS_DEVICE_TEAM_H

#include "agreement.h"
#include "wait.h"

/* Its size is 0 if the handle names no team of this PE. */
FS_INLINE fs_rank_map fs_rank_map_find(fs_caller by, int handle)
{
    const fs_rank_map none = {0, 0, 0, 0};
    if (FS_LIKELY(fs_is_in_table(handle)))
        return fs_here()->teams[handle].rank_map;
    fs_n_pes(by);
    return none;
}

FS_INLINE int fs_rank_map_pe(fs_rank_map rank_map, int handle, int rank)
{
    return rank_map.step ? rank_map.start + rank * rank_map.step : fs_here()->teams[handle].pes[rank];
}

FS_INLINE int fs_team_n_pes(fs_caller by, int handle)
{
    const int size = fs_rank_map_find(by, handle).size;
    return size ? size : -1;
}

FS_INLINE int fs_team_my_pe(fs_caller by, int handle)
{
    const fs_rank_map rank_map = fs_rank_map_find(by, handle);
    return rank_map.size ? rank_map.rank : -1;
}

FS_INLINE int fs_team_translate_pe(fs_caller by, int from_handle, int rank, int to_handle)
{
    const fs_rank_map from = fs_rank_map_find(by, from_handle), to = fs_rank_map_find(by, to_handle);
    if (rank < 0 || rank >= from.size)
        return -1;
    const int pe = fs_rank_map_pe(from, from_handle, rank);
    if (to.step) {
        const int index = (pe - to.start) / to.step;
        return index >= 0 && index < to.size && to.start + index * to.step == pe ? index : -1;
    }
    for (int index = 0; index < to.size; index++)
        if (fs_rank_map_pe(to, to_handle, index) == pe)
            return index;
    return -1;
}

/* Whether a near rank has taken back the buffers that its handshakes and grants offered. A kernel then goes
 * on waiting, until the host ends the failed job. See fs_exports_revoke. */
FS_INLINE bool fs_are_buffers_revoked(void)
{
    return fs_load(&fs_here()->workspace->buffers_revoked, 4) != 0;
}

/* A group's first warp is its leader warp, which fences and sends the flags. */
enum { FS_LEADER_LANES = 32 };

FS_INLINE int fs_leader_lanes(fs_scope scope)
{
    return (int)fs_min(fs_group_size(scope), FS_LEADER_LANES);
}

/* The ranks that each lane of a group's leader warp serves. Other threads have none. */
#define FS_FOR_LEADER_LANES(rank, scope, size)                                                      \
    FS_NO_UNROLL                                                                                    \
    for (int rank = fs_group_rank(scope) < FS_LEADER_LANES ? (int)fs_group_rank(scope) : INT32_MAX; \
         rank < (size); rank += fs_leader_lanes(scope))

/* Releases all that the group did before its last sync to the other members' acquire loads in
 * fs_await_arrivals. */
FS_INLINE void fs_release(fs_scope scope, bool complete)
{
    if (fs_group_rank(scope) >= FS_LEADER_LANES)
        return;
    if (complete)
        fs_complete();
    else
        fs_publish();
}

FS_INLINE void fs_arrive(fs_scope scope, const fs_local_team *local_team, uint64_t *arrived, uint32_t epoch)
{
    if (fs_group_rank(scope) >= FS_LEADER_LANES)
        return;
    FS_NO_UNROLL
    for (int m = (int)fs_group_rank(scope); m < local_team->head.size; m += fs_leader_lanes(scope))
        if (m != local_team->head.rank)
            fs_store(fs_on_member(local_team, arrived + local_team->head.rank, m),
                     (uint64_t)epoch << 32 | local_team->hash, 8);
}

/* A member that is in the next round has found that all hashes of this one were the same. */
FS_INLINE bool fs_has_arrived(uint64_t flag, uint32_t epoch, uint32_t hash)
{
    return flag == ((uint64_t)epoch << 32 | hash) || (uint32_t)(flag >> 32) == epoch + 1;
}

FS_INLINE void fs_await_arrivals(fs_scope scope, const fs_local_team *local_team, const uint64_t *arrived,
                                 uint32_t epoch)
{
    FS_NO_UNROLL
    for (int m = (int)fs_group_rank(scope); m < local_team->head.size; m += (int)fs_group_size(scope))
        for (unsigned polls = 0; m != local_team->head.rank &&
                                 !fs_has_arrived(fs_load_acquire(arrived + m, 8), epoch, local_team->hash) &&
                                 !fs_has_failed();)
            fs_local_team_pause(&polls, local_team);
    fs_group_sync(scope);
}

/* One round on the team's own flags, after fs_release. The epoch is stored while the flags are in transit. */
FS_INLINE void fs_barrier_round(fs_scope scope, fs_local_team *local_team)
{
    if (fs_has_failed()) /* or the others would take this member's part as done */
        return;
    const uint32_t epoch = ++local_team->head.sync_epoch;
    fs_arrive(scope, local_team, local_team->team->arrived, epoch);
    fs_group_sync(scope); /* every thread has read the old epoch */
    if (fs_group_rank(scope) == 0)
        local_team->team->head.sync_epoch = epoch;
    fs_await_arrivals(scope, local_team, local_team->team->arrived, epoch);
}

FS_INLINE void fs_local_team_sync(fs_scope scope, fs_local_team *local_team)
{
    fs_group_sync(scope);
    fs_release(scope, false);
    fs_barrier_round(scope, local_team);
}

#endif
