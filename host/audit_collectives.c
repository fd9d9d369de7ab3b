/* Holds the members of a collective against each other: on host memory, and for the proxy across nodes.
 *
 * They compare stamps by a reduction of one fixed size. The runtime's own collectives do so too, so that
 * members meet in it whatever calls they are in. */
#include "device/ragged.h"
#include "host/audit.h"
#include "host/conduct.h"
#include "host/recovery.h"
#include "util/clock.h"

#include <inttypes.h>
#include <stdarg.h>

typedef struct claim {
    fs_stamp stamp;
    char call[64]; /* "" in a kernel */
} claim;

typedef struct phrase {
    char text[160];
} phrase;

__attribute__((format(printf, 1, 2))) static phrase say(const char *format, ...)
{
    phrase p;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(p.text, sizeof p.text, format, arguments);
    va_end(arguments);
    return p;
}

static uint64_t field(uint64_t word, int first, int end)
{
    return (word & (((uint64_t)1 << end) - 1)) >> first;
}

static int64_t signed_field(uint64_t word, int first)
{
    return (int64_t)(word << (64 - FS_STAMP_BITS)) >> (64 - FS_STAMP_BITS + first);
}

static phrase say_kind(const claim *c)
{
    static const char *const families[] = {"", " of farside.h", " of an active set", ""};
    const uint64_t kind = field(c->stamp.what, 0, FS_STAMP_FAMILY);
    const uint64_t family = field(c->stamp.what, FS_STAMP_FAMILY, FS_STAMP_TYPE);
    if (c->call[0])
        return say("is in %s", c->call);
    const char *name = kind == FS_STAMP_BARRIER ? "barrier"
                       : kind == FS_STAMP_SYNC  ? "sync"
                                                : fs_collective_name((fs_collective_kind)kind);
    return say("is in %s %s%s", name[0] == 'a' || name[0] == 'f' ? "an" : "a", name, families[family]);
}

static phrase say_type(const claim *c)
{
    static const char *const classes[] = {"unsigned integers", "signed integers", "floats",
                                          "bfloats",           "complex numbers", "located doubles"};
    const fs_type type = (fs_type)field(c->stamp.what, FS_STAMP_TYPE, FS_STAMP_OP);
    const bool is_plain =
        FS_TYPE_CLASS(type) == 0 && !fs_reduces((fs_collective_kind)field(c->stamp.what, 0, FS_STAMP_FAMILY));
    return say("passed %u-byte %s", FS_TYPE_BYTES(type),
               is_plain ? "elements" : classes[FS_TYPE_CLASS(type) / FS_SIGNED]);
}

static phrase say_op(const claim *c)
{
    static const char *const names[] = {"sum", "prod", "max", "min", "and", "or", "xor"};
    return say("reduces by %s", names[field(c->stamp.what, FS_STAMP_OP, FS_STAMP_DETAIL)]);
}

static phrase say_detail(const claim *c)
{
    return say("passed %s %" PRId64,
               field(c->stamp.what, 0, FS_STAMP_FAMILY) == FS_ALLTOALLS ? "the dest stride" : "the root",
               signed_field(c->stamp.what, FS_STAMP_DETAIL));
}

static phrase say_count(const claim *c)
{
    return say(field(c->stamp.what, 0, FS_STAMP_FAMILY) == FS_ALLTOALLV ? "passed rows of %" PRId64 " bytes"
                                                                        : "passed a count of %" PRId64,
               signed_field(c->stamp.count, 0));
}

static void explain(int team, int a_pe, const claim *a, int b_pe, const claim *b, fs_error *error)
{
    const uint64_t differing = a->stamp.what ^ b->stamp.what;
    /* The details of the runtime's collectives would mean nothing to the program. */
    const bool is_runtimes = field(a->stamp.what, FS_STAMP_FAMILY, FS_STAMP_TYPE) == FS_FOR_RUNTIME;
    phrase (*const describe)(const claim *) = is_runtimes || field(differing, 0, FS_STAMP_TYPE) ? say_kind
                                              : field(differing, 0, FS_STAMP_OP)                ? say_type
                                              : field(differing, 0, FS_STAMP_DETAIL)            ? say_op
                                              : differing                                       ? say_detail
                                                                                                : say_count;
    const bool in_order = a_pe < b_pe;
    fs_error_format(error,
                    "The members of team %d disagree: PE %d %s, but PE %d %s. All must make the same "
                    "calls in the same order, with the same count, type, operation and root.",
                    team, in_order ? a_pe : b_pe, describe(in_order ? a : b).text, in_order ? b_pe : a_pe,
                    describe(in_order ? b : a).text);
}

static int pe_of(int team, int rank)
{
    return fs_roster_pe(fs_host_view.teams[team].roster, team, rank);
}

void fs_audit_explain_stamps(const fs_fault *fault, fs_error *error)
{
    const int team = (int)(fault->value[0] >> FS_STAMP_BITS), rank = (int)(fault->value[1] >> FS_STAMP_BITS);
    claim both[2] = {{{0, 0}, ""}, {{0, 0}, ""}};
    for (int i = 0; i < 2; i++)
        *(fault->kind == FS_FAULT_CALLS_DIFFER ? &both[i].stamp.what : &both[i].stamp.count) =
            fault->value[i] & FS_STAMP_MASK;
    explain(team, fs_host_view.pe, &both[0], pe_of(team, rank), &both[1], error);
}

/* On host memory, through the slot of the conductor or, if that is NULL, of the host's own collectives. */
static void run(const char *call, const fs_conductor *conductor, fs_collective r)
{
    if (conductor)
        fs_conduct_aside(conductor, r);
    else
        fs_run_unaudited(call, r);
}

static void compare(const char *call, const fs_conductor *conductor, int team, fs_stamp stamp)
{
    const fs_roster roster = fs_host_view.teams[team].roster;
    /* The stamps are equal if each bit is 1 on all members or 0 on all. */
    uint64_t ones[] = {stamp.what, stamp.count, ~stamp.what, ~stamp.count};
    fs_collective r = fs_collective_of(FS_REDUCE, team, ones, ones, 4, FS_TYPE(FS_UNSIGNED, 8));
    r.op = FS_AND;
    run(call, conductor, r);
    if (((ones[0] | ones[2]) & (ones[1] | ones[3])) == UINT64_MAX)
        return;

    claim mine = {stamp, ""}, *all = fs_hold(fs_allocate(call, (size_t)roster.size, sizeof mine));
    fs_error error;
    int odd = 1;
    snprintf(mine.call, sizeof mine.call, "%s", conductor ? "" : call);
    run(call, conductor, fs_collective_of(FS_FCOLLECT, team, all, &mine, sizeof mine, 1));
    while (odd < roster.size - 1 && memcmp(&all[odd].stamp, &all[0].stamp, sizeof stamp) == 0)
        odd++;
    explain(team, pe_of(team, 0), &all[0], pe_of(team, odd), &all[odd], &error);
    fs_free_held(all);
    /* All have found it out, and the one that differs says it. */
    fs_fatal_deferring(call, roster.rank == odd, &error);
}

void fs_audit_take(const char *call, int team, bool on_gpu)
{
    const char *other = atomic_exchange(&fs_rt.teams.busy_in[team][on_gpu], call);
    if (other)
        fs_fatal(call, "Another thread is in %s on team %d. " FS_ONE_AT_A_TIME, other, team);
}

void fs_audit_release(int team, bool on_gpu)
{
    fs_rt.teams.busy_in[team][on_gpu] = NULL;
}

void fs_audit_begin(const char *call, int team, fs_stamp stamp)
{
    if ((unsigned)team < (unsigned)fs_host_view.max_teams) /* before its head is read */
        fs_audit_take(call, team, false);
    fs_party_open(fs_caller_of(call), team);
    compare(call, NULL, team, stamp);
}

void fs_audit_buffers(const char *call, fs_collective r, bool anywhere)
{
    const fs_roster roster = fs_host_view.teams[r.team].roster;
    const fs_party all = fs_party_of_all(roster);
    const size_t members = (size_t)roster.size;
    const fs_plan p = fs_plan_of(r);
    fs_check_count(call, r.count, fs_row_bytes(r));
    if (r.kind == FS_ALLTOALLS) {
        fs_check_strided(call, r);
        fs_audit_strided(call, (fs_strided_request){r.dest, r.source, r.dest_stride, r.source_stride,
                                                    r.count * members, FS_TYPE_BYTES(r.type)});
    } else if (r.kind == FS_ALLTOALLV) {
        fs_audit_bytes(call, r.dest, r.count * r.row_bytes);
        fs_audit_bytes(call, r.source_counts, members * sizeof *r.source_counts);
        fs_audit_bytes(call, r.dest_counts, members * sizeof *r.dest_counts);
    } else {
        fs_audit_bytes(call, r.dest, fs_extent(&all, p.bytes, p.dest_pitch));
        if (!anywhere || r.kind != FS_BROADCAST || r.root == roster.rank)
            fs_audit_bytes(call, r.source, fs_extent(&all, p.bytes, p.source_pitch));
    }
}

/* The extent that depends on the other members' counts, or on counts in memory. */
static void audit_shares(const char *call, const fs_conductor *conductor, fs_collective r)
{
    size_t rows = r.kind == FS_COLLECT ? r.count : 0;
    if (r.kind == FS_COLLECT) {
        run(call, conductor, fs_collective_of(FS_REDUCE, r.team, &rows, &rows, 1, FS_TYPE(FS_UNSIGNED, 8)));
        fs_audit_bytes(call, r.dest, rows * FS_TYPE_BYTES(r.type));
    } else if (r.kind == FS_ALLTOALLV && !conductor) {
        fs_check_local(call, r.source_counts);
        for (int m = 0; m < fs_host_view.teams[r.team].roster.size; m++) {
            fs_check_count(call, r.source_counts[m], r.row_bytes);
            rows += r.source_counts[m];
        }
        fs_audit_bytes(call, r.source, rows * r.row_bytes);
    }
}

void fs_audit_begin_run(const char *call, fs_collective r)
{
    const fs_party all = fs_party_of_all(fs_host_view.teams[r.team].roster);
    /* A bad argument says more than the disagreement that follows from it. */
    if (r.kind < FS_COLLECT && fs_plan_check(call, &all, r).bytes > 0)
        fs_plan_share(call, &all, fs_plan_of(r));
    fs_audit_begin(call, r.team, fs_stamp_of(r.kind, FS_ON_SYMMETRIC, r));
    audit_shares(call, NULL, r);
}

void fs_audit_for_kernel(const fs_conductor *c, unsigned kind)
{
    const fs_collective r = c->desk->request;
    if (kind != FS_FAR_COLLECTIVE) {
        compare(c->call, c, c->team, fs_stamp_of_barrier(FS_ON_SYMMETRIC, kind == FS_FAR_BARRIER));
        return;
    }
    fs_audit_buffers(c->call, r, c->desk->anywhere);
    compare(c->call, c, c->team, fs_stamp_of(r.kind, c->desk->anywhere ? FS_ON_ANY : FS_ON_SYMMETRIC, r));
    audit_shares(c->call, c, r);
}
