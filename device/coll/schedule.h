/* Runs a collective of a team that spans nodes, as a series of steps that ring.h, tree.h and pairwise.h plan.
 * One thread of the group plans and talks to the proxy, and the whole group moves the data:
 *
 *   one thread:  send the last step's result;  plan the next but one, and offer a slot for its messages;
 *                wait for this step's messages, and for an empty slot;  list its buffers
 *   the group:   move
 *
 * Offering slots a step ahead lets a peer send while this member is still working. Near members synchronise
 * before the first step and after the last, and in between read and write each other's buffers.
 *
 * The small tree joins only the node leaders, and only knows how to allreduce. Other kinds, and buffers that
 * are not symmetric, are staged in the team's scratch. Each member puts its share there among zeroes, the
 * tree takes the bitwise OR, and each copies out what it needs. */
#ifndef FS_DEVICE_COLL_SCHEDULE_H
#define FS_DEVICE_COLL_SCHEDULE_H

#include "move.h"
#include "pairwise.h"
#include "ring.h"
#include "tree.h"
#include "two_shot.h"

/* Translates the buffers that near members access to their addresses in this PE's slot. */
FS_INLINE void fs_schedule_share(fs_schedule *s)
{
#ifndef __CUDACC__ /* which has no globals to find there */
    const fs_collective_kind kind = s->request.kind;
    const fs_local_team whole = fs_local_team_of_all(s->team->rank_map);
    if (kind < FS_COLLECT) {
        const fs_plan p = fs_plan_share(s->call, &whole, fs_plan_of(s->request));
        s->source = p.source, s->dest = p.dest;
    } else if (kind == FS_ALLTOALLV) {
        s->source = fs_here()->heap + fs_symmetric_offset(kind, s->source);
    } else {
        s->dest = fs_here()->heap + fs_symmetric_offset(kind, s->dest);
    }
#else
    (void)s;
#endif
}

/* For one thread, once `request` is filled in and the route is open. One group is to run all stripes. */
FS_OUTLINE void fs_schedule_open(fs_schedule *s, fs_access access)
{
    const fs_collective *r = &s->request;
    const fs_collective_kind kind = r->kind;
    fs_team *team = s->team;
    const fs_hierarchy *hierarchy = &team->far.hierarchy;
    const size_t share = r->count * FS_TYPE_BYTES(r->type);
    const fs_algorithm algorithm = fs_far_algorithm(&team->far, kind, r->op, share);
    s->algorithm = (uint8_t)algorithm;
    s->source = (const char *)r->source, s->dest = (char *)r->dest, s->bytes = share;
    s->is_staged = algorithm == FS_TREE && (kind != FS_REDUCE || access != FS_DIRECTLY);
    s->is_sliced = algorithm == FS_TREE || fs_is_sliced(kind);
    if (s->is_staged) {
        s->source = s->dest = team->scratch, access = FS_DIRECTLY;
        s->bytes *= fs_is_sliced(kind) ? 1 : (size_t)team->rank_map.size;
    } else if (access == FS_DIRECTLY) {
        fs_schedule_share(s);
        if (fs_defers_result(*r, team->rank_map.rank))
            s->dest = (char *)s->source + (size_t)team->rank_map.rank * share;
    }
    if (hierarchy->starts && algorithm != FS_TREE && algorithm != FS_PAIRWISE)
        access = FS_BY_NETWORK; /* rails need nodes of one size */
    s->access = (uint8_t)access;
    s->by_rank = algorithm == FS_PAIRWISE, s->by_position = access == FS_BY_NETWORK;
    s->place = s->by_rank ? team->rank_map.rank : s->by_position ? hierarchy->position : hierarchy->node;
    s->geometry = fs_geometry_of(&team->far, team->rank_map.size, kind, algorithm, s->bytes,
                                 fs_reduces(kind) ? fs_widening(r->type) : 0, s->by_position);
    const unsigned rails = (unsigned)s->geometry.rails;
    const unsigned root = (unsigned)(hierarchy->positions ? hierarchy->positions[r->root] : r->root);
    s->rail = rails > 1 ? team->head.rank : 0;
    s->root_place = (int)(root / rails), s->root_rail = (int)(root % rails);

    s->current.exists = s->next.exists = s->has_move = false;
    s->at = 0, s->index = 0, s->sweep = s->turn = 0, s->stripe_step = 1;
    s->stripe = algorithm == FS_TREE && team->head.rank > 0;
}

/* Whether the steps read or write other members' buffers on this node. */
FS_INLINE bool fs_schedule_has_near(const fs_schedule *s)
{
    return s->access != FS_BY_NETWORK && s->team->head.size > 1;
}

/* After the near members' first sync. */
FS_INLINE void fs_schedule_find_root(fs_schedule *s)
{
    const fs_local_team near = {s->team, fs_head_of(s->team), s->call, 0, 0};
    if (s->request.kind == FS_BROADCAST && !s->is_staged && s->access == FS_DIRECTLY &&
        s->place == s->root_place && s->rail != s->root_rail)
        s->source = fs_source_of_root(&near, s->root_rail);
}

/* In these, not every member's result depends on every other member. So the leaders first run a barrier,
 * without which members that disagree might not notice. */
FS_INLINE bool fs_schedule_needs_barrier(const fs_schedule *s)
{
    return s->algorithm != FS_TREE && s->team->head.rank == 0 &&
           (fs_is_from_root(s->request.kind) || fs_is_to_root(s->request.kind));
}

/* The group has synchronised since the move. Returns whether there are stripes left to plan. */
FS_OUTLINE bool fs_step_finish(fs_schedule *s)
{
    if (s->has_move && s->current.to.count > 0) {
        fs_publish(); /* releases the slot to the proxy's acquire of the request */
        fs_route_post(s, &s->current.to, FS_SLOT_SEND);
    } else {
        fs_publish_launch(); /* the incoming slot is offered again */
    }
    s->has_move = false; /* which ends the group's loop, if the job fails and this thread exits in a wait */
    s->current = s->next;
    s->next.exists = false;
    return s->stripe < fs_stripe_count(&s->geometry);
}

FS_OUTLINE void fs_plan_ring_or_tree(fs_schedule *s)
{
    if (s->algorithm == FS_RING)
        fs_ring_plan(s, &s->next);
    else
        fs_tree_plan(s, &s->next);
}

FS_OUTLINE void fs_plan_pairwise(fs_schedule *s)
{
    FS_NO_UNROLL
    while (!s->next.exists && s->stripe < fs_stripe_count(&s->geometry))
        fs_pairwise_plan(s, &s->next);
}

FS_OUTLINE void fs_step_offer(fs_schedule *s)
{
    if (s->next.exists)
        fs_route_post(s, &s->next.from, 0);
}

/* Lists the near buffers that a step reads or writes, from member `first` on, and returns their number. Those
 * that take channels to reach are left to mesh.h. */
FS_INLINE int fs_step_list_near(const fs_schedule *s, char **list, const char *own, unsigned reach,
                                bool writes)
{
    const fs_local_team near = {s->team, fs_head_of(s->team), s->call, 0, 0};
    const bool is_own = reach == FS_OWN || !fs_schedule_has_near(s);
    if (reach == FS_NOBODY)
        return 0;
    list[0] = (char *)own;
    if (is_own || s->access == FS_BY_CHANNELS)
        return is_own || (writes && (reach == FS_ALL_NEAR || s->rail == s->root_rail));
    const int count = reach == FS_ALL_NEAR ? near.head.size : 1;
    const int first = reach == FS_NEAR_ROOT ? s->root_rail : writes ? near.head.rank : 0;
    FS_NO_UNROLL
    for (int i = 0; i < count; i++)
        list[i] = fs_on_member(&near, own, fs_wrap(first + i, near.head.size));
    return count;
}

FS_OUTLINE void fs_step_list_buffers(fs_schedule *s, bool writes)
{
    const fs_step *step = &s->current;
    fs_move *m = &s->move;
    *(writes ? &m->output_count : &m->source_count) =
        fs_step_list_near(s, writes ? m->outputs : m->inputs, writes ? step->dest : step->source,
                          writes ? step->writes : step->reads, writes);
}

FS_OUTLINE void fs_step_list_slots(fs_schedule *s)
{
    const fs_step *step = &s->current;
    const fs_channel_ends *ends = fs_port_ends(&s->port);
    fs_move *m = &s->move;
    m->has_local_output = m->output_count > 0 && (s->algorithm != FS_PAIRWISE || step->from.count > 0);
    if (step->to.count > 0)
        m->outputs[m->output_count++] = fs_port_slot(&s->port, true, ends->out.position, step->to.bytes);
    m->input_count = m->source_count + step->from.count;
    m->bytes = step->bytes, m->gives_partial = step->gives_partial, m->reduces = step->reduces;

    /* A root's own part of the top step is what it has just sent to the other roots. */
    const unsigned own = fs_route_own_index(s, &step->from);
    char *message = fs_port_slot(&s->port, false, ends->in.position - 1, step->from.bytes);
    FS_NO_UNROLL
    for (unsigned i = 0; i < (unsigned)step->from.count; i++) {
        m->inputs[(unsigned)m->source_count + i] =
            i == own ? fs_port_slot(&s->port, true, ends->out.position - 1, step->from.bytes) : message;
        message += i == own ? 0 : fs_message_pitch(&step->from);
    }
    s->has_move = !fs_has_failed();
}

/* Gets the next move ready, and returns whether there is one. */
FS_INLINE bool fs_schedule_advance(fs_scope scope, fs_collective_kind kind, fs_schedule *s)
{
    fs_group_sync(scope);
    FS_NO_UNROLL
    for (bool is_due = fs_group_rank(scope) == 0; is_due; is_due = !s->current.exists && s->next.exists) {
        if (fs_step_finish(s)) {
            if (kind == FS_ALLTOALL || kind >= FS_COLLECT ||
                (kind >= FS_GATHER && s->algorithm == FS_PAIRWISE))
                fs_plan_pairwise(s);
            else
                fs_plan_ring_or_tree(s);
        }
        fs_step_offer(s);
        if (s->current.exists) {
            fs_route_await(s, (s->current.from.count ? FS_FOR_DATA : 0) |
                                  (s->current.to.count ? FS_FOR_ROOM : 0));
            fs_step_list_buffers(s, false);
            fs_step_list_buffers(s, true);
            fs_step_list_slots(s);
        }
    }
    fs_group_sync(scope);
    return s->has_move;
}

FS_OUTLINE void fs_move_byte_part(fs_scope scope, const fs_schedule *s, bool is_body)
{
    const fs_move *m = &s->move;
    const fs_unrolling body = {2, 1, false, false, false, false}, edges = {1, 1, false, false, false, false};
    const fs_move_split split =
        fs_move_split_of(fs_bytewise(), m, NULL, fs_move_differences(m, 0, 1), 16, false);
    if (is_body)
        fs_move_units(fs_bytewise(), body, m, NULL, split.head, split.head + split.body, 16,
                      fs_group_rank(scope), fs_group_size(scope));
    else
        fs_move_edges(fs_bytewise(), edges, m, NULL, split, fs_group_rank(scope), fs_group_size(scope));
}

FS_INLINE void fs_move_bytes(fs_scope scope, const fs_schedule *s)
{
#ifdef FS_NATIVE_COPY
    const fs_move *m = &s->move;
    for (int i = 0; m->input_count == 1 && i < m->output_count; i++)
        memmove(m->outputs[i], m->inputs[0], m->bytes);
    if (m->input_count == 1)
        return;
#endif
    fs_move_byte_part(scope, s, false);
    fs_move_byte_part(scope, s, true);
}

/* An alltoalls' slots are packed. */
FS_INLINE void fs_move_strided(fs_scope scope, const fs_schedule *s)
{
    const unsigned element = FS_TYPE_BYTES(s->request.type);
    const fs_strided_request r = {s->move.outputs[0],
                                  s->move.inputs[0],
                                  s->current.writes ? s->request.dest_stride : 1,
                                  s->current.reads ? s->request.source_stride : 1,
                                  s->current.bytes >> fs_log2(element),
                                  element};
    if (s->current.reads)
        fs_copy_strided(scope, FS_TO_PEER, r);
    else
        fs_copy_strided(scope, FS_FROM_PEER, r);
}

/* Copies this member's part into the scratch, or its result out of there or out of its own share. */
FS_OUTLINE void fs_schedule_copy(fs_scope scope, const fs_schedule *s, bool is_result)
{
    const fs_collective *r = &s->request;
    const int rank = s->team->rank_map.rank;
    const size_t share = r->count * FS_TYPE_BYTES(r->type);
    const bool is_share = !s->is_staged || (is_result ? fs_scatters(r->kind) : fs_gathers(r->kind));
    const bool is_used = rank == r->root || !(is_result ? fs_is_to_root(r->kind) : fs_is_from_root(r->kind));
    const size_t bytes = !is_used ? 0 : is_share ? share : s->bytes;
    char *staged = s->dest + (is_share && s->is_staged ? (size_t)rank * share : 0);
    if (!is_result && bytes < s->bytes) {
        FS_NO_UNROLL
        for (unsigned at = fs_group_rank(scope) * 8; at < s->bytes; at += fs_group_size(scope) * 8)
            fs_store(s->dest + at, 0, 8);
        fs_group_sync(scope);
    }
    char *to = is_result ? (char *)r->dest : staged;
    const char *from = is_result ? staged : (const char *)r->source;
#ifdef FS_NATIVE_COPY
    if (bytes > 0 && !fs_has_failed())
        memmove(to, from, bytes);
#else
    fs_copy_simple((fs_sides)(FS_TO_PEER | FS_FROM_PEER), to, from, bytes, 16, fs_group_rank(scope),
                   fs_group_size(scope));
#endif
}

/* For one thread, after the near members' first sync. */
FS_OUTLINE void fs_schedule_begin(fs_schedule *s)
{
    fs_route_record(s);
    fs_route_use_port(s, &s->team->far.port);
    fs_schedule_find_root(s);
}

/* The leaders' barrier changes the route. */
FS_OUTLINE void fs_schedule_agree(fs_schedule *s, fs_access access)
{
    fs_route_open(s, s->call, s->team, s->check);
    fs_leaders_barrier(s, 0);
    fs_schedule_open(s, access);
    fs_schedule_find_root(s);
}

/* For a team's own schedule. Keeping only one of the two pointers saves registers. */
FS_INLINE fs_team *fs_team_of(fs_schedule *s)
{
    const fs_team *any = fs_here()->teams; /* NVRTC has no offsetof */
    return (fs_team *)(fs_opaque(s) - ((const char *)&any->schedule - (const char *)any));
}

/* Runs a whole collective on one group. Its arguments have been checked, and its signature stored. */
FS_INLINE void fs_schedule_run(fs_caller by, fs_schedule *s, fs_collective_kind kind, fs_collective r,
                               fs_access access)
{
    const bool has_tree = !fs_is_pairwise(kind);
    fs_group_sync(by.scope); /* a second caller must not reach the port */
    if (fs_group_rank(by.scope) == 0) {
        fs_team *team = fs_team_of(s);
        s->request = r, s->move.inputs = team->buffer_lists[0], s->move.outputs = team->buffer_lists[1];
        fs_route_open(s, by.call, team, fs_signature_mix(team->signature));
        fs_schedule_open(s, access);
    }
    fs_group_sync(by.scope);
    if (has_tree && s->is_staged)
        fs_schedule_copy(by.scope, s, false);
    fs_group_sync(by.scope);
    if (fs_group_rank(by.scope) == 0) {
        fs_route_sync_near(s, true);
        fs_schedule_begin(s);
    }
    if (fs_group_rank(by.scope) == 0 && kind == FS_BROADCAST && fs_schedule_needs_barrier(s))
        fs_schedule_agree(s, access);
    FS_NO_UNROLL
    while (fs_schedule_advance(by.scope, kind, s)) {
        if (kind == FS_ALLTOALLS)
            fs_move_strided(by.scope, s);
        else if (fs_reduces(kind) && s->move.reduces)
            fs_move_run(by.scope, fs_arithmetic_of(r.type, r.op, fs_widening(r.type)),
                        fs_lean_reduction(r.type, r.op, false), &s->move, NULL);
        else
            fs_move_bytes(by.scope, s);
    }
    if (fs_group_rank(by.scope) == 0)
        fs_route_sync_near(s, false);
    fs_group_sync(by.scope);
    if (has_tree && (s->is_staged || (kind == FS_REDUCE_SCATTER && access == FS_DIRECTLY &&
                                      fs_defers_result(s->request, s->team->rank_map.rank))))
        fs_schedule_copy(by.scope, s, true);
    fs_group_sync(by.scope);
}

#endif
