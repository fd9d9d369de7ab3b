/* A kernel's side of a collective whose team spans nodes. The proxy runs the algorithm (host/coll/conduct.c),
 * so that kernels carry none of it. It hands the group chores: copies and reductions that only the GPU can
 * do. The two take turns at the team's desk, a mailbox in pinned host memory:
 *
 *   kernel:  write the request;  post it           do the chore;  give the turn back
 *   proxy:                        write a chore;  give the turn                       ...  the last chore */
#ifndef FS_DEVICE_DESK_H
#define FS_DEVICE_DESK_H

#include "request_fifo.h"

#ifndef FS_NATIVE_NETWORK

/* The group reads a copy in GPU memory, since its loads across the bus would queue up. */
FS_INLINE fs_chore fs_desk_chore(int team)
{
    fs_vector parts[FS_CHORE_VECTORS];
    fs_chore chore;
    FS_UNROLL
    for (size_t i = 0; i < FS_CHORE_VECTORS; i++)
        parts[i] = fs_here()->teams[team].chore[i];
    memcpy(&chore, parts, sizeof chore);
    return chore;
}

/* For one thread. `code` is the request that begins the collective, or 0 once it has begun. */
FS_INLINE void fs_desk_yield(const char *call, int team, unsigned code)
{
    uint64_t *turn = &fs_here()->fifo->desks[team].turn;
    /* Releases the group's writes to the proxy's acquire of the turn, and so to the other members. */
    fs_store_release(turn, FS_PROXYS_TURN, 8);
    if (code)
        fs_fifo_post(code, NULL, (uint64_t)team, 0, 0);
    for (unsigned polls = 0;
         fs_load_acquire(turn, 8) != FS_KERNELS_TURN;) /* pairs with the proxy's release */
        fs_pause(&polls, fs_for_team(call, fs_here()->teams + team));
}

FS_INLINE void fs_desk_fetch_chore(int team)
{
    fs_vector parts[FS_CHORE_VECTORS];
    FS_UNROLL
    for (size_t i = 0; i < FS_CHORE_VECTORS; i++)
        parts[i] = fs_load_vector((const fs_vector *)&fs_here()->fifo->desks[team].chore + i);
    FS_UNROLL
    for (size_t i = 0; i < FS_CHORE_VECTORS; i++)
        fs_here()->teams[team].chore[i] = parts[i];
}

/* Presets an empty last chore, which the rest of the group finds if the job fails and this thread exits in
 * its wait. */
FS_INLINE void fs_desk_set_last_chore(int team)
{
    fs_chore *chore = (fs_chore *)fs_here()->teams[team].chore;
    chore->kind = FS_CHORE_NONE, chore->last = 1;
}

/* For one thread: yields, and then fetches the next chore if a collective has any. */
FS_OUTLINE void fs_desk_take_turn(const char *call, int team, unsigned code)
{
    const bool has_chores = code == 0 || code == FS_FAR_COLLECTIVE;
    if (has_chores)
        fs_desk_set_last_chore(team);
    fs_desk_yield(call, team, code);
    if (has_chores)
        fs_desk_fetch_chore((int)fs_opaque32((unsigned)team));
}

FS_INLINE void fs_far_barrier(fs_caller by, int team, bool complete)
{
    if (fs_group_rank(by.scope) == 0)
        fs_desk_take_turn(by.call, team, complete ? FS_FAR_BARRIER : FS_FAR_SYNC);
    fs_group_sync(by.scope);
}

FS_INLINE void fs_chore_copy(fs_sides sides, fs_chore c, unsigned rank, unsigned threads)
{
    if (c.unit == 16) {
        fs_copy_vectors(sides, c.dest, c.source, c.count * 16, 4, rank, threads);
        return;
    }
    FS_NO_UNROLL
    for (size_t i = rank; i < c.count; i += threads)
        fs_write(sides, c.dest + i * c.dest_step, fs_read(sides, c.source + i * c.source_step, c.unit),
                 c.unit);
}

FS_OUTLINE void fs_desk_copy(fs_scope scope, int team)
{
    const fs_chore chore = fs_desk_chore(team);
    if (chore.kind == FS_CHORE_GIVE)
        fs_chore_copy(FS_TO_PEER, chore, fs_group_rank(scope), fs_group_size(scope));
    else
        fs_chore_copy(FS_FROM_PEER, chore, fs_group_rank(scope), fs_group_size(scope));
}

#endif
#endif
