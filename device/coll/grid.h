/* Runs a collective with equal shares as one kernel of several blocks, for the stream calls. Each function
 * that has a caller is a whole kernel's work for one block. */
#ifndef FS_DEVICE_COLL_GRID_H
#define FS_DEVICE_COLL_GRID_H

#include "zero_copy.h"

/* Divides a call that passes through channels. Returns whether it passes whole shares. */
FS_OUTLINE bool fs_grid_divide(fs_block *b, bool is_one_shot)
{
    FS_IS_SHARED(b);
    const fs_plan *p = &b->plan;
    const int size = b->near.head.size, rank = b->near.head.rank;
    const bool is_sliced = fs_is_sliced(p->kind) && !is_one_shot;
    const bool passes_shares = !fs_reduces(p->kind) && !is_sliced;
    FS_NO_UNROLL
    for (int m = (int)(fs_group_size(FS_BLOCK) - 1 - fs_group_rank(FS_BLOCK)); m < size;
         m += (int)fs_group_size(FS_BLOCK)) {
        const fs_span share = {(size_t)m * p->source_pitch,
                               fs_is_to_root(p->kind) && m != p->root ? 0 : p->bytes};
        const fs_span theirs = is_sliced ? fs_own_slice(p->kind, p->bytes, p->root, m, size) : share;
        const fs_span part = fs_slice(theirs.count, b->index, b->working);
        b->ranges[m].first = passes_shares ? (size_t)m : theirs.first + part.first,
        b->ranges[m].count = part.count;
    }
    fs_group_sync(FS_BLOCK);
    if (passes_shares)
        return true;
    if (fs_group_rank(FS_BLOCK) == 0) {
        const fs_reach writes = !is_sliced ? FS_OWN : fs_is_to_root(p->kind) ? FS_NEAR_ROOT : FS_ALL_NEAR;
        fs_mesh_step step = {p->source,
                             p->dest,
                             0,
                             p->kind == FS_BROADCAST ? FS_NEAR_ROOT : FS_ALL_NEAR,
                             writes,
                             p->root,
                             p->kind == FS_BROADCAST && size > 1,
                             is_sliced && p->kind != FS_REDUCE,
                             !is_sliced && fs_is_to_root(p->kind) && rank == p->root};
        FS_NO_UNROLL
        for (int m = 0; m < size; m++)
            step.longest = b->ranges[m].count > step.longest ? b->ranges[m].count : step.longest;
        b->step = step;
    }
    if (fs_is_last_thread(FS_BLOCK)) {
        fs_move *own = &b->schedule.move;
        own->outputs[0] =
            (char *)((uintptr_t)p->dest + b->ranges[rank].first - (size_t)rank * p->source_pitch);
        own->has_local_output = fs_plan_writes_dest(&b->near, *p), own->output_count = own->has_local_output;
        own->input_count = own->source_count = 0, own->gives_partial = false,
        own->reduces = fs_reduces(p->kind);
    }
    fs_group_sync(FS_BLOCK);
    return false;
}

/* A team within a node. In a farside.h call the blocks that pair up also end together. */
FS_INLINE void fs_grid_node(fs_caller by, fs_block *b, const fs_grid_call *c, int index, int blocks)
{
    fs_block_begin(by, b, c, index, blocks);
    const bool works = c->has_handshake ? fs_block_handshake(by, b, c) : fs_block_sync(by, b);
    const bool is_zero_copy = works && (!c->has_handshake || fs_zero_copy_is_agreed(b));
    fs_let_next_kernel_start();
    if (index == 0)
        fs_record_algorithm(by.scope, &b->near, c->request.kind, is_zero_copy ? FS_TWO_SHOT : c->algorithm);
    if (works && c->has_handshake)
        fs_mesh_open(b);
    if (is_zero_copy) {
        fs_zero_copy(b, c->has_handshake ? b->members : NULL, fs_defers_result(c->request, c->head.rank));
        if (c->has_handshake) {
            fs_mesh_exchange(b, 0, c->request.kind != FS_REDUCE_SCATTER && c->request.kind != FS_SCATTER);
            fs_mesh_commit(b, 1);
        }
    } else if (works && fs_grid_divide(b, c->algorithm == FS_ONE_SHOT)) {
        fs_mesh_copy(b);
    } else if (works) {
        fs_mesh_reduce(b);
    }
    fs_block_end(by, b, c, works && !c->has_handshake);
}

/* The work of a call on symmetric buffers, between syncs that other kernels make. It never waits. */
FS_INLINE void fs_grid_move(fs_caller by, fs_block *b, const fs_grid_call *c, int index, int blocks)
{
    const fs_local_team near = {fs_here()->teams + c->request.team, c->head, by.call, 0, 0};
    if (fs_group_rank(by.scope) == 0)
        fs_block_describe(b, c, index, blocks), b->working = blocks, b->near = near;
    fs_group_sync(by.scope);
    fs_zero_copy(b, NULL, fs_defers_result(c->request, c->head.rank));
}

/* For one thread, after the near members' first exchange. */
FS_OUTLINE void fs_grid_start_schedule(fs_block *b)
{
    fs_schedule *s = &b->schedule;
    fs_team *team = s->team;
    if (b->index == 0)
        fs_route_record(s);
    if (b->index == 0 && fs_schedule_needs_barrier(s)) {
        fs_route_open(&team->schedule, s->call, team, s->check);
        fs_leaders_barrier(&team->schedule, 0);
    }
    fs_route_use_port(s, b->working > 1 ? &fs_here()->workspace->stripe_ports[b->index] : &team->far.port);
    fs_schedule_find_root(s);
    s->stripe += b->index, s->stripe_step = b->working;
    b->arithmetic.widening = s->geometry.widening;
    if (b->arithmetic.scales && !fs_schedule_has_near(s))
        b->arithmetic.scales = &b->own_scale, b->arithmetic.scale_step = 0;
}

FS_INLINE void fs_grid_run_schedule(fs_block *b)
{
    fs_schedule *s = &b->schedule;
    const int size = b->near.head.size, rank = (int)fs_group_rank(FS_BLOCK);
    if (s->access == FS_BY_CHANNELS && s->algorithm == FS_PAIRWISE) {
        const fs_hierarchy *hierarchy = &s->team->far.hierarchy;
        FS_NO_UNROLL
        for (int m = rank; m < size; m += (int)fs_group_size(FS_BLOCK))
            b->ranges[m].first =
                (size_t)fs_rank_at_position(hierarchy, hierarchy->position - b->near.head.rank + m);
        fs_group_sync(FS_BLOCK);
        fs_mesh_copy(b);
    }
    FS_NO_UNROLL
    while (fs_schedule_advance(FS_BLOCK, s->request.kind, s)) {
        const fs_mesh_step step = {s->source,
                                   s->dest,
                                   s->current.most,
                                   (fs_reach)s->current.reads,
                                   (fs_reach)s->current.writes,
                                   s->root_rail,
                                   false,
                                   false,
                                   false};
        if (s->access != FS_BY_CHANNELS || (step.reads < FS_ALL_NEAR && step.writes < FS_ALL_NEAR)) {
            fs_block_move(&b->arithmetic, &s->move);
            continue;
        }
        FS_NO_UNROLL
        for (int m = rank; m < size; m += (int)fs_group_size(FS_BLOCK))
            b->ranges[m] = fs_step_range(s, &s->current, m);
        if (fs_is_last_thread(FS_BLOCK))
            b->step = step;
        fs_group_sync(FS_BLOCK);
        fs_mesh_reduce(b);
    }
    if (rank == 0 && b->working > 1) /* the port goes back with the pool */
        fs_route_await(s, FS_FOR_ALL_SENT);
}

/* For a block that is the whole grid, after the call's first sync. */
FS_INLINE void fs_grid_sync_again(fs_caller by, fs_block *b)
{
    fs_local_team near = b->near;
    near.hash = 0;
    if (near.head.size > 1)
        fs_local_team_sync(by.scope, &near);
    if (near.head.size > 1 && fs_group_rank(by.scope) == 0)
        b->near.head.sync_epoch = near.head.sync_epoch;
}

/* For one thread. It reads only what never changes in a team. */
FS_OUTLINE void fs_grid_open_schedule(fs_caller by, fs_schedule *s, const fs_grid_call *c)
{
    s->request = c->request;
    fs_route_open(s, by.call, fs_here()->teams + c->request.team, fs_signature_mix(fs_grid_signature(c)));
    if (c->request.count > 0 && s->team->rank_map.size > 0) /* a graph may have outlived its team */
        fs_schedule_open(s, !c->is_anywhere                        ? FS_DIRECTLY
                            : c->has_handshake && c->head.size > 1 ? FS_BY_CHANNELS
                                                                   : FS_BY_NETWORK);
}

/* A team that spans nodes. The small tree has one block, as has a call without data. */
FS_INLINE void fs_grid_multi_node(fs_caller by, fs_block *b, const fs_grid_call *c, int index, int blocks)
{
    fs_schedule *s = &b->schedule;
    const bool is_first = fs_group_rank(by.scope) == 0;
    fs_team *team = fs_here()->teams + c->request.team;
    if (is_first && c->is_anywhere) /* which the host has checked, so the previous kernel can hide this */
        fs_grid_open_schedule(by, s, c);
    fs_await_previous_kernel();
    if (is_first) /* drops the team's old header from the cache */
        fs_publish_on_gpu();
    fs_group_sync(by.scope);
    if (blocks == 1)
        fs_let_small_kernel_start(by.call);
    fs_block_begin(by, b, c, index, blocks);
    if (is_first && !c->is_anywhere)
        fs_grid_open_schedule(by, s, c);
    fs_group_sync(by.scope);
    if (c->request.count == 0) {
        if (is_first) {
            fs_multi_node_barrier(by.call, team, false);
            b->near.head.sync_epoch = team->head.sync_epoch;
        }
        fs_block_end(by, b, c, false);
        return;
    }
    if (s->is_staged) {
        fs_schedule_copy(by.scope, s, false);
        fs_group_sync(by.scope);
    }
    const bool works = c->has_handshake ? fs_block_handshake(by, b, c) : fs_block_sync(by, b);
    if (index == 0)
        fs_record_algorithm(by.scope, &b->near, c->request.kind, c->algorithm);
    if (works) {
        if (s->access == FS_BY_CHANNELS)
            fs_mesh_open(b);
        if (is_first)
            fs_grid_start_schedule(b);
        fs_grid_run_schedule(b);
    }
    fs_let_next_kernel_start();
    if (s->is_staged) {
        fs_grid_sync_again(by, b);
        fs_schedule_copy(by.scope, s, true);
    }
    fs_block_end(by, b, c, works && !s->is_staged);
}

#endif
