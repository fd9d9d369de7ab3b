/* The collectives whose shares differ in size or are strided: collect, alltoalls and alltoallv. They have the
 * same steps as two-shot. Where sizes differ, a small alltoall first sends them to every member. */
#ifndef FS_DEVICE_COLL_VARIABLE_COUNT_H
#define FS_DEVICE_COLL_VARIABLE_COUNT_H

#include "../rma.h"
#include "ll.h"
#include "schedule.h"

/* The rows that members [0, end) send to this one. */
FS_INLINE size_t fs_rows_before(const fs_team *team, int end)
{
    size_t rows = 0;
    FS_NO_UNROLL
    for (int m = 0; m < end; m++)
        rows += team->received[m].count;
    return rows;
}

/* Checks the counts and lists the shares. Returns the alltoall that sends their sizes. */
FS_INLINE fs_collective fs_variable_list(fs_caller by, fs_team *team, fs_collective r)
{
    fs_check_count(by.call, r.count, fs_row_bytes(r));
    if (r.kind == FS_ALLTOALLV) {
        fs_check_local(by.call, r.source_counts);
        fs_check_local(by.call, r.dest_counts);
    }
    const int size = team->rank_map.size;
    FS_NO_UNROLL
    for (int m = (int)fs_group_rank(by.scope); m < size && !fs_has_failed();
         m += (int)fs_group_size(by.scope)) {
        fs_span span = {0, r.count};
        if (r.kind == FS_ALLTOALLV) {
            FS_NO_UNROLL
            for (int earlier = 0; earlier < m; earlier++)
                span.first += r.source_counts[earlier];
            span.count = r.source_counts[m];
        }
        fs_check_count(by.call, span.count, fs_row_bytes(r));
        team->sent[m] = span;
    }
    fs_group_sync(by.scope);
    return fs_collective_of(FS_ALLTOALL, r.team, team->received, team->sent, sizeof(fs_span), 1);
}

FS_INLINE void fs_check_strided(const char *call, fs_collective r)
{
    fs_check_count(call, r.count, FS_TYPE_BYTES(r.type));
    if (FS_UNLIKELY(r.dest_stride < 1 || r.source_stride < 1))
        fs_fail(call, FS_FAULT_STRIDE, (uint64_t)r.dest_stride, (uint64_t)r.source_stride);
    if (r.count == 0)
        return;
    fs_check_local(call, r.source);
    /* Strided buffers may interleave, so only the plainest clash is refused. */
    if (FS_UNLIKELY(r.dest == r.source))
        fs_fail(call, FS_FAULT_OVERLAP, (uintptr_t)r.dest, (uintptr_t)r.source);
}

/* Checks the buffers, once the sizes are known. `row` is the bytes of one row. */
FS_OUTLINE void fs_variable_check(const char *call, fs_collective_kind kind, int team, void *dest,
                                  const void *source, size_t count, size_t row)
{
    const fs_caller by = {call, FS_THREAD};
    const fs_local_team local_team = fs_local_team_of(by, team);
    if (local_team.head.size == 0) /* the job has failed */
        return;
    const fs_rank_map all = local_team.team->rank_map;
    const fs_span last = local_team.team->sent[all.size - 1];
    const size_t sent = (last.first + last.count) * row, rows = fs_rows_before(local_team.team, all.size);
    const bool pulls = kind == FS_ALLTOALLV;
    if (FS_UNLIKELY(pulls && rows > count))
        fs_fail(call, FS_FAULT_CAPACITY, rows, count);
    if (pulls || rows > 0)
        fs_symmetric(call, pulls ? source : dest, pulls ? sent : rows * row);
    if (pulls ? rows > 0 : sent > 0)
        fs_check_local(call, pulls ? dest : source);
    fs_bounds_local(call, dest, (pulls ? count : rows) * row);
    fs_bounds_local(call, source, sent);
    if (FS_UNLIKELY(fs_overlap(dest, rows * row, source, sent) &&
                    (pulls || source != (char *)dest + fs_rows_before(local_team.team, all.rank) * row)))
        fs_fail(call, FS_FAULT_OVERLAP, (uintptr_t)dest, (uintptr_t)source);
}

FS_INLINE void fs_strided_open(const char *call, const fs_team *team, fs_collective r)
{
    const size_t row = fs_row_bytes(r), size = (size_t)team->rank_map.size;
    fs_check_strided(call, r);
    if (r.count == 0)
        return;
    fs_symmetric(call, r.dest, fs_strided_span(call, r.dest_stride, r.count * size, (unsigned)row).count);
    fs_bounds_local(call, r.source, ((r.count * size - 1) * (size_t)r.source_stride + 1) * row);
}

/* Within a node: learns the sizes and checks everything. It writes nothing of the user's. */
FS_INLINE void fs_variable_open(fs_caller by, fs_local_team *local_team, fs_collective r)
{
    if (r.kind == FS_ALLTOALLS) {
        fs_strided_open(by.call, local_team->team, r);
        return;
    }
    fs_ll(by.scope, local_team, fs_plan_of(fs_variable_list(by, local_team->team, r)), fs_bytewise());
    if (fs_has_failed())
        return;
    local_team->hash = 0;
    fs_variable_check(by.call, r.kind, r.team, r.dest, r.source, r.count, fs_row_bytes(r));
    fs_local_team_reload(local_team);
}

/* Pulls, so that each member decides where its rows land and none can overrun another's buffer. */
FS_INLINE void fs_alltoallv_move(fs_caller by, fs_local_team *local_team, fs_collective r)
{
    size_t at = fs_rows_before(local_team->team, local_team->head.rank);
    FS_NO_UNROLL
    for (int n = 0; n < local_team->head.size; n++, fs_local_team_reload(local_team)) {
        const int m = fs_member_after(local_team, n);
        const fs_span span = local_team->team->received[m];
        const size_t bytes = span.count * r.row_bytes;
        at = m == 0 ? 0 : at;
        char *to = (char *)r.dest + at * r.row_bytes;
        at += span.count;
        if (fs_group_rank(by.scope) == 0)
            r.dest_counts[m] = span.count;
        if (bytes > 0) {
            const int local_index = fs_member(local_team, m);
            const char *from =
                fs_symmetric(by.call, (const char *)r.source + span.first * r.row_bytes, bytes);
            if (!fs_has_failed())
                fs_copy(by.scope, FS_FROM_PEER, to, fs_on_pe(from, local_index), bytes);
        }
    }
}

/* For one thread of a team that spans nodes: says where each member's rows land. */
FS_OUTLINE void fs_variable_place(const fs_team *team, size_t *dest_counts)
{
    size_t rows = 0;
    FS_NO_UNROLL
    for (int m = 0; m < team->rank_map.size; rows += team->received[m++].count) {
        team->far.offsets[m] = rows;
        if (dest_counts)
            dest_counts[m] = team->received[m].count;
    }
}

/* A collect or an alltoallv between nodes. The call is kept in memory meanwhile, which saves registers. */
FS_INLINE void fs_variable_schedule(fs_caller by, fs_schedule *s, fs_collective_kind kind, fs_collective r)
{
    const fs_collective *held = &s->held;
    if (fs_group_rank(by.scope) == 0)
        s->held = r;
    const fs_collective sizes = fs_variable_list(by, fs_team_of(s), r);
    if (!fs_has_failed())
        fs_schedule_run(by, s, FS_ALLTOALL, sizes, FS_BY_NETWORK);
    if (!fs_has_failed())
        fs_variable_check(by.call, kind, held->team, held->dest, held->source, held->count,
                          fs_row_bytes(*held));
    if (fs_has_failed())
        return;
    if (fs_group_rank(by.scope) == 0)
        fs_variable_place(fs_team_of(s), held->dest_counts);
    fs_schedule_run(by, s, kind, *held, FS_DIRECTLY);
}

FS_INLINE void fs_variable_move(fs_caller by, fs_local_team *local_team, fs_collective r)
{
    const size_t row = fs_row_bytes(r), bytes = r.count * row;
    const int rank = local_team->head.rank;
    if (r.kind == FS_ALLTOALLV) {
        fs_alltoallv_move(by, local_team, r);
    } else if (r.kind == FS_COLLECT && bytes > 0) {
        char *mine =
            fs_symmetric(by.call, (char *)r.dest + fs_rows_before(local_team->team, rank) * row, bytes);
        fs_copy_to_all(by.scope, local_team, mine, (const char *)r.source, bytes);
    } else if (bytes > 0) {
        char *mine =
            fs_symmetric(by.call, (char *)r.dest + (size_t)rank * bytes * (size_t)r.dest_stride, row);
        FS_NO_UNROLL
        for (int n = 0; n < local_team->head.size; n++, fs_local_team_reload(local_team)) {
            const int m = fs_member_after(local_team, n);
            const fs_strided_request share = {fs_on_member(local_team, mine, m),
                                              (const char *)r.source +
                                                  (size_t)m * bytes * (size_t)r.source_stride,
                                              r.dest_stride,
                                              r.source_stride,
                                              r.count,
                                              (unsigned)row};
            fs_copy_strided(by.scope, FS_TO_PEER, share);
        }
    }
}

#endif
