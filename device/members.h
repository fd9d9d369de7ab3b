/* Reaches all of a team's members, near and far, without the team's own flags. So any number of blocks can do
 * it at once. Data for a far member is written to a staging buffer in the heap, and then put from there. */
#ifndef FS_DEVICE_MEMBERS_H
#define FS_DEVICE_MEMBERS_H

#include "request_fifo.h"
#include "team.h"

#ifndef __CUDACC__
#include <math.h>
#endif

typedef struct fs_members {
    const char *call;
    fs_rank_map map;
    int team;
} fs_members;

/* With a `size` other than 0, the team must have that many members. */
FS_INLINE fs_members fs_members_of(fs_caller by, int team, int size)
{
    const fs_members members = {by.call, fs_rank_map_find(by, team), team};
    if (FS_UNLIKELY(members.map.size == 0 || (size != 0 && members.map.size != size)))
        fs_fail(by.call, FS_FAULT_TEAM, (uint64_t)team, 0);
    return members;
}

FS_INLINE int fs_members_pe(fs_members members, int rank)
{
    return fs_rank_map_pe(members.map, members.team, rank);
}

/* A near member's copy of `symmetric`, which is not checked, or else `staging`. */
FS_INLINE char *fs_members_near(fs_members members, int rank, const char *symmetric, char *staging)
{
    const int local_index = fs_local_index(fs_here(), fs_members_pe(members, rank));
    return local_index < 0 ? staging : fs_on_pe(symmetric, local_index);
}

/* For one thread, once the staging buffer is written. It is in use until the member answers. */
FS_INLINE void fs_members_put_staged(fs_members members, int rank, char *symmetric, const char *staging,
                                     size_t bytes, unsigned how)
{
    const fs_caller alone = {members.call, FS_THREAD};
    const int pe = fs_members_pe(members, rank);
    if (FS_UNLIKELY(fs_local_index(fs_here(), pe) < 0) && bytes > 0)
        fs_far_put(alone, symmetric, staging, bytes, pe, how);
}

/* For one thread, after a fence that releases the data. */
FS_INLINE void fs_members_flag(fs_members members, int rank, uint64_t *flag, uint64_t value)
{
    char *near = fs_members_near(members, rank, (char *)flag, NULL);
    if (FS_LIKELY(near))
        fs_store(near, value, 8);
    else
        fs_far_signal(members.call, flag, value, fs_members_pe(members, rank));
}

#endif
