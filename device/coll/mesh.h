/* Collectives within a node on buffers that no peer can reach (`staged` to users). Each block has a channel
 * to and from the same block of every near member, with the slots in the receiver's memory. A reduction or a
 * broadcast takes two shots for each slot's worth:
 *
 *   push slice m of my source to member m;  exchange
 *   reduce what came;  write my dest, and push the result to the others;  exchange
 *   copy their results to my dest, along with the next push
 *
 * In an exchange a member passes a slot to every other, and takes one from each. It has by then finished with
 * the slot that it took before, so the exchange also frees that one. Blocks do not wait for each other, so
 * while some copy, others reduce or are waiting. The first warp makes an exchange, and meanwhile the others
 * list what comes after it.
 *
 * `turns` counts the exchanges since the last fs_mesh_commit. */
#ifndef FS_DEVICE_COLL_MESH_H
#define FS_DEVICE_COLL_MESH_H

#include "block.h"

/* A block has two slots for each other member, and then one for itself. */
FS_INLINE char *fs_mesh_slots(char *memory, const fs_block *b, int owner, int sender)
{
    const int size = b->near.head.size, lane = fs_wrap(sender - owner - 1, size);
    return memory +
           (size_t)(b->index * (FS_CHANNEL_SLOTS * size - 1) + FS_CHANNEL_SLOTS * lane) * b->slot_bytes;
}

/* The block must synchronise before it uses the channels. */
FS_INLINE void fs_mesh_open(fs_block *b)
{
    const fs_local_team *near = &b->near;
    const int size = near->head.size, rank = near->head.rank;
    const bool has_pools = b->working > 1;
    FS_NO_UNROLL
    for (int m = (int)fs_group_rank(FS_BLOCK); m < size; m += (int)fs_group_size(FS_BLOCK)) {
        fs_mesh_ends *e = &b->mesh[m];
        char *theirs = fs_pool_memory(near->team, has_pools ? b->members[m].pool : FS_NO_POOL);
        char *own = fs_pool_memory(near->team, has_pools ? b->members[rank].pool : FS_NO_POOL);
        e->their_slots = fs_on_member(near, fs_mesh_slots(theirs, b, m, rank), m);
        e->own_slots = fs_mesh_slots(own, b, rank, m);
        e->their_filled =
            (uint32_t *)fs_on_member(near, &fs_pair_with(near->team, size, b->index, rank)->filled, m);
    }
}

/* The slot that this member fills next, and the one that it has taken last. */
FS_INLINE char *fs_mesh_to(const fs_block *b, int member, unsigned turns)
{
    const fs_mesh_ends *e = &b->mesh[member];
    return member == b->near.head.rank
               ? e->own_slots
               : fs_channel_slot(e->their_slots, b->slot_bytes, e->ends.out.position + turns);
}

FS_INLINE char *fs_mesh_from(const fs_block *b, int member, unsigned turns)
{
    const fs_mesh_ends *e = &b->mesh[member];
    return fs_channel_slot(e->own_slots, b->slot_bytes,
                           member == b->near.head.rank ? 0 : e->ends.in.position + turns - 1);
}

/* A member that has written nothing of the others' need not fence. The block must synchronise before it uses
 * the new slots. */
FS_OUTLINE void fs_mesh_exchange(fs_block *b, unsigned turns, bool has_written)
{
    FS_IS_SHARED(b);
    const int size = b->near.head.size, rank = b->near.head.rank;
    fs_group_sync(FS_BLOCK);
    if (has_written)
        fs_release(FS_BLOCK, false);
    else
        fs_publish_launch();
    FS_FOR_LEADER_LANES(m, FS_BLOCK, size)
    {
        fs_channel out = {b->mesh[m].ends.out.position + turns, 0};
        if (m != rank)
            fs_channel_advance(&out, b->mesh[m].their_filled);
    }
    FS_FOR_LEADER_LANES(m, FS_BLOCK, size)
    {
        const uint32_t position = b->mesh[m].ends.in.position + turns;
        const uint32_t *filled = &fs_pair_with(b->near.team, size, b->index, m)->filled;
        for (unsigned polls = 0; m != rank && fs_channel_poll(filled) == position;)
            fs_pause(&polls, fs_for_team(b->near.call, b->near.team));
    }
}

/* Adds the exchanges to the channels' positions. The block must have synchronised since it last listed. */
FS_INLINE void fs_mesh_commit(fs_block *b, unsigned turns)
{
    const int size = b->near.head.size;
    FS_FOR_LEADER_LANES(m, FS_BLOCK, size)
    {
        fs_channel_ends *ends = &b->mesh[m].ends;
        if (m == b->near.head.rank)
            continue;
        ends->in.position += turns, ends->out.position += turns;
        fs_pair_with(b->near.team, size, b->index, m)->ends = *ends;
    }
}

/* Each list begins at another eighth of the block, which is a warp. None begins at the first. */
#define FS_FOR_LISTED(n, warp, count)                                                                       \
    FS_NO_UNROLL                                                                                            \
    for (int n =                                                                                            \
             (int)((fs_group_rank(FS_BLOCK) + FS_MOVE_GROUP - FS_MOVE_GROUP * (warp) / 8) % FS_MOVE_GROUP); \
         (n) < (count); (n) += (int)FS_MOVE_GROUP)

/* The part of a range from `at` on that fits a slot. It is 0 if `at` has wrapped below the start. */
FS_INLINE size_t fs_mesh_bytes(const fs_block *b, size_t bytes, size_t at)
{
    return fs_min(bytes - fs_min(bytes, at), b->slot_bytes);
}

FS_INLINE fs_listed_copy fs_listed(bool is_wanted, const void *dest, size_t dest_offset, const void *source,
                                   size_t source_offset, size_t bytes, fs_sides sides)
{
    /* Integer arithmetic, since a buffer that only the root uses may be NULL. */
    const uintptr_t to = (uintptr_t)dest + dest_offset, from = (uintptr_t)source + source_offset;
    const fs_listed_copy copy = {(char *)to, (const char *)from, is_wanted && to != from ? bytes : 0, sides};
    return copy;
}

FS_INLINE bool fs_mesh_gets_results(const fs_mesh_step *step, int member)
{
    return step->writes == FS_NEAR_ROOT ? member == step->root : step->writes == FS_ALL_NEAR;
}

FS_INLINE bool fs_mesh_pushes(const fs_block *b)
{
    return b->step.reads == FS_ALL_NEAR ||
           (b->step.reads == FS_NEAR_ROOT && b->near.head.rank == b->step.root);
}

/* A move is fast only if its inputs are aligned alike, so a source that is not goes through a slot too. */
FS_INLINE const char *fs_mesh_own_source(const fs_block *b)
{
    const uintptr_t source = (uintptr_t)b->step.source + b->ranges[b->near.head.rank].first;
    return fs_mesh_pushes(b) && source % 16 == 0 ? (const char *)source : NULL;
}

/* Lists the pushes of one slot's worth, and the copies of the results before it. */
FS_OUTLINE void fs_mesh_list_copies(fs_block *b, size_t at, unsigned turns)
{
    FS_IS_SHARED(b);
    const fs_mesh_step *step = &b->step;
    const int size = b->near.head.size, rank = b->near.head.rank;
    FS_FOR_LISTED(n, 1, size)
    {
        const int m = fs_wrap(rank + n, size);
        b->copies[n] = fs_listed(fs_mesh_pushes(b) && (n > 0 || !fs_mesh_own_source(b)),
                                 fs_mesh_to(b, m, turns), 0, step->source, b->ranges[m].first + at,
                                 fs_mesh_bytes(b, b->ranges[m].count, at), FS_TO_PEER);
    }
    FS_FOR_LISTED(n, 2, size)
    {
        const int m = fs_wrap(rank + n, size);
        const size_t before = at - ((size_t)b->slot_bytes << step->overlaps),
                     first = b->ranges[m].first + before,
                     bytes = fs_mesh_bytes(b, b->ranges[m].count, before);
        b->copies[size + n] = step->spares_root && rank == step->root
                                  ? fs_listed(true, step->dest, first, step->source, first, bytes, FS_TO_PEER)
                                  : fs_listed(n > 0 && fs_mesh_gets_results(step, rank), step->dest, first,
                                              fs_mesh_from(b, m, turns), 0, bytes, FS_FROM_SLOT);
    }
}

/* Lists the buffers of one slot's worth. */
FS_OUTLINE void fs_mesh_list_move(fs_block *b, size_t at, unsigned turns)
{
    FS_IS_SHARED(b);
    const fs_mesh_step *step = &b->step;
    const fs_move *own = &b->schedule.move;
    const int size = b->near.head.size, rank = b->near.head.rank;
    const int sources = step->reads == FS_ALL_NEAR ? size : step->reads == FS_NEAR_ROOT;
    const unsigned widening = own->reduces ? b->arithmetic.widening : 0;
    FS_FOR_LISTED(i, 3, sources + own->input_count)
    {
        const int m = step->reads == FS_NEAR_ROOT ? step->root : i;
        b->lists[0][i] =
            i >= sources ? own->inputs[i - sources] + (at << (i - sources < own->source_count ? 0 : widening))
            : m == rank && fs_mesh_own_source(b) ? (char *)fs_mesh_own_source(b) + at
                                                 : fs_mesh_from(b, m, turns);
    }
    /* After its own outputs come the members that follow this one, without a spared root. */
    const int to_root = fs_wrap(step->root - rank, size), skips = step->spares_root && to_root > 0;
    const int others =
        step->writes == FS_ALL_NEAR ? size - 1 - skips : step->writes == FS_NEAR_ROOT && to_root > 0;
    FS_FOR_LISTED(i, 4, own->output_count + others)
    {
        const int n = i - own->output_count + 1;
        const int m =
            step->writes == FS_NEAR_ROOT ? step->root : fs_wrap(rank + n + (skips && n >= to_root), size);
        b->lists[1][i] =
            n <= 0 ? own->outputs[i] + (at << (own->gives_partial ? widening : 0)) : fs_mesh_to(b, m, turns);
    }
    if (!fs_is_last_thread(FS_BLOCK))
        return;
    const fs_move move = {b->lists[0],
                          b->lists[1],
                          fs_mesh_bytes(b, b->ranges[rank].count, at),
                          sources + own->input_count,
                          own->output_count + others,
                          sources + own->source_count,
                          own->gives_partial,
                          own->has_local_output,
                          own->reduces};
    b->move = move;
}

/* Runs the block's `step`. The block must have synchronised since that was set. */
FS_INLINE void fs_mesh_reduce(fs_block *b)
{
    const fs_mesh_step *step = &b->step;
    unsigned turns = 0;
    if (step->longest == 0)
        return;
    fs_mesh_list_copies(b, 0, turns);
    FS_NO_UNROLL
    for (size_t at = 0;;) {
        const bool has_results = step->writes >= FS_ALL_NEAR,
                   exchanges_twice = has_results && !step->overlaps;
        fs_group_sync(FS_BLOCK);
        fs_copy_list(b->copies, 2 * b->near.head.size);
        if (at >= step->longest + (step->overlaps ? b->slot_bytes : 0))
            break;
        if (step->reads >= FS_ALL_NEAR)
            fs_mesh_exchange(b, turns++, (fs_mesh_pushes(b) && !step->only_receives) || step->overlaps);
        else
            fs_group_sync(FS_BLOCK);
        fs_mesh_list_move(b, at, turns);
        at += b->slot_bytes;
        const bool is_last = !has_results && at >= step->longest;
        if (!exchanges_twice && !is_last)
            fs_mesh_list_copies(b, at, turns);
        fs_group_sync(FS_BLOCK);
        if (b->move.bytes > 0 && b->move.output_count > 0)
            fs_block_move(&b->arithmetic, &b->move);
        if (is_last)
            break;
        if (exchanges_twice) {
            fs_mesh_exchange(b, turns++, b->move.bytes > 0);
            fs_mesh_list_copies(b, at, turns);
        }
    }
    fs_mesh_commit(b, turns);
}

/* Lists the pushes of one slot's worth of whole shares, and the copies of those that came before. */
FS_OUTLINE void fs_mesh_list_shares(fs_block *b, fs_span part, size_t at, unsigned turns)
{
    FS_IS_SHARED(b);
    const fs_plan *p = &b->plan;
    const int size = b->near.head.size, rank = b->near.head.rank, me = (int)b->ranges[rank].first;
    const size_t first = part.first + at;
    FS_FOR_LISTED(n, 1, size)
    {
        const int m = fs_wrap(rank + n + 1, size), peer = (int)b->ranges[m].first;
        b->copies[n] =
            fs_listed(fs_has_share(p->kind, p->root, me, peer), m == rank ? p->dest : fs_mesh_to(b, m, turns),
                      m == rank ? (size_t)me * p->dest_pitch + first : 0, p->source,
                      (size_t)peer * p->source_pitch + first, fs_mesh_bytes(b, part.count, at), FS_TO_PEER);
    }
    FS_FOR_LISTED(n, 2, size)
    {
        const int m = fs_wrap(rank + n + 1, size), peer = (int)b->ranges[m].first;
        b->copies[size + n] =
            fs_listed(m != rank && fs_has_share(p->kind, p->root, peer, me), p->dest,
                      (size_t)peer * p->dest_pitch + first - b->slot_bytes, fs_mesh_from(b, m, turns), 0,
                      fs_mesh_bytes(b, part.count, at - b->slot_bytes), FS_FROM_SLOT);
    }
}

/* The kinds that pass whole shares, for this block's part of each. The block's `ranges` begin with each near
 * member's rank in the whole team. */
FS_INLINE void fs_mesh_copy(fs_block *b)
{
    const fs_span part = fs_slice(b->plan.bytes, b->index, b->working);
    unsigned turns = 0;
    FS_NO_UNROLL
    for (size_t at = 0; part.count > 0; at += b->slot_bytes) {
        fs_mesh_list_shares(b, part, at, turns);
        fs_group_sync(FS_BLOCK);
        fs_copy_list(b->copies, 2 * b->near.head.size);
        if (at >= part.count)
            break;
        const bool is_root = (int)b->ranges[b->near.head.rank].first == b->plan.root;
        fs_mesh_exchange(b, turns++,
                         fs_is_from_root(b->plan.kind) ? is_root : !fs_is_to_root(b->plan.kind) || !is_root);
    }
    fs_mesh_commit(b, turns);
}

#endif
