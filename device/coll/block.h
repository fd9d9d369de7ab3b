/* Begins and ends a block's part of a collective that runs on a grid. Block 0 acts for the member, all
 * blocks listen to the others, and the last to finish stores the team's epochs.
 *
 * The members of a call on symmetric buffers begin with a barrier, as one group would. Those of a farside.h
 * call exchange a handshake in one LL round, from which all decide alike:
 *
 *   six packets:  | dest's offset, pool | source's offset, whether it offers zero copy | scale | */
#ifndef FS_DEVICE_COLL_BLOCK_H
#define FS_DEVICE_COLL_BLOCK_H

#include "block_move.h"
#include "pool.h"
#include "select.h"

typedef struct fs_member_state {
    char *dest;
    const char *source;
    int pool;
    bool offers_zero_copy, has_arrived;
} fs_member_state;

/* A block's ends of its two channels with one near member. */
typedef struct fs_mesh_ends {
    fs_channel_ends ends;
    char *their_slots, *own_slots;
    uint32_t *their_filled;
} fs_mesh_ends;

/* A reduction or a broadcast among the near members, each of which works on its entry of the block's
 * `ranges`. The block's schedule has a move with that member's other inputs and its outputs, its own dest
 * first. */
typedef struct fs_mesh_step {
    const char *source;
    char *dest;
    size_t longest; /* no member's range is longer */
    fs_reach reads, writes;
    int root;
    bool spares_root;   /* which copies its own source instead */
    bool overlaps;      /* the two shots use different channels, so one exchange serves both */
    bool only_receives; /* the other members' ranges are empty */
} fs_mesh_step;

enum { FS_BLOCK_LIST = FS_MESH_PES + FS_MOVE_BUFFERS };

/* What a block's threads share. They keep little else, since a move needs their registers. */
typedef struct fs_block {
    fs_local_team near;
    fs_plan plan;
    fs_mesh_step step;
    int index, launched, working; /* of the grid's blocks */
    int pool;
    uint32_t done, slot_bytes;
    uint64_t own_scale;
    fs_arithmetic arithmetic;
    fs_move move;
    fs_schedule schedule; /* within a node, only its move is used */
    fs_member_state members[FS_MESH_PES];
    uint64_t scales[FS_MESH_PES];
    fs_mesh_ends mesh[FS_MESH_PES];
    fs_span ranges[FS_MESH_PES];
    fs_listed_copy copies[2 * FS_MESH_PES];
    char *lists[2][FS_BLOCK_LIST], *schedule_lists[2][FS_BLOCK_LIST];
} fs_block;

/* For a kernel of the library that is about to wait for other PEs. A program's kernel that started now could
 * fill the GPU, and keep out one that those PEs wait for. */
FS_INLINE void fs_let_small_kernel_start(const char *call)
{
    if ((uintptr_t)call & FS_NEXT_IS_SMALL)
        fs_let_next_kernel_start();
}

FS_INLINE fs_signature fs_grid_signature(const fs_grid_call *c)
{
    return fs_signature_of(c->request.kind, c->is_anywhere ? FS_ON_ANY : FS_ON_SYMMETRIC, c->request);
}

/* With `own_scale` for all members' elements. */
FS_INLINE fs_arithmetic fs_grid_arithmetic(const fs_collective *r, int members, const uint64_t *own_scale)
{
    const bool is_scaled = fs_is_scaled(r->type, r->op);
    const fs_arithmetic a = {r->type, r->op > FS_XOR ? FS_SUM : r->op,
                             0,       is_scaled ? own_scale : NULL,
                             0,       r->op == FS_AVERAGE && !is_scaled ? members : 0};
    return a;
}

/* For one thread. */
FS_INLINE void fs_block_describe(fs_block *b, const fs_grid_call *c, int index, int launched)
{
    const fs_collective *r = &c->request;
    fs_team *team = fs_here()->teams + r->team;
    const bool fits = c->head.size <= FS_MESH_PES; /* or the grid is one block */
    b->index = index, b->launched = launched, b->plan = fs_plan_of(*r);
    b->arithmetic = fs_grid_arithmetic(r, c->members, &b->own_scale);
    b->own_scale =
        r->op != FS_PREMULTIPLIED_SUM
            ? c->scalar.bits
            : fs_scale_of(r->type, c->scalar.on_gpu ? fs_load_plain(c->scalar.on_gpu, FS_TYPE_BYTES(r->type))
                                                    : c->scalar.bits);
    b->move.inputs = b->lists[0], b->move.outputs = b->lists[1];
    b->schedule.move.inputs = fits ? b->schedule_lists[0] : team->buffer_lists[0];
    b->schedule.move.outputs = fits ? b->schedule_lists[1] : team->buffer_lists[1];
}

FS_INLINE fs_channel_pair *fs_pair_with(fs_team *team, int size, int block, int member)
{
    return &team->pairs[block * size + member];
}

/* Each job has a warp of its own, so that their latencies overlap. The host has checked the arguments of a
 * farside.h call. */
FS_INLINE void fs_block_begin(fs_caller by, fs_block *b, const fs_grid_call *c, int index, int launched)
{
    const unsigned rank = fs_group_rank(by.scope), threads = fs_group_size(by.scope);
    const int handle = c->request.team, size = c->head.size;
    fs_team *team = fs_here()->teams + handle;
    if (!c->is_anywhere) {
        fs_local_team local_team = fs_local_team_find(by, handle);
        fs_collective_check(by, &local_team, c->request.kind, c->request);
    }
    FS_NO_UNROLL
    for (int m = (int)rank; c->has_handshake && m < size; m += (int)threads)
        b->mesh[m].ends = fs_pair_with(team, size, index, m)->ends;
    if (rank == threads / 4)
        fs_block_describe(b, c, index, launched);
    if (rank == threads / 2)
        b->pool = index == 0 ? fs_pool_take(team, c->pools, launched) : FS_NO_POOL;
    if (rank + 1 == threads) {
        fs_local_team local_team =
            index == 0 ? fs_local_team_claim(by, handle) : fs_local_team_find(by, handle);
        local_team.hash = fs_signature_hash(fs_grid_signature(c));
        if (index == 0)
            fs_local_team_enter(by.scope, &local_team, fs_grid_signature(c),
                                fs_root_source(c->request.kind, c->request));
        local_team.head.ll_epoch += c->has_handshake,
            local_team.head.sync_epoch += !c->has_handshake && size > 1;
        b->near = local_team;
    }
    fs_group_sync(by.scope);
}

/* The opening barrier of a call on symmetric buffers. Returns whether this block has work. */
FS_INLINE bool fs_block_sync(fs_caller by, fs_block *b)
{
    const fs_local_team near = b->near;
    if (b->index == 0 && near.head.size > 1) {
        fs_release(by.scope, false);
        fs_arrive(by.scope, &near, near.team->arrived, near.head.sync_epoch);
    }
    if (fs_group_rank(by.scope) == 0) {
        if (b->index > 0)
            b->pool = fs_pool_await(by.call, near.team);
        b->working = b->pool == FS_NO_POOL ? 1 : b->launched;
    }
    fs_group_sync(by.scope);
    if (b->index >= b->working)
        return false;
    fs_await_arrivals(by.scope, &near, near.team->arrived, near.head.sync_epoch);
    return true;
}

enum { FS_HANDSHAKE_PACKETS = 6, FS_HANDSHAKE_SHIFT = 48 };

FS_INLINE void fs_block_handshake_send(const fs_local_team *local_team, const fs_block *b,
                                       const fs_grid_call *c, int member)
{
    const uint64_t offsets = ((uint64_t)1 << FS_HANDSHAKE_SHIFT) - 1;
    const uint32_t epoch = local_team->head.ll_epoch;
    const uint64_t words[] = {(fs_heap_offset(fs_here(), c->request.dest) & offsets) |
                                  (uint64_t)(b->pool + 1) << FS_HANDSHAKE_SHIFT,
                              (fs_heap_offset(fs_here(), c->request.source) & offsets) |
                                  (uint64_t)c->offers_zero_copy << FS_HANDSHAKE_SHIFT,
                              b->own_scale};
    char *to = fs_on_member(
        local_team, fs_pair_at(local_team, local_team->team->packets[epoch % 2], local_team->head.rank, 0),
        member);
    fs_publish_launch(); /* pairs with the acquire in fs_block_handshake_receive */
    FS_UNROLL
    for (size_t i = 0; i < FS_HANDSHAKE_PACKETS; i++)
        fs_store(to + 8 * i,
                 (uint64_t)fs_packet_flag(local_team, epoch, (int)(i % 2)) << 32 |
                     (uint32_t)(words[i / 2] >> i % 2 * 32),
                 8);
}

/* Gives up if this PE's other blocks are not admitted. */
FS_INLINE void fs_block_handshake_receive(const fs_local_team *local_team, fs_block *b, int member)
{
    const uint64_t offsets = ((uint64_t)1 << FS_HANDSHAKE_SHIFT) - 1;
    const uint32_t epoch = local_team->head.ll_epoch;
    const fs_vector *from = fs_pair_at(local_team, local_team->team->packets[epoch % 2], member, 0);
    uint64_t packets[FS_HANDSHAKE_PACKETS];
    for (unsigned polls = 0;; fs_local_team_pause(&polls, local_team)) {
        const bool is_refused = b->index > 0 && fs_pool_is_refused(local_team->team);
        uint32_t stale = fs_are_buffers_revoked();
        fs_load_pair(from, &packets[0], &packets[1]);
        fs_load_pair(from + 1, &packets[2], &packets[3]);
        packets[4] = fs_load(from + 2, 8), packets[5] = fs_load_acquire((const char *)(from + 2) + 8, 8);
        FS_UNROLL
        for (int i = 0; i < FS_HANDSHAKE_PACKETS; i++)
            stale |= (uint32_t)(packets[i] >> 32) ^ fs_packet_flag(local_team, epoch, i % 2);
        if (!stale)
            break;
        if (is_refused) {
            b->members[member].has_arrived = false;
            return;
        }
    }
    const uint64_t dest = packets[1] << 32 | (uint32_t)packets[0],
                   source = packets[3] << 32 | (uint32_t)packets[2];
    char *heap = fs_on_member(local_team, fs_here()->heap, member);
    const fs_member_state state = {heap + (dest & offsets), heap + (source & offsets),
                                   (int)(dest >> FS_HANDSHAKE_SHIFT) - 1, source >> FS_HANDSHAKE_SHIFT != 0,
                                   true};
    b->members[member] = state, b->scales[member] = packets[5] << 32 | (uint32_t)packets[4];
}

/* The opening exchange of a farside.h call. Returns whether this block has work. The members' blocks pair up,
 * so all members must have been admitted for any to use more than one. */
FS_INLINE bool fs_block_handshake(fs_caller by, fs_block *b, const fs_grid_call *c)
{
    const fs_local_team near = b->near, *local_team = &near;
    const int size = local_team->head.size, rank = (int)fs_group_rank(by.scope),
              threads = (int)fs_group_size(by.scope);
    FS_NO_UNROLL
    for (int m = rank; b->index == 0 && m < size; m += threads)
        fs_block_handshake_send(local_team, b, c, m);
    FS_NO_UNROLL
    for (int m = rank; m < size; m += threads)
        fs_block_handshake_receive(local_team, b, m);
    fs_group_sync(by.scope);
    bool have_arrived = true, have_pools = true;
    int last_pool = 0;
    FS_NO_UNROLL
    for (int m = 0; m < size; m++) {
        have_arrived &= b->members[m].has_arrived,
            have_pools &= have_arrived && b->members[m].pool != FS_NO_POOL;
        last_pool = have_pools && b->members[m].pool > last_pool ? b->members[m].pool : last_pool;
    }
    if (rank == 0) {
        b->working = have_pools ? b->launched : 1;
        b->slot_bytes = have_pools ? c->pool_slot_bytes[last_pool] : c->scratch_slot_bytes;
        if (c->request.op == FS_PREMULTIPLIED_SUM)
            b->arithmetic.scales = b->scales, b->arithmetic.scale_step = 1;
    }
    fs_group_sync(by.scope);
    return have_arrived && b->index < b->working;
}

/* The last block ends the call: with a barrier, if block 0 `needs_sync`. */
FS_INLINE void fs_block_end(fs_caller by, fs_block *b, const fs_grid_call *c, bool needs_sync)
{
    fs_group_sync(by.scope);
    if (fs_group_rank(by.scope) == 0)
        b->done = fs_pool_leave(b->near.team, b->index, b->launched, b->pool, needs_sync);
    fs_group_sync(by.scope);
    if (!b->done)
        return;
    fs_local_team near = b->near;
    near.hash = 0;
    if (fs_group_rank(by.scope) == 0)
        near.team->head.sync_epoch = near.head.sync_epoch, near.team->head.ll_epoch = near.head.ll_epoch;
    if (b->done & FS_DONE_WITH_SYNC && near.head.size > 1)
        fs_local_team_sync(by.scope, &near);
    else if (b->done & FS_DONE_WITH_SYNC) /* as the sync would, this releases the pool's ports */
        fs_publish_on_gpu();
    if (c->has_handshake)
        fs_ll_end_round(by.scope, fs_team_round(&near, near.head.ll_epoch), FS_LL_PAIRS);
    if (fs_group_rank(by.scope) == 0) {
        fs_pool_give_back(near.team, b->done);
        fs_set_calls_ended(near.team, near.head.calls_ended + 1);
    }
}

#endif
