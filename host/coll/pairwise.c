/* The alltoalls across nodes, in which every member sends a different share to every other.
 *
 * Large shares move straight between the program's buffers, by puts or gets between two barriers. Small or
 * strided shares, and those in buffers that are not symmetric, go in tagged messages, in rounds that fit the
 * window (the team's staging buffer). */
#include "device/coll/variable_count.h"
#include "host/coll/conduct.h"
#include "host/coll/hierarchy.h"
#include "host/coll/team_state.h"
#include "host/core/failure.h"
#include "host/core/job.h"
#include "host/core/platform.h"
#include "host/remote/remote_rma.h"

#include <stdlib.h>

/* Up to this size, one message step is faster than the two barriers. */
enum { TAGGED_SHARE_BYTES = 4 << 10 };

/* The window holds `part` bytes for each member: on entry those to send, and on return those received. */
static void exchange_window(fs_conductor *c, size_t part)
{
    const fs_hierarchy *hierarchy = &c->hierarchy;
    const int near = c->near.head.size;
    char *packed = fs_allocate(c->job, c->call, 2 * (size_t)near, part);
    if (!packed)
        return;
    char *unpacked = packed + (size_t)near * part;
    for (int pass = 0; pass < 2; pass++) {
        for (int step = 1; step < hierarchy->groups; step++) {
            const int group =
                (hierarchy->mine + (pass ? hierarchy->groups - step : step)) % hierarchy->groups;
            for (int local_rank = 0; local_rank < fs_hierarchy_count(hierarchy, group); local_rank++) {
                const int rank = fs_hierarchy_rank(hierarchy, group, local_rank);
                if (pass == 0)
                    fs_conduct_send(c, rank, c->window + (size_t)rank * part, part);
                else
                    fs_conduct_receive_into(c, rank, c->window + (size_t)rank * part, part);
            }
        }
        for (int local_rank = 0; near > 1 && local_rank < near; local_rank++) {
            char *share =
                c->window + (size_t)fs_hierarchy_rank(hierarchy, hierarchy->mine, local_rank) * part;
            memcpy(pass ? share : packed + (size_t)local_rank * part,
                   pass ? unpacked + (size_t)local_rank * part : share, part);
        }
        if (pass == 0)
            fs_conduct_among_near(c, fs_collective_of(FS_ALLTOALL, 0, unpacked, packed, part, 1));
    }
    free(packed);
}

/* Moves elements [first, first + count) of every share between the program's buffer and the window. */
static void move_parts(const fs_conductor *c, fs_collective r, fs_chore_kind kind, size_t first, size_t count)
{
    const unsigned element = FS_TYPE_BYTES(r.type);
    const bool gives = kind == FS_CHORE_GIVE, whole = count == r.count;
    const size_t members = (size_t)c->rank_map.size,
                 stride = (size_t)(gives ? r.source_stride : r.dest_stride);
    for (size_t m = 0; m < (whole ? 1 : members); m++) {
        char *own = (char *)(gives ? r.source : r.dest) + (m * r.count + first) * stride * element;
        char *staging = c->window + m * count * element;
        const size_t moved = whole ? members * count : count;
        fs_chore_strided(c, kind,
                         gives ? (fs_strided_request){staging, own, 1, (ptrdiff_t)stride, moved, element}
                               : (fs_strided_request){own, staging, (ptrdiff_t)stride, 1, moved, element});
    }
}

static void by_messages(fs_conductor *c, fs_collective r)
{
    const size_t element = FS_TYPE_BYTES(r.type), most = FS_WINDOW_BYTES / (size_t)c->rank_map.size / element;
    if (most == 0)
        fs_fatal(c->job, c->call, "A team of %d PEs is too large for this alltoall. Use alltoallmem.",
                 c->rank_map.size);
    fs_conduct_barrier(c); /* the members agree */
    for (size_t first = 0; first < r.count && !fs_job_has_failed(c->job); first += most) {
        const size_t count = fs_min(most, r.count - first);
        move_parts(c, r, FS_CHORE_GIVE, first, count);
        exchange_window(c, count * element);
        move_parts(c, r, FS_CHORE_TAKE, first, count);
    }
}

/* The proxy can reach no GPU memory but the heap, so any other is staged through the window. */
static void transfer_far(const fs_conductor *c, bool put, char *symmetric, char *local, size_t bytes, int pe)
{
    const fs_caller by = fs_caller_of(c->call);
    const bool reaches = !c->desk || fs_state_holds(&c->job->gpu.state, local, bytes);
    for (size_t at = 0, part; at < bytes && !fs_job_has_failed(c->job); at += part) {
        char *staging = reaches ? local : c->window;
        part = reaches ? bytes : fs_min(bytes - at, FS_WINDOW_BYTES);
        if (put && !reaches)
            fs_chore_give(c, staging, local + at, part);
        if (put)
            fs_far_put(by, symmetric + at, staging, part, pe, reaches ? 0 : FS_FAR_WAIT);
        else
            fs_far_get(by, staging, symmetric + at, part, pe, reaches ? 0 : FS_FAR_WAIT);
        if (!put && !reaches)
            fs_chore_take(c, local + at, staging, part);
    }
}

/* What goes to or comes from each member: a range of the symmetric buffer, and its place in the local one. */
typedef struct exchange {
    bool put;
    char *symmetric, *local;
    size_t bytes;         /* of each share, in an alltoall; an alltoallv uses `spans` and `starts` */
    const fs_span *spans; /* in bytes */
    const size_t *starts;
} exchange;

/* The far members come first, so that the network is busy during the near copies. */
static void by_transfers(fs_conductor *c, exchange e)
{
    const fs_hierarchy *hierarchy = &c->hierarchy;
    fs_conduct_barrier(c); /* every source is ready, and every dest free */
    for (int step = 1; step <= hierarchy->groups; step++) {
        const int group = (hierarchy->mine + step) % hierarchy->groups,
                  count = fs_hierarchy_count(hierarchy, group);
        for (int n = 0; n < count; n++) {
            const int local_rank = (c->near.head.rank + n) % count,
                      rank = fs_hierarchy_rank(hierarchy, group, local_rank);
            const fs_span span =
                e.spans ? e.spans[rank] : (fs_span){(size_t)c->rank_map.rank * e.bytes, e.bytes};
            if (span.count == 0)
                continue;
            char *local = e.local + (e.spans ? e.starts[rank] : (size_t)rank * e.bytes);
            char *checked = fs_conduct_symmetric(c, e.symmetric + span.first, span.count);
            if (group != hierarchy->mine)
                transfer_far(c, e.put, e.symmetric + span.first, local, span.count,
                             fs_rank_map_pe(c->rank_map, c->team, rank));
            else if (e.put)
                fs_chore_give(c, fs_conduct_on_near(c, checked, local_rank), local, span.count);
            else
                fs_chore_take(c, local, fs_conduct_on_near(c, checked, local_rank), span.count);
        }
    }
    fs_far_complete(c->job, c->call);
    fs_conduct_barrier(c); /* every dest is complete, and every source free */
}

/* Copies the counts between the program's buffer and host memory. */
static void copy_counts(const fs_conductor *c, bool reads, size_t *user, size_t *host)
{
    const size_t total = (size_t)c->rank_map.size * sizeof *host;
    for (size_t at = 0; at < total; at += FS_WINDOW_BYTES) {
        const size_t bytes = fs_min(total - at, FS_WINDOW_BYTES);
        if (reads)
            fs_chore_give(c, c->window, (char *)user + at, bytes);
        memcpy(reads ? (char *)host + at : c->window, reads ? c->window : (char *)host + at, bytes);
        if (!reads)
            fs_chore_take(c, (char *)user + at, c->window, bytes);
    }
}

/* `sent` and `counts` have room for two entries a member. */
static void exchange_rows(fs_conductor *c, fs_collective r, fs_span *sent, size_t *counts)
{
    const size_t members = (size_t)c->rank_map.size;
    fs_span *received = sent + members;
    size_t *starts = counts + members;
    size_t rows_sent = 0, rows = 0;
    fs_conductor on_host = fs_conduct_on_host(c);
    fs_check_count(c->call, r.count, r.row_bytes);
    fs_check_local(c->call, r.source_counts);
    fs_check_local(c->call, r.dest_counts);
    copy_counts(c, true, (size_t *)r.source_counts, counts);
    for (size_t m = 0; m < members; rows_sent += counts[m++]) {
        fs_check_count(c->call, counts[m], r.row_bytes);
        sent[m] = (fs_span){rows_sent, counts[m]};
    }
    by_messages(&on_host, fs_collective_of(FS_ALLTOALL, r.team, received, sent, sizeof *sent, 1));
    for (size_t m = 0; m < members; rows += counts[m++]) {
        counts[m] = received[m].count, starts[m] = rows * r.row_bytes;
        received[m] = (fs_span){received[m].first * r.row_bytes, counts[m] * r.row_bytes};
    }
    if (rows > r.count)
        fs_fail(c->call, FS_FAULT_CAPACITY, rows, r.count);
    fs_conduct_symmetric(c, r.source, rows_sent * r.row_bytes);
    if (rows > 0)
        fs_check_local(c->call, r.dest);
    if (fs_overlap(r.dest, rows * r.row_bytes, r.source, rows_sent * r.row_bytes))
        fs_fail(c->call, FS_FAULT_OVERLAP, (uintptr_t)r.dest, (uintptr_t)r.source);
    by_transfers(c, (exchange){false, (char *)r.source, r.dest, 0, received, starts});
    copy_counts(c, false, r.dest_counts, counts);
}

static void alltoallv(fs_conductor *c, fs_collective r)
{
    fs_span *spans = fs_allocate(c->job, c->call, 2 * (size_t)c->rank_map.size, sizeof *spans);
    size_t *counts = fs_allocate(c->job, c->call, 2 * (size_t)c->rank_map.size, sizeof *counts);
    if (spans && counts)
        exchange_rows(c, r, spans, counts);
    free(spans), free(counts);
}

fs_algorithm fs_pairwise(fs_conductor *c, fs_collective r, bool anywhere)
{
    const fs_local_team whole = fs_local_team_of_all(c->rank_map);
    const size_t members = (size_t)c->rank_map.size, bytes = r.count * FS_TYPE_BYTES(r.type);
    if (r.kind == FS_ALLTOALLV) {
        alltoallv(c, r);
    } else {
        if (r.kind == FS_ALLTOALLS)
            fs_check_strided(c->call, r);
        else
            fs_plan_check(c->call, &whole, r);
        if (r.count > 0 && !anywhere)
            fs_conduct_symmetric(
                c, r.dest,
                fs_strided_span(c->call, r.dest_stride, r.count * members, FS_TYPE_BYTES(r.type)).count);
        if (r.kind == FS_ALLTOALLS || anywhere || bytes == 0 ||
            (bytes <= TAGGED_SHARE_BYTES && bytes * members <= FS_WINDOW_BYTES &&
             c->job->state.algorithm != FS_TWO_SHOT))
            by_messages(c, r);
        else
            by_transfers(c, (exchange){true, r.dest, (char *)r.source, bytes, NULL, NULL});
    }
    fs_chore_end(c, NULL, NULL, 0);
    return FS_PAIRWISE;
}
