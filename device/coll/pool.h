/* Admits a kernel's blocks. Blocks that wait for other members hold their multiprocessors, so grids of
 * different teams could fill the GPUs of two PEs and wait for each other. Therefore a kernel runs on all its
 * blocks only if it takes one of a few pools, which also hold its channels' slots. It tries for a limited
 * time. If it fails, its other blocks leave at once, and the first does all the work with the team's scratch.
 *
 *   block 0:     try the locks;  post the outcome in `admission`
 *   each block:  ...  add to `blocks_done`;  the last gives the pool back, and resets both words */
#ifndef FS_DEVICE_COLL_POOL_H
#define FS_DEVICE_COLL_POOL_H

#include "../launches.h"
#include "../team.h"

/* `admission` is 0 until it holds the pool, or FS_NO_POOL, plus FS_ADMISSION_BIAS. */
enum { FS_ADMISSION_BIAS = 2 };

FS_INLINE char *fs_pool_memory(fs_team *team, int pool)
{
    return pool == FS_NO_POOL ? team->scratch : fs_here()->workspace->pools + fs_pool_start(pool);
}

/* For one thread of block 0. */
FS_INLINE int fs_pool_take(fs_team *team, fs_pool_choice choice, int blocks)
{
    int pool = FS_NO_POOL;
    if (blocks == 1)
        return pool;
    FS_NO_UNROLL
    for (unsigned tries = 0; pool == FS_NO_POOL && tries < choice.tries; tries++) {
        FS_NO_UNROLL
        for (int i = choice.first; pool == FS_NO_POOL && i < choice.first + choice.count; i++)
            if (fs_modify_on_gpu(&fs_here()->workspace->pool_locks[i], FS_ATOMIC_COMPARE_SWAP, 1) == 0)
                pool = i;
    }
    fs_publish_launch(); /* passes the last holder's release on to the acquire in fs_pool_await */
    fs_store(&team->admission, (uint32_t)(pool + FS_ADMISSION_BIAS), 4);
    return pool;
}

/* For one thread of another block. */
FS_INLINE int fs_pool_await(const char *call, fs_team *team)
{
    uint32_t admission;
    for (unsigned polls = 0; !(admission = (uint32_t)fs_load_acquire(&team->admission, 4));)
        fs_pause(&polls, fs_for_team(call, team));
    return (int)admission - FS_ADMISSION_BIAS;
}

FS_INLINE bool fs_pool_is_refused(const fs_team *team)
{
    return fs_load(&team->admission, 4) == FS_NO_POOL + FS_ADMISSION_BIAS;
}

/* What block 0 adds to `blocks_done`, for the last block to act on. */
enum { FS_DONE_BLOCKS = 0xffff, FS_DONE_WITH_SYNC = 1 << 16, FS_DONE_POOL_SHIFT = 17 };

/* For one thread, after its block's last sync. Returns 0 unless that block is the last. With `needs_sync`,
 * that one has then acquired the others' work. */
FS_INLINE uint32_t fs_pool_leave(fs_team *team, int block, int blocks, int pool, bool needs_sync)
{
    uint32_t done =
        1 +
        (block > 0 ? 0 : (uint32_t)(pool + 1) << FS_DONE_POOL_SHIFT | (needs_sync ? FS_DONE_WITH_SYNC : 0));
    if (blocks == 1)
        return done;
    if (needs_sync) /* this and the next pair with the last block's add */
        fs_publish_on_gpu();
    else
        fs_publish_launch();
    done += fs_modify_on_gpu(&team->blocks_done, FS_ATOMIC_ADD, done);
    return (int)(done & FS_DONE_BLOCKS) < blocks ? 0 : done;
}

/* For one thread of the last block. */
FS_INLINE void fs_pool_give_back(fs_team *team, uint32_t done)
{
    fs_publish_launch(); /* the slots have been read; pairs with the next holder's compare-and-swap */
    if (done >> FS_DONE_POOL_SHIFT)
        fs_store(&fs_here()->workspace->pool_locks[(done >> FS_DONE_POOL_SHIFT) - 1], 0, 4);
    fs_store(&team->blocks_done, 0, 4), fs_store(&team->admission, 0, 4);
}

#endif
