/* Collectives from the host. On host memory they run the shared algorithms over the team's host slot; a call
 * that names a stream or GPU memory goes to stream_collectives.c, which uses the team's GPU slot. */
#include "device/collective.h"
#include "host/audit.h"

#include <stdlib.h>

const char *fs_collective_name(fs_collective_kind kind)
{
    static const char *const names[FS_COLLECTIVE_KINDS] = {
        "broadcast", "fcollect", "alltoall", "reduce", "reduce-scatter", "collect", "alltoalls", "alltoallv"};
    return names[kind];
}

const char *fs_algorithm_name(fs_algorithm algorithm)
{
    static const char *const names[FS_ALGORITHMS] = {"auto", "packets", "direct",  "staged",
                                                     "tree", "ring",    "pairwise"};
    return names[algorithm];
}

void fs_trace_collective(const char *call, fs_collective r, fs_algorithm algorithm)
{
    if (FS_UNLIKELY(fs_rt.settings.log_level >= FS_LOG_TRACE))
        fs_log(FS_LOG_TRACE, call, "Team %d: %s of %zu elements by %s.", r.team, fs_collective_name(r.kind),
               r.count, fs_algorithm_name(algorithm));
}

/* Says what this thread is about to wait in, or with NULL that it is through. */
static void engage(const char *call, int team)
{
    fs_engaged = (fs_engagement){call, team};
}

void fs_run_unaudited(const char *call, fs_collective r)
{
    engage(call, r.team);
    fs_collective_local(fs_caller_of(call), r);
    engage(NULL, 0);
}

static void end_audit(int team)
{
    if (fs_audit_is_on())
        fs_audit_release(team, false);
}

static void run_local(const char *call, fs_family family, fs_collective r)
{
    if (fs_audit_is_on())
        fs_audit_begin(call, r.team, fs_stamp_of(r.kind, family, r));
    fs_run_unaudited(call, r);
    end_audit(r.team);
}

static void barrier(const char *call, int team, fs_family family, bool complete)
{
    if (fs_audit_is_on())
        fs_audit_begin(call, team, fs_stamp_of_barrier(family, complete));
    engage(call, team);
    fs_barrier(fs_caller_of(call), team, complete);
    engage(NULL, 0);
    end_audit(team);
}

void fs_collective_sync(const char *call, int team)
{
    barrier(call, team, FS_FOR_RUNTIME, false);
}

void *fs_collective_gather(const char *call, int team, const void *mine, size_t bytes)
{
    void *all = fs_hold(fs_allocate(call, (size_t)fs_host_view.teams[team].roster.size, bytes));
    run_local(call, FS_FOR_RUNTIME, fs_collective_of(FS_FCOLLECT, team, all, mine, bytes, 1));
    fs_undo_drop(all);
    return all;
}

void fs_collective_and(const char *call, int team, uint64_t *words, size_t count)
{
    fs_collective r = fs_collective_of(FS_REDUCE, team, words, words, count, FS_TYPE(FS_UNSIGNED, 8));
    r.op = FS_AND;
    run_local(call, FS_FOR_RUNTIME, r);
}

int fs_collective_least(const char *call, int team, int mine)
{
    fs_collective r = fs_collective_of(FS_REDUCE, team, &mine, &mine, 1, FS_TYPE(FS_SIGNED, sizeof mine));
    r.op = FS_MIN;
    run_local(call, FS_FOR_RUNTIME, r);
    return mine;
}

bool fs_collective_agree(const char *call, int team, bool mine)
{
    return fs_collective_least(call, team, mine);
}

void fs_host_barrier(fs_call by, int team, bool complete)
{
    if (FS_UNLIKELY(by.stream != FS_NO_STREAM)) {
        fs_stream_barrier(by, team, complete);
        return;
    }
    if (team == FS_TEAM_WORLD)
        fs_gpu_set_up_if_chosen(by.name);
    if (fs_gpu_in_flight() && complete)
        fs_stream_quiet(by);
    barrier(by.name, team, FS_ON_SYMMETRIC, complete);
}

#define RUN_SUM(name, element)                                                          \
    __attribute__((noinline)) static void run_##name(const char *call, fs_collective r) \
    {                                                                                   \
        r.kind = FS_REDUCE, r.type = element, r.op = FS_SUM;                            \
        fs_run(fs_caller_of(call), r.kind, r);                                          \
    }
FS_COMMON_SUMS(RUN_SUM)

static void run_on_host(const char *call, fs_collective r)
{
#define IF_SUM(name, element)                                         \
    if (r.kind == FS_REDUCE && r.op == FS_SUM && r.type == (element)) \
        run_##name(call, r);                                          \
    else
    FS_COMMON_SUMS(IF_SUM) fs_run(fs_caller_of(call), r.kind, r);
}

/* Whether peers would read the source, though it is in the program's constants, which they have not mapped.
 */
static bool shares_constant(fs_collective r)
{
    return (fs_reduces(r.kind) || r.kind == FS_BROADCAST) && FS_TYPE_BYTES(r.type) <= 8 &&
           !fs_in_heap(r.source, 1) && fs_globals_constant(r.source, 1);
}

/* Programs that get away with it elsewhere gather into a dest that runs into the source. Only this PE reads
 * that source, so a copy of it gives the right result. Returns the copy, or NULL if none is needed. A
 * collect's extent is a guess here, from equal shares: it warrants no warning, and the exact check comes
 * later. */
static void *spare_source(const char *call, fs_collective r, fs_roster roster)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    const bool is_ragged = r.kind == FS_COLLECT;
    if (!is_ragged && !fs_gathers(r.kind))
        return NULL;
    fs_check_count(call, r.count, FS_TYPE_BYTES(r.type));
    r.kind = is_ragged ? FS_FCOLLECT : r.kind;
    const fs_party all = fs_party_of_all(roster);
    const fs_plan p = fs_plan_of(r);
    const size_t written = fs_extent(&all, p.bytes, p.dest_pitch),
                 read = fs_extent(&all, p.bytes, p.source_pitch);
    if (!fs_overlap(p.dest, written, p.source, read) || fs_in_place(&all, p))
        return NULL;
    fs_symmetric(call, p.dest,
                 is_ragged ? p.bytes : written); /* a wild count must not get as far as the copy */
    if (!is_ragged && roster.rank == 0 && !atomic_flag_test_and_set(&has_warned))
        fs_log(FS_LOG_WARN, call,
               "Warning: the %zu bytes of the destination %p overlap the source %p, which OpenSHMEM forbids. "
               "Farside "
               "copies the source first. Check that the destination has room for all %d members.",
               written, r.dest, r.source, roster.size);
    return memcpy(fs_hold(fs_allocate(call, read, 1)), p.source, read);
}

int fs_host_run(fs_call by, fs_collective r)
{
    const bool by_source = r.kind == FS_REDUCE_SCATTER || r.kind == FS_ALLTOALLV;
    if (by.stream != FS_NO_STREAM || fs_on_gpu(by_source ? r.source : r.dest)) {
        fs_stream_run(by, r);
        return 0;
    }
    const void *other = by_source ? r.dest : r.source;
    if (FS_UNLIKELY(fs_rt.gpu.ready) && r.count > 0 && fs_gpu_owns(by, other))
        fs_fatal(by.name,
                 "The buffer %p is in GPU memory, but %p is not in the GPU heap. Allocate both with "
                 "nvshmem_malloc, or both on the host.",
                 other, by_source ? r.source : r.dest);
    const fs_team_head head = fs_party_open(fs_caller_of(by.name), r.team).head;
    if (fs_audit_is_on())
        fs_audit_buffers(by.name, r, false);
    if (FS_UNLIKELY(shares_constant(r))) {
        fs_trace_collective(by.name, r, FS_PACKETS);
        run_local(by.name, FS_ON_SYMMETRIC, r);
        return 0;
    }
    if (!head.spans)
        fs_trace_collective(by.name, r,
                            fs_collective_algorithm(r, head.size, FS_PACKET_LIMIT, fs_host_view.algorithm));
    void *spare = spare_source(by.name, r, fs_host_view.teams[r.team].roster);
    r.source = spare ? spare : r.source;
    if (fs_audit_is_on())
        fs_audit_begin_run(by.name, r);
    /* Packets order nothing, but programs written on x86 use any collective as a sync. */
    fs_publish();
    engage(by.name, r.team);
    run_on_host(by.name, r);
    engage(NULL, 0);
    fs_order(); /* pairs with the other members' fs_publish */
    end_audit(r.team);
    if (FS_UNLIKELY(spare))
        fs_free_held(spare);
    return 0;
}
