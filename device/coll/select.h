/* Chooses a collective's algorithm and runs it on one group: a thread, a warp or a block, or a host thread.
 *
 * `kind` repeats the request's. nvcc sees a constant in an argument as it inlines, and one in a struct only
 * after it has worked through the code of every kind, which doubles the time to compile a call. */
#ifndef FS_DEVICE_COLL_SELECT_H
#define FS_DEVICE_COLL_SELECT_H

#include "ll.h"
#include "two_shot.h"
#include "variable_count.h"

/* For a team within a node. The choice must not depend on the caller's scope, since members may call with
 * different ones. A call with no data has no packets, and needs the syncs to compare its arguments. */
FS_INLINE fs_algorithm fs_collective_algorithm(fs_collective r, size_t ll_limit, fs_algorithm forced)
{
    if (r.kind >= FS_COLLECT || r.count == 0 || (fs_reduces(r.kind) && FS_TYPE_BYTES(r.type) > 8))
        return FS_TWO_SHOT;
    return forced == FS_LL || (forced != FS_TWO_SHOT && r.count <= ll_limit / FS_TYPE_BYTES(r.type))
               ? FS_LL
               : FS_TWO_SHOT;
}

FS_INLINE void fs_record_algorithm(fs_scope scope, const fs_local_team *local_team, fs_collective_kind kind,
                                   fs_algorithm used)
{
    if (fs_group_rank(scope) == 0)
        local_team->team->ran[kind][used] = 1;
}

FS_INLINE void fs_two_shot_work(fs_caller by, fs_local_team *local_team, fs_collective_kind kind,
                                fs_collective r)
{
    if (fs_has_failed())
        return;
    if (kind >= FS_COLLECT) {
        fs_variable_move(by, local_team, r);
        return;
    }
    if (r.count == 0)
        return;
#ifdef __CUDACC__ /* which has no globals to find in the slot */
    fs_plan plan = fs_plan_of(r);
#else
    fs_plan plan = fs_plan_share(by.call, local_team, fs_plan_of(r));
#endif
    if (kind == FS_BROADCAST)
        plan.source = fs_source_of_root(local_team, r.root);
    fs_two_shot_move(by.scope, local_team, kind, plan, fs_defers_result(r, local_team->head.rank));
}

/* The kinds before FS_COLLECT have had their arguments checked. */
FS_INLINE void fs_run_multi_node(fs_caller by, fs_local_team *local_team, fs_collective_kind kind,
                                 fs_collective r, fs_access access)
{
    fs_schedule *s = (fs_schedule *)fs_opaque(&local_team->team->schedule);
    fs_group_sync(by.scope); /* a second caller must not reach the port */
    if (kind == FS_ALLTOALLS)
        fs_strided_open(by.call, fs_team_of(s), r);
    if (fs_has_failed())
        return;
    if (kind == FS_COLLECT || kind == FS_ALLTOALLV) {
        fs_record_algorithm(by.scope, local_team, kind, FS_PAIRWISE);
        fs_variable_schedule(by, s, kind, r);
    } else if (r.count == 0) {
        if (fs_group_rank(by.scope) == 0)
            fs_multi_node_barrier(by.call, fs_team_of(s), false);
        fs_group_sync(by.scope);
    } else {
        fs_schedule_run(by, s, kind, r, access);
        if (access == FS_DIRECTLY &&
            fs_group_rank(by.scope) == 0) /* the runtime's own collectives are left out */
            fs_team_of(s)->ran[kind][s->algorithm] = 1;
    }
    const fs_local_team after = {fs_team_of(s), fs_head_of(fs_team_of(s)), by.call, 0, 0};
    *local_team = after;
}

FS_INLINE uint64_t fs_root_source(fs_collective_kind kind, fs_collective r)
{
    return kind == FS_BROADCAST ? fs_symmetric_offset(kind, r.source) : 0;
}

FS_INLINE void fs_collective_enter(fs_scope scope, fs_local_team *local_team, fs_collective_kind kind,
                                   fs_collective r)
{
    fs_local_team_enter(scope, local_team, fs_signature_of(kind, FS_ON_SYMMETRIC, r),
                        fs_root_source(kind, r));
}

/* On buffers that need not be symmetric: within a node it uses LL. */
FS_INLINE void fs_collective_local(fs_caller by, fs_signature signature, fs_collective r)
{
    fs_local_team local_team = fs_local_team_begin(by, r.team);
    fs_local_team_enter(by.scope, &local_team, signature, 0);
    if (fs_has_failed())
        return;
    const fs_local_team whole = fs_whole_team(&local_team);
    const fs_plan p = fs_plan_check(by.call, &whole, r);
    if (FS_UNLIKELY(local_team.head.is_multi_node))
        fs_run_multi_node(by, &local_team, r.kind, r, FS_BY_NETWORK);
    else if (p.bytes == 0)
        fs_local_team_sync(by.scope, &local_team);
    else
        fs_ll(by.scope, &local_team, p, fs_arithmetic_of(r.type, r.op, 0));
    fs_local_team_leave(by.scope, &local_team);
}

/* `other` must be symmetric too if `both`. This shares no function with the transfers: without -rdc a
 * function avoids the registers of all its callers, so sharing one adds up their register counts. */
FS_OUTLINE void fs_check_buffers_slow(const char *call, const void *symmetric, size_t bytes,
                                      const void *other, size_t other_bytes, bool both)
{
    fs_locate(call, symmetric, bytes, fs_here()->pe);
    if (both || (fs_here()->allocation_table && other_bytes > 0 && fs_in_own_slot(fs_here(), other)))
        fs_locate(call, other, other_bytes, fs_here()->pe);
}

/* For the kinds before FS_COLLECT. The buffers that other members access in two-shot must be symmetric at
 * every size, so that a program which works on small inputs does not fail on large ones. */
FS_INLINE void fs_collective_check(fs_caller by, fs_local_team *local_team, fs_collective_kind kind,
                                   fs_collective r)
{
    const fs_local_team whole = fs_whole_team(local_team);
    const fs_plan p = fs_plan_check_shape(by.call, &whole, r);
    const size_t written = fs_extent(&whole, p.bytes, p.dest_pitch);
    const size_t read = fs_plan_reads_source(&whole, p) ? fs_extent(&whole, p.bytes, p.source_pitch) : 0;
    const bool dest_in_heap = fs_in_heap(p.dest, written), source_in_heap = fs_in_heap(p.source, read);
    if (FS_LIKELY((int)dest_in_heap & source_in_heap) || p.bytes == 0)
        return;
    fs_check_local(by.call, p.dest);
    if (read > 0)
        fs_check_local(by.call, p.source);
    if ((dest_in_heap || kind == FS_REDUCE_SCATTER) && (source_in_heap || !fs_plan_exposes_source(&whole, p)))
        return;
    if (kind == FS_REDUCE_SCATTER)
        fs_check_buffers_slow(by.call, p.source, read, p.dest, written, false);
    else
        fs_check_buffers_slow(by.call, p.dest, written, p.source, read, fs_plan_exposes_source(&whole, p));
    fs_local_team_reload(local_team);
}

FS_INLINE void fs_two_shot_begin(fs_caller by, fs_local_team *local_team, fs_collective_kind kind,
                                 fs_collective r)
{
    if (kind >= FS_COLLECT)
        fs_variable_open(by, local_team, r);
    fs_local_team_sync(by.scope, local_team); /* every source is ready, and every dest free */
    local_team->hash = 0;
    fs_record_algorithm(by.scope, local_team, kind, FS_TWO_SHOT);
}

FS_INLINE void fs_run_two_shot(fs_caller by, fs_local_team *local_team, fs_collective_kind kind,
                               fs_collective r)
{
    fs_two_shot_begin(by, local_team, kind, r);
    fs_two_shot_work(by, local_team, kind, fs_collective_opaque(r));
    fs_local_team_reload(local_team);
    fs_local_team_sync(by.scope, local_team); /* every dest is complete, and every source free */
    if (kind == FS_REDUCE_SCATTER && fs_defers_result(r, local_team->head.rank)) {
        fs_finish_deferred(by.scope, fs_plan_of(r), local_team->head.rank);
        fs_group_sync(by.scope);
    }
}

FS_INLINE int fs_run(fs_caller by, fs_collective_kind kind, fs_collective request)
{
    fs_local_team local_team = fs_local_team_begin(by, request.team);
    if (kind < FS_COLLECT && !fs_has_failed())
        fs_collective_check(by, &local_team, kind, fs_collective_opaque(request));
    const fs_collective r = fs_collective_opaque(request);
    fs_collective_enter(by.scope, &local_team, kind, r);
    if (fs_has_failed())
        return 1;
    if (FS_UNLIKELY(local_team.head.is_multi_node)) {
        fs_run_multi_node(by, &local_team, kind, r, FS_DIRECTLY);
    } else if (fs_collective_algorithm(r, local_team.head.ll_limit, fs_here()->algorithm) == FS_LL) {
        fs_record_algorithm(by.scope, &local_team, kind, FS_LL);
        fs_ll(by.scope, &local_team, fs_plan_of(r), fs_arithmetic_of(r.type, r.op, 0));
    } else {
        fs_run_two_shot(by, &local_team, kind, r);
    }
    fs_local_team_leave(by.scope, &local_team);
    return 0;
}

#endif
