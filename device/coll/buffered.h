/* The buffered algorithm (`staged` to users), for large collectives on buffers that no peer can reach. Each
 * channel, one thread block, moves its part of the data through symmetric scratch memory, and communicates
 * only with the same channel of the other members:
 *
 *   for each chunk:  copy in;  barrier;  two-shot on the scratch;  barrier;  copy out
 *
 * The scratch is a piece of the pool that all teams share, if every member can lock that piece at once.
 * Nobody waits for the lock, so teams cannot deadlock over it: a channel that fails to get it uses its own
 * small spare buffer, and tries again for the next chunk. */
#ifndef FS_DEVICE_COLL_BUFFERED_H
#define FS_DEVICE_COLL_BUFFERED_H

#include "two_shot.h"

typedef struct fs_channel_call {
    fs_local_team local_team;
    fs_channel *channel;
    uint32_t *lock;
    uint32_t epoch;
} fs_channel_call;

FS_INLINE void fs_channel_barrier(fs_scope scope, fs_channel_call *state)
{
    fs_group_sync(scope);
    fs_release(scope, false);
    fs_arrive(scope, &state->local_team, state->channel->arrived, ++state->epoch);
    fs_await_arrivals(scope, &state->local_team, state->channel->arrived, state->epoch);
}

/* Whether every member got its piece of the pool. The chunk's barriers keep has_pool from changing until all
 * have read it. */
FS_INLINE bool fs_channel_try_pool(fs_scope scope, fs_channel_call *state)
{
    bool mine = false;
    uint64_t all = 1;
    if (fs_group_rank(scope) == 0) {
        mine = fs_modify(state->lock, FS_ATOMIC_COMPARE_SWAP, 1, 0, 4) == 0;
        fs_order(); /* pairs with the last holder's release */
        fs_store(&state->channel->has_pool, mine, 8);
    }
    fs_channel_barrier(scope, state);
    for (int m = 0; m < state->local_team.head.size; m++)
        all &= fs_load(fs_on_member(&state->local_team, &state->channel->has_pool, m), 8);
    if (mine && !all)
        fs_store_release(state->lock, 0, 4); /* passes the last holder's release on to the next holder */
    return all;
}

/* `p` covers one chunk, whose shares lie `pitch` apart in the scratch. */
FS_INLINE void fs_channel_chunk(fs_scope scope, fs_channel_call *state, fs_plan p, char *scratch,
                                size_t pitch)
{
    const int size = state->local_team.head.size;
    fs_plan inner = p;
    if (!fs_gathers(p.kind)) {
        int shares = p.kind == FS_REDUCE_SCATTER ? size : 1;
        if (p.kind == FS_BROADCAST && state->local_team.head.rank != p.root)
            shares = 0;
        FS_NO_UNROLL
        for (int m = 0; m < shares; m++)
            fs_copy(scope, FS_TO_PEER, scratch + (size_t)m * pitch, p.source + (size_t)m * p.source_pitch,
                    p.bytes);
        inner.source = scratch, inner.source_pitch = pitch;
    }
    if (p.kind != FS_REDUCE_SCATTER)
        inner.dest = scratch, inner.dest_pitch = pitch;
    fs_channel_barrier(scope, state);
    fs_two_shot_move(scope, &state->local_team, inner.kind, inner, false);
    fs_channel_barrier(scope, state);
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
FS_INLINE void fs_buffered(fs_caller by, fs_collective r, int index, int channels)
{
    fs_channel_call state;
    state.local_team = index == 0 ? fs_local_team_begin(by, r.team) : fs_local_team_open(by, r.team);
    state.channel = &state.local_team.team->channels[index];
    state.lock = &fs_here()->workspace->pool_lock[index];
    if (index == 0)
        fs_local_team_enter(by.scope, &state.local_team, fs_signature_of(r.kind, FS_ON_ANY, r), 0);
    else if (fs_is_last_thread(by.scope) &&
             fs_take_ticket(&state.channel->calls_begun) != state.channel->calls_ended)
        fs_fail(by.call, FS_FAULT_BUSY, (uintptr_t)state.local_team.team, 0);
    state.epoch = state.channel->epoch;
    const fs_plan whole = fs_plan_check(by.call, &state.local_team, r);
    const fs_span part = fs_slice(whole.bytes, index, channels);
    const unsigned shares =
        r.kind == FS_REDUCE || r.kind == FS_BROADCAST ? 1 : (unsigned)state.local_team.head.size;
    bool pooled = false;
    FS_NO_UNROLL
    for (size_t done = 0; done < part.count;) {
        pooled = pooled || fs_channel_try_pool(by.scope, &state);
        const size_t pitch = (pooled ? FS_POOL_BYTES : FS_SPARE_BYTES) / shares & ~(size_t)15;
        const fs_plan chunk = fs_plan_part(whole, part.first + done, fs_min(pitch, part.count - done));
        fs_channel_chunk(by.scope, &state, chunk,
                         pooled ? fs_here()->workspace->pool[index] : state.channel->spare, pitch);
        done += chunk.bytes;
    }
    if (part.count > 0 && fs_group_rank(by.scope) == 0) {
        state.channel->epoch = state.epoch;
        if (pooled)
            fs_store_release(state.lock, 0, 4); /* pairs with the fence in fs_channel_try_pool */
    }
    if (index == 0)
        fs_local_team_leave(by.scope, &state.local_team);
    else if (fs_is_last_thread(by.scope))
        state.channel->calls_ended++;
}

#endif
