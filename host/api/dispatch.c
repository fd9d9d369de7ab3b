/* Fills the table of dispatch.h, and shows each visit to those who have asked. */
#include "host/api/dispatch.h"
#include "host/coll/stream_collectives.h"
#include "host/gpu/buffers.h"
#include "host/gpu/launch.h"
#include "host/gpu/modules.h"
#include "host/memory/registrations.h"
#include "host/watchdog/failure.h"

#include "host/api/summary.h"
#include "host/api/tracing.h"
#include "host/check/bounds.h"
#include "host/watchdog/recovery.h"
#include "util/clock.h"

static int run_anywhere(fs_call by, fs_collective r)
{
    fs_stream_run_anywhere(by, r);
    return 0;
}

static void refuse(fs_call by, const char *why)
{
    fs_fatal(by.name, "%s", why);
}

#define PLAIN_VOID(name, function, ...) .name = function,
#define PLAIN(result, failed, name, function, ...) .name = function,
fs_entries fs_host_entry = {FS_ENTRIES(PLAIN_VOID, PLAIN)};

static size_t share_of(fs_collective r)
{
    return r.kind == FS_ALLTOALLV ? 0 : fs_bytes(r.count, FS_TYPE_BYTES(r.type));
}

static void audit(const fs_call_info *visit)
{
    if (!fs_rt.settings.check)
        return;
    for (size_t i = 0; i < sizeof visit->ranges / sizeof *visit->ranges; i++)
        fs_bounds_bytes(visit->by.name, visit->ranges[i].start, visit->ranges[i].bytes);
    if (visit->strided)
        fs_bounds_strided(visit->by.name, *visit->strided);
    if (visit->wait)
        fs_bounds_wait(visit->by.name, *visit->wait);
}

static int no_team(int *team)
{
    *team = -1;
    return 1;
}

uint64_t fs_entry_begin(const fs_call_info *visit)
{
    if (visit->kind == FS_ASKS)
        return 0;
    fs_tracing_begin(visit);
    return fs_rt.settings.print_summary || visit->kind == FS_ARRANGES ? fs_clock_ns() : 0;
}

void fs_entry_end(const fs_call_info *visit, uint64_t start_ns)
{
    if (visit->kind == FS_ASKS)
        return;
    if (fs_rt.settings.print_summary)
        fs_summary_count(visit, start_ns);
    fs_tracing_end();
}

typedef struct stay {
    fs_catch catch;
    const fs_call_info *visit;
    uint64_t start_ns;
} stay;

/* Returns false if the error state turns the call away. */
static bool arrive(stay *s, const fs_call_info *visit)
{
    if (!fs_recovery_admit(&s->catch, visit->kind == FS_ASKS))
        return false;
    s->visit = visit, s->start_ns = fs_entry_begin(visit);
    return true;
}

static void depart(stay *s)
{
    fs_entry_end(s->visit, s->start_ns);
    fs_recovery_dismiss(&s->catch);
}

/* Goes on to what follows only if the call has failed. */
#define VISIT(call, result, ...)                    \
    const fs_call_info visit = {.by = __VA_ARGS__}; \
    stay s;                                         \
    if (arrive(&s, &visit)) {                       \
        if (!setjmp(s.catch.jump)) {                \
            audit(&visit);                          \
            call;                                   \
            depart(&s);                             \
            return result;                          \
        }                                           \
        depart(&s);                                 \
    }
#define VISIT_VOID(name, function, parameters, arguments, ...) \
    static void visit_##name parameters                        \
    {                                                          \
        VISIT(function arguments, , __VA_ARGS__)               \
    }
#define VISIT_FOR(type, failed, name, function, parameters, arguments, ...) \
    static type visit_##name parameters                                     \
    {                                                                       \
        VISIT(type result = function arguments, result, __VA_ARGS__)        \
        return failed;                                                      \
    }
FS_ENTRIES(VISIT_VOID, VISIT_FOR)

#define WATCHED_VOID(name, ...) .name = visit_##name,
#define WATCHED(result, failed, name, ...) .name = visit_##name,

void fs_entry_watch(void)
{
    if (fs_host_entry.my_pe != visit_my_pe)
        fs_host_entry = (fs_entries){FS_ENTRIES(WATCHED_VOID, WATCHED)};
}
