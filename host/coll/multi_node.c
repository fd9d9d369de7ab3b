/* Reductions, broadcasts and gathers across nodes: within the node first, then a tree or a ring.
 *
 * Tree, for small sizes. A node's members reduce their windows (staging buffers), and the node leader takes
 * the result through tree.c. A gather or broadcast is an OR of windows that are zero outside each member's
 * share.
 *
 * Ring, for large sizes. There is one ring for each local rank, so all of a node's NICs carry a part. Each
 * node has a block on each ring, which goes around in chunks: once to be reduced, and once to be distributed.
 * Buffers that near members cannot reach use a single flat ring, in which each member counts as a node.
 *
 * Either way each element's result is computed once, or in one order, so all members get the same bits. */
#include "device/coll/select.h"
#include "host/coll/conduct.h"
#include "host/coll/hierarchy.h"
#include "host/coll/team_state.h"
#include "host/core/failure.h"
#include "host/core/job.h"
#include "host/core/platform.h"
#include "host/remote/remote_rma.h"

#include <stdlib.h>

enum {
    /* A ring takes one message step per node, so with more nodes the tree wins up to a larger size. */
    TREE_BYTES_PER_NODE = 4 << 10,
    ROUND_CHUNKS = 4, /* chunks of a block per round, so one is sent while the next is reduced */
    CHUNKS_AHEAD = 2 * ROUND_CHUNKS
};

static void receive_and_reduce(const fs_conductor *c, int rank, fs_type type, fs_reduce_op op, size_t bytes)
{
    fs_tagged_message *message = fs_conduct_receive(c, rank);
    if (message)
        fs_combine_into(type, op, c->window, message->data, bytes);
    free(message);
}

/* A collective's buffers. For collect, member m's share starts at starts[m], and starts[members] is the
 * total. */
typedef struct shares {
    fs_plan p;
    const size_t *starts;
    size_t total; /* of the larger buffer */
} shares;

static fs_span share_of(const shares *s, int rank)
{
    return s->starts ? (fs_span){s->starts[rank], s->starts[rank + 1] - s->starts[rank]}
                     : (fs_span){(size_t)rank * s->p.bytes, s->p.bytes};
}

static void tree(fs_conductor *c, const shares *s)
{
    const fs_plan p = s->p;
    const fs_span mine = share_of(s, c->rank_map.rank);
    const fs_type type = fs_reduces(p.kind) ? p.type : FS_TYPE(FS_UNSIGNED, 1);
    fs_collective near =
        fs_collective_of(FS_REDUCE, 0, c->window, c->window, s->total / FS_TYPE_BYTES(type), type);
    near.op = fs_reduces(p.kind) ? p.op : FS_OR;
    if (!fs_reduces(p.kind))
        memset(c->window, 0, s->total);
    if (p.kind == FS_FCOLLECT)
        fs_chore_give(c, c->window + mine.first, p.source, mine.count);
    else if (p.kind != FS_BROADCAST || p.root == c->rank_map.rank)
        fs_chore_give(c, c->window, p.source, s->total);
    fs_conduct_among_near(c, near);
    if (c->near.head.rank == 0)
        fs_tree_reduce(c, type, near.op, s->total);
    near.kind = FS_BROADCAST;
    fs_conduct_among_near(c, near);
    if (p.kind == FS_REDUCE_SCATTER)
        fs_chore_end(c, p.dest, c->window + mine.first, mine.count);
    else
        fs_chore_end(c, p.dest, c->window, s->total);
}

typedef struct ring {
    fs_conductor *c;
    const shares *s;
    fs_hierarchy hierarchy;
    bool is_flat; /* each member counts as a node */
    int ring_index, previous, next;
    int root_group, root_local_rank;
    char *result; /* where a reduce-scatter's result goes */
    int credits;
} ring;

/* A group's block on this ring, within the larger buffer. */
static fs_span block_of(const ring *r, int group)
{
    const fs_plan p = r->s->p;
    if (p.kind == FS_FCOLLECT || p.kind == FS_REDUCE_SCATTER)
        return r->ring_index < fs_hierarchy_count(&r->hierarchy, group)
                   ? share_of(r->s, fs_hierarchy_rank(&r->hierarchy, group, r->ring_index))
                   : (fs_span){0, 0};
    const fs_span slice = fs_slice(p.bytes, r->ring_index, r->hierarchy.widest);
    if (p.kind == FS_BROADCAST)
        return group == r->root_group ? slice : (fs_span){0, 0};
    const fs_span part = fs_slice(slice.count, group, r->hierarchy.groups);
    return (fs_span){slice.first + part.first, part.count};
}

/* The chunk at offset `at` in the block of the group that is `behind` steps before this one on the ring. */
static fs_span chunk_of(const ring *r, int behind, size_t at)
{
    const fs_span block =
        block_of(r, (r->hierarchy.mine + r->hierarchy.groups - behind) % r->hierarchy.groups);
    return (fs_span){block.first + at, at < block.count ? fs_min(block.count - at, FS_WINDOW_BYTES) : 0};
}

/* Credits keep a fast member from filling its successor's memory. */
static fs_conductor for_credits(const ring *r)
{
    fs_conductor c = *r->c;
    c.tag |= FS_TAG_CREDIT;
    return c;
}

static void await_credits(ring *r, int wanted)
{
    for (const fs_conductor c = for_credits(r); r->credits < wanted; r->credits++)
        fs_conduct_receive_into(&c, r->next, NULL, 0);
}

static void send_to_next(ring *r, size_t bytes)
{
    await_credits(r, 1);
    r->credits--;
    fs_conduct_send(r->c, r->next, r->c->window, bytes);
}

static void give_credit(const ring *r)
{
    const fs_conductor c = for_credits(r);
    fs_conduct_send(&c, r->previous, NULL, 0);
}

/* Forwards and stores the finished chunk in the window, which belongs to the group `behind` steps back. */
static void deliver(ring *r, int behind, fs_span chunk)
{
    const fs_conductor *c = r->c;
    char *own = r->s->p.dest + chunk.first;
    if (behind < r->hierarchy.groups - 1)
        send_to_next(r, chunk.count);
    fs_chore_take(c, own, c->window, chunk.count);
    for (int m = 0; !r->is_flat && m < c->near.head.size; m++)
        if (m != c->near.head.rank)
            fs_chore_give(c, fs_conduct_on_near(c, own, m), own, chunk.count);
}

/* `behind` goes from 1 to the number of groups, where it wraps around to this group's own block. */
static void reduce_step(ring *r, int behind, size_t at)
{
    const fs_plan p = r->s->p;
    const fs_span chunk = chunk_of(r, behind, at);
    if (chunk.count == 0)
        return;
    if (r->is_flat)
        fs_chore_give(r->c, r->c->window, p.source + chunk.first, chunk.count);
    else
        fs_chore_reduce(r->c, p, p.source + chunk.first, chunk.count);
    if (behind > 1) {
        receive_and_reduce(r->c, r->previous, p.type, p.op, chunk.count);
        give_credit(r);
    }
    if (behind < r->hierarchy.groups)
        send_to_next(r, chunk.count);
    else if (p.kind == FS_REDUCE_SCATTER)
        fs_chore_take(r->c, r->result + at, r->c->window, chunk.count);
    else
        deliver(r, 0, chunk);
}

static void allgather_step(ring *r, int behind, size_t at)
{
    const fs_conductor *c = r->c;
    const fs_plan p = r->s->p;
    const fs_span chunk = chunk_of(r, behind, at);
    if (chunk.count == 0)
        return;
    if (behind > 0) {
        fs_conduct_receive_into(c, r->previous, c->window, chunk.count);
        give_credit(r);
    } else if (p.kind == FS_FCOLLECT) {
        fs_chore_give(c, c->window, p.source + at, chunk.count);
    } else {
        const char *heap = c->desk ? r->c->job->gpu.state.heap : r->c->job->state.heap;
        const char *root_source =
            r->is_flat ? p.source
                       : fs_conduct_on_near(c, fs_source_of_root(&c->near, heap, r->root_local_rank),
                                            r->root_local_rank);
        fs_chore_give(c, c->window, root_source + chunk.first, chunk.count);
    }
    deliver(r, behind, chunk);
}

static void run_ring(ring *r)
{
    const int groups = r->hierarchy.groups, mine = r->hierarchy.mine;
    const fs_collective_kind kind = r->s->p.kind;
    size_t longest = 0;
    r->previous = fs_hierarchy_rank(&r->hierarchy, (mine + groups - 1) % groups, r->ring_index);
    r->next = fs_hierarchy_rank(&r->hierarchy, (mine + 1) % groups, r->ring_index);
    for (int group = 0; group < groups; group++)
        if (block_of(r, group).count > longest)
            longest = block_of(r, group).count;
    for (size_t first = 0, end; first < longest && !fs_job_has_failed(r->c->job); first = end) {
        end = fs_min(first + (size_t)ROUND_CHUNKS * FS_WINDOW_BYTES, longest);
        for (int behind = 1; fs_reduces(kind) && behind <= groups; behind++)
            for (size_t at = first; at < end; at += FS_WINDOW_BYTES)
                reduce_step(r, behind, at);
        for (int behind = kind == FS_REDUCE; kind != FS_REDUCE_SCATTER && behind < groups; behind++)
            for (size_t at = first; at < end; at += FS_WINDOW_BYTES)
                allgather_step(r, behind, at);
    }
    await_credits(r, CHUNKS_AHEAD); /* so that no credit is left over for the next collective */
}

/* On a node with fewer members than the largest, each member runs several rings, in the same order as on
 * other nodes. */
static void rings(fs_conductor *c, const shares *s, bool is_flat, bool defers)
{
    const fs_plan p = s->p;
    ring r = {c, s, c->hierarchy, is_flat, .result = p.dest, .credits = CHUNKS_AHEAD};
    if (is_flat)
        r.hierarchy = fs_hierarchy_flatten(&c->hierarchy, c->rank_map.size, c->near.head.rank);
    if (p.kind == FS_BROADCAST)
        fs_hierarchy_locate(&r.hierarchy, p.root, &r.root_group, &r.root_local_rank);
    if (defers)
        r.result = (char *)p.source + share_of(s, c->rank_map.rank).first;
    fs_conduct_barrier(c); /* the members agree, every source is ready, and every dest free */
    const int count = fs_hierarchy_count(&r.hierarchy, r.hierarchy.mine);
    for (r.ring_index = is_flat ? 0 : c->near.head.rank; r.ring_index < r.hierarchy.widest;
         r.ring_index += count)
        run_ring(&r);
    if (!is_flat)
        fs_conduct_sync_near(c); /* every dest is complete, and every source free */
    fs_chore_end(c, p.dest, r.result, defers ? p.bytes : 0);
}

/* For `defers`, see fs_two_shot_defers. */
static fs_algorithm run(fs_job *job, fs_conductor *c, shares s, bool anywhere, bool defers)
{
    const fs_plan p = s.p;
    const size_t tree_limit =
        job->state.algorithm == FS_TWO_SHOT ? 0
        : job->state.algorithm == FS_LL
            ? FS_WINDOW_BYTES
            : fs_min((size_t)c->hierarchy.groups * TREE_BYTES_PER_NODE, FS_WINDOW_BYTES);
    if (s.total == 0) {
        fs_conduct_barrier(c); /* the members agree */
        fs_chore_end(c, NULL, NULL, 0);
        return FS_AUTOMATIC;
    }
    /* The same buffers must be symmetric as within a node, whatever the size. */
    if (!anywhere && p.kind != FS_REDUCE_SCATTER)
        s.p.dest = fs_conduct_symmetric(c, p.dest, s.total);
    if (!anywhere && (p.kind == FS_BROADCAST ? p.root == c->rank_map.rank : p.kind != FS_FCOLLECT))
        s.p.source = fs_conduct_symmetric(c, p.source, s.total);
    if (fs_job_has_failed(c->job))
        return FS_AUTOMATIC;
    if (s.total <= tree_limit && (!fs_reduces(p.kind) || FS_TYPE_BYTES(p.type) <= 8)) {
        tree(c, &s);
        return FS_TREE;
    }
    rings(c, &s, anywhere, defers);
    return FS_RING;
}

static fs_algorithm collect(fs_conductor *c, fs_collective r)
{
    const size_t members = (size_t)c->rank_map.size, bytes = r.count * FS_TYPE_BYTES(r.type);
    size_t *starts = fs_allocate(c->job, c->call, members + 1, sizeof *starts);
    fs_conductor on_host = fs_conduct_on_host(c);
    fs_check_count(c->call, r.count, FS_TYPE_BYTES(r.type));
    if (!starts)
        return FS_AUTOMATIC;
    const fs_plan sizes =
        fs_plan_of(fs_collective_of(FS_FCOLLECT, r.team, starts + 1, &bytes, sizeof bytes, 1));
    run(c->job, &on_host, (shares){sizes, NULL, members * sizeof bytes}, true, false);
    for (size_t m = 0; m < members; m++)
        starts[m + 1] += starts[m];
    if (bytes > 0)
        fs_check_local(c->call, r.source);
    if (fs_overlap(r.dest, starts[members], r.source, bytes) &&
        r.source != (char *)r.dest + starts[c->rank_map.rank])
        fs_fail(c->call, FS_FAULT_OVERLAP, (uintptr_t)r.dest, (uintptr_t)r.source);
    r.kind = FS_FCOLLECT;
    const fs_algorithm algorithm =
        run(c->job, c, (shares){fs_plan_of(r), starts, starts[members]}, false, false);
    free(starts);
    return algorithm;
}

fs_algorithm fs_multi_node_run(fs_conductor *c, fs_collective r, bool anywhere)
{
    const fs_local_team whole = fs_local_team_of_all(c->rank_map);
    if (r.kind == FS_COLLECT)
        return collect(c, r);
    const fs_plan p = fs_plan_check(c->call, &whole, r);
    const shares s = {p, NULL, fs_extent(&whole, p.bytes, p.dest_pitch | p.source_pitch)};
    return run(c->job, c, s, anywhere, !anywhere && fs_two_shot_defers(&whole, r));
}
