/* Two-shot on a grid: each block takes a part of the work that two_shot.h gives a member. In a farside.h call
 * the members' buffers may lie at any offsets of the heap. */
#ifndef FS_DEVICE_COLL_ZERO_COPY_H
#define FS_DEVICE_COLL_ZERO_COPY_H

#include "mesh.h"

/* Whether all members offer it, and the buffers that one move would take are aligned alike. If they are not,
 * channels are faster. */
FS_INLINE bool fs_zero_copy_is_agreed(const fs_block *b)
{
    const fs_plan *p = &b->plan;
    const int size = b->near.head.size;
    const uintptr_t first = (uintptr_t)b->members[fs_is_from_root(p->kind) ? p->root : 0].source;
    uintptr_t differences = 0;
    bool is_offered = true;
    FS_NO_UNROLL
    for (int m = 0; m < size; m++) {
        is_offered &= b->members[m].offers_zero_copy;
        if (fs_reduces(p->kind))
            differences |= (uintptr_t)b->members[m].source ^ first;
        if (fs_is_sliced(p->kind) && (p->kind != FS_REDUCE_TO_ROOT || m == p->root))
            differences |= (uintptr_t)b->members[m].dest ^ first;
    }
    return is_offered && differences % 16 == 0;
}

/* A member's buffers. `table` is NULL if they are symmetric. */
FS_INLINE char *fs_dest_of(const fs_local_team *local_team, const fs_member_state *table, const fs_plan *p,
                           int m)
{
    return table ? table[m].dest : fs_on_member(local_team, p->dest, m);
}

FS_INLINE char *fs_source_of(const fs_local_team *local_team, const fs_member_state *table, const fs_plan *p,
                             int m)
{
    if (table)
        return (char *)table[m].source;
    const bool is_roots = p->kind == FS_BROADCAST && m != local_team->head.rank;
    return fs_on_member(local_team, is_roots ? fs_source_of_root(local_team, m) : p->source, m);
}

/* The reductions, and the broadcast on the members that have a slice. */
FS_OUTLINE void fs_zero_copy_list_move(fs_block *b, const fs_member_state *table, bool defers)
{
    FS_IS_SHARED(b);
    const fs_local_team *local_team = &b->near;
    const fs_plan *p = &b->plan;
    const int size = local_team->head.size, rank = local_team->head.rank;
    const fs_span share = {(size_t)rank * p->bytes, p->bytes};
    const fs_span mine = fs_is_sliced(p->kind) ? fs_own_slice(p->kind, p->bytes, p->root, rank, size) : share;
    const fs_span part = fs_slice(mine.count, b->index, b->working);
    const size_t first = mine.first + part.first;
    const int inputs = p->kind == FS_BROADCAST ? 1 : size;
    const int outputs = p->kind == FS_REDUCE ? size : p->kind == FS_BROADCAST ? size - 1 : 1;
    const int to_root = fs_wrap(p->root - rank, size);
    fs_move *move = &b->schedule.move;
    FS_NO_UNROLL
    for (int i = (int)fs_group_rank(FS_BLOCK); i < size; i += (int)fs_group_size(FS_BLOCK)) {
        const int to = p->kind == FS_REDUCE_TO_ROOT
                           ? p->root
                           : fs_wrap(rank + i + (p->kind == FS_BROADCAST && i >= to_root), size);
        if (i < inputs)
            move->inputs[i] =
                fs_source_of(local_team, table, p, p->kind == FS_BROADCAST ? p->root : i) + first;
        if (i < outputs)
            move->outputs[i] = fs_is_sliced(p->kind) ? fs_dest_of(local_team, table, p, to) + first
                               : defers              ? (char *)p->source + first
                                                     : p->dest + part.first;
    }
    if (fs_group_rank(FS_BLOCK) == 0) {
        move->bytes = part.count, move->input_count = move->source_count = inputs,
        move->output_count = outputs;
        move->gives_partial = false, move->has_local_output = !fs_is_sliced(p->kind),
        move->reduces = fs_reduces(p->kind);
    }
}

/* For up to FS_MESH_PES members, from the `first` after this one on. From a root each member pulls its own
 * share, and otherwise it pushes. */
FS_OUTLINE void fs_zero_copy_list_shares(fs_block *b, const fs_member_state *table, int first, int count)
{
    FS_IS_SHARED(b);
    const fs_plan *p = &b->plan;
    const int size = b->near.head.size, rank = b->near.head.rank;
    FS_NO_UNROLL
    for (int n = (int)fs_group_rank(FS_BLOCK); n < count; n += (int)fs_group_size(FS_BLOCK)) {
        const fs_span part = fs_slice(p->bytes, b->index, b->working);
        const int m = fs_wrap(rank + first + n + 1, size);
        b->copies[n] =
            fs_is_from_root(p->kind)
                ? fs_listed(first + n == 0, p->dest, part.first, fs_source_of(&b->near, table, p, p->root),
                            (size_t)rank * p->source_pitch + part.first, part.count, FS_FROM_PEER)
                : fs_listed(fs_has_share(p->kind, p->root, rank, m), fs_dest_of(&b->near, table, p, m),
                            (size_t)rank * p->dest_pitch + part.first, p->source,
                            (size_t)m * p->source_pitch + part.first, part.count, FS_TO_PEER);
    }
}

/* An all-gather reads its source only once, if the buffers are aligned alike. */
FS_OUTLINE bool fs_zero_copy_list_gather(fs_block *b, const fs_member_state *table)
{
    FS_IS_SHARED(b);
    const fs_plan *p = &b->plan;
    const int size = b->near.head.size, rank = b->near.head.rank;
    const size_t offset = (size_t)rank * p->dest_pitch;
    uintptr_t differences = 0;
    FS_NO_UNROLL
    for (int m = 0; m < (table ? size : 1); m++)
        differences |= ((uintptr_t)fs_dest_of(&b->near, table, p, m) + offset) ^ (uintptr_t)p->source;
    if (differences % 16)
        return false;
    const fs_span part = fs_slice(p->bytes, b->index, b->working);
    fs_move *move = &b->schedule.move;
    FS_NO_UNROLL
    for (int n = (int)fs_group_rank(FS_BLOCK); n < size; n += (int)fs_group_size(FS_BLOCK))
        move->outputs[n] = fs_dest_of(&b->near, table, p, fs_wrap(rank + n + 1, size)) + offset + part.first;
    if (fs_is_last_thread(FS_BLOCK)) {
        move->inputs[0] = (char *)p->source + part.first, move->bytes = part.count;
        move->input_count = move->source_count = 1,
        move->output_count = size - (p->source == p->dest + offset);
        move->gives_partial = move->has_local_output = move->reduces = false;
    }
    return true;
}

FS_INLINE void fs_zero_copy(fs_block *b, const fs_member_state *table, bool defers)
{
    const bool slices =
        fs_reduces(b->plan.kind) || (b->plan.kind == FS_BROADCAST && b->near.head.rank != b->plan.root);
    if (slices)
        fs_zero_copy_list_move(b, table, defers);
    if (slices ||
        (b->plan.kind == FS_FCOLLECT && b->near.head.size > 2 && fs_zero_copy_list_gather(b, table))) {
        fs_group_sync(FS_BLOCK);
        if (b->schedule.move.bytes > 0)
            fs_block_move(&b->arithmetic, &b->schedule.move);
        return;
    }
    FS_NO_UNROLL
    for (int first = 0; first < b->near.head.size; first += FS_MESH_PES) {
        const int count = (int)fs_min((size_t)(b->near.head.size - first), FS_MESH_PES);
        if (first > 0)
            fs_group_sync(FS_BLOCK);
        fs_zero_copy_list_shares(b, table, first, count);
        fs_group_sync(FS_BLOCK);
        fs_copy_list(b->copies, count);
    }
}

#endif
