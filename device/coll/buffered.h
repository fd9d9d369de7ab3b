/* Large collectives on buffers that no peer can reach. Each channel, a block of its own, pipes its part of
 * the data through symmetric scratch, and speaks only to the same channel of the other members:
 *
 *   for each chunk:  copy in;  meet;  the direct algorithm on the scratch;  meet;  copy out
 *
 * The scratch is a piece of the pool that all teams share, if every member can lock that piece at once.
 * Nobody waits for it, so teams cannot deadlock over it: the loser works through its own small spare, and
 * bids again for the next chunk. */
#ifndef FS_DEVICE_COLL_BUFFERED_H
#define FS_DEVICE_COLL_BUFFERED_H

#include "two_shot.h"

typedef struct fs_stage {
    fs_party party;
    fs_channel *channel;
    uint32_t *lock;
    uint32_t epoch;
} fs_stage;

FS_INLINE void fs_stage_meet(fs_scope scope, fs_stage *stage)
{
    fs_group_sync(scope);
    fs_release(scope, false);
    fs_tell(scope, &stage->party, stage->channel->arrived, ++stage->epoch);
    fs_hear(scope, &stage->party, stage->channel->arrived, stage->epoch);
}

/* Whether every member got its piece of the pool. The chunk's meets keep has_pool still until all have read
 * it. */
FS_INLINE bool fs_stage_bid(fs_scope scope, fs_stage *stage)
{
    bool mine = false;
    uint64_t all = 1;
    if (fs_group_rank(scope) == 0) {
        mine = fs_modify(stage->lock, FS_ATOMIC_COMPARE_SWAP, 1, 0, 4) == 0;
        fs_order(); /* pairs with the last holder's release */
        fs_store(&stage->channel->has_pool, mine, 8);
    }
    fs_stage_meet(scope, stage);
    for (int m = 0; m < stage->party.head.size; m++)
        all &= fs_load(fs_on_member(&stage->party, &stage->channel->has_pool, m), 8);
    if (mine && !all)
        fs_store_release(stage->lock, 0, 4); /* passes the last holder's release on to the next bid */
    return all;
}

/* `p` covers one chunk, whose shares lie `pitch` apart in the scratch. */
FS_INLINE void fs_stage_chunk(fs_scope scope, fs_stage *stage, fs_plan p, char *scratch, size_t pitch)
{
    const int size = stage->party.head.size;
    fs_plan inner = p;
    if (!fs_gathers(p.kind)) {
        int shares = p.kind == FS_REDUCE_SCATTER ? size : 1;
        if (p.kind == FS_BROADCAST && stage->party.head.rank != p.root)
            shares = 0;
        FS_NO_UNROLL
        for (int m = 0; m < shares; m++)
            fs_copy(scope, FS_TO_PEER, scratch + (size_t)m * pitch, p.source + (size_t)m * p.source_pitch,
                    p.bytes);
        inner.source = scratch, inner.source_pitch = pitch;
    }
    if (p.kind != FS_REDUCE_SCATTER)
        inner.dest = scratch, inner.dest_pitch = pitch;
    fs_stage_meet(scope, stage);
    fs_direct_move(scope, &stage->party, inner.kind, inner, false);
    fs_stage_meet(scope, stage);
    if (p.kind != FS_REDUCE_SCATTER) {
        FS_NO_UNROLL
        for (int m = 0; m < (fs_gathers(p.kind) ? size : 1); m++)
            fs_copy(scope, FS_FROM_PEER, p.dest + (size_t)m * p.dest_pitch, scratch + (size_t)m * pitch,
                    p.bytes);
    }
    fs_group_sync(scope);
}

/* Runs channel `index` of `channels`. The team has at most FS_CHANNEL_PES members. The first channel compares
 * the arguments for all, since the kernel cannot end before it. */
FS_INLINE void fs_staged(fs_caller by, fs_collective r, int index, int channels)
{
    fs_stage stage;
    stage.party = index == 0 ? fs_party_begin(by, r.team) : fs_party_open(by, r.team);
    stage.channel = &stage.party.team->channels[index];
    stage.lock = &fs_here()->commons->pool_lock[index];
    if (index == 0)
        fs_party_enter(by.scope, &stage.party, fs_stamp_of(r.kind, FS_ON_ANY, r), 0);
    else if (fs_is_last_thread(by.scope) &&
             fs_take_ticket(&stage.channel->calls_begun) != stage.channel->calls_ended)
        fs_fail(by.call, FS_FAULT_BUSY, (uintptr_t)stage.party.team, 0);
    stage.epoch = stage.channel->epoch;
    const fs_plan whole = fs_plan_check(by.call, &stage.party, r);
    const fs_span part = fs_slice(whole.bytes, index, channels);
    const unsigned shares =
        r.kind == FS_REDUCE || r.kind == FS_BROADCAST ? 1 : (unsigned)stage.party.head.size;
    bool pooled = false;
    FS_NO_UNROLL
    for (size_t done = 0; done < part.count;) {
        pooled = pooled || fs_stage_bid(by.scope, &stage);
        const size_t pitch = (pooled ? FS_POOL_BYTES : FS_SPARE_BYTES) / shares & ~(size_t)15;
        const fs_plan chunk = fs_plan_part(whole, part.first + done, fs_min(pitch, part.count - done));
        fs_stage_chunk(by.scope, &stage, chunk,
                       pooled ? fs_here()->commons->pool[index] : stage.channel->spare, pitch);
        done += chunk.bytes;
    }
    if (part.count > 0 && fs_group_rank(by.scope) == 0) {
        stage.channel->epoch = stage.epoch;
        if (pooled)
            fs_store_release(stage.lock, 0, 4); /* pairs with the next bid */
    }
    if (index == 0)
        fs_party_leave(by.scope, &stage.party);
    else if (fs_is_last_thread(by.scope))
        stage.channel->calls_ended++;
}

#endif
