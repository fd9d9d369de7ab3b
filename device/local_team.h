/* Looks up a team for one call, and addresses its near members. */
#ifndef FS_DEVICE_LOCAL_TEAM_H
#define FS_DEVICE_LOCAL_TEAM_H

#include "address.h"

/* A team's near members during one call. */
typedef struct fs_local_team {
    fs_team *team;
    fs_team_head head; /* a copy, whose epochs the call keeps up to date */
    const char *call;
    uint32_t hash, ticket; /* see agreement.h */
} fs_local_team;

/* On the host `calls_ended` is atomic: one thread may be storing it while others, which do not use it, copy
 * the header. */
FS_INLINE fs_team_head fs_head_of(const fs_team *team)
{
#ifdef __CUDACC__
    return team->head;
#else
    const fs_team_head *h = &team->head;
    return (fs_team_head){h->size,
                          h->rank,
                          h->start,
                          h->step,
                          h->sync_epoch,
                          h->ll_epoch,
                          __atomic_load_n(&h->calls_ended, __ATOMIC_RELAXED),
                          h->lane_pairs,
                          h->is_multi_node,
                          h->ll_limit};
#endif
}

FS_INLINE void fs_set_calls_ended(fs_team *team, uint32_t count)
{
#ifdef __CUDACC__
    team->head.calls_ended = count;
#else
    __atomic_store_n(&team->head.calls_ended, count, __ATOMIC_RELAXED);
#endif
}

/* Reads the header again after a step, so that the step need not keep it in registers. The group must have
 * synchronised since an epoch last changed. */
FS_INLINE void fs_local_team_reload(fs_local_team *local_team)
{
    local_team->head = fs_head_of(local_team->team);
}

/* For a handle that is in range. */
FS_INLINE fs_local_team fs_local_team_of(fs_caller by, int handle)
{
    const fs_local_team local_team = {fs_here()->teams + handle, fs_head_of(fs_here()->teams + handle),
                                      by.call, 0, 0};
    return local_team;
}

FS_INLINE bool fs_is_in_table(int handle)
{
    return (unsigned)handle < (unsigned)fs_here()->max_teams;
}

/* Fails the job if the handle names no team of this PE. */
FS_INLINE fs_local_team fs_local_team_find(fs_caller by, int handle)
{
    if (FS_LIKELY(fs_is_in_table(handle))) {
        const fs_local_team local_team = fs_local_team_of(by, handle);
        if (FS_LIKELY(local_team.head.size != 0))
            return local_team;
    }
    fs_n_pes(by);
    fs_fail(by.call, FS_FAULT_TEAM, (uint64_t)handle, 0);
    const fs_local_team none = {NULL, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, by.call, 0, 0};
    return none;
}

/* Joins a collective that has begun: synchronises the group, and reads the epochs. */
FS_INLINE fs_local_team fs_local_team_open(fs_caller by, int handle)
{
    fs_group_sync(by.scope);
    return fs_local_team_find(by, handle);
}

FS_INLINE int fs_member(const fs_local_team *local_team, int rank)
{
    return local_team->head.step ? local_team->head.start + rank * local_team->head.step
                                 : local_team->team->members[rank];
}

/* The rank that is `steps` after this PE's, wrapping around. */
FS_INLINE int fs_member_after(const fs_local_team *local_team, int steps)
{
    const int rank = local_team->head.rank + steps;
    return rank < local_team->head.size ? rank : rank - local_team->head.size;
}

/* A member's copy of something in this PE's slot. */
FS_INLINE char *fs_on_member(const fs_local_team *local_team, const void *address, int rank)
{
    return fs_on_pe(address, fs_member(local_team, rank));
}

#endif
