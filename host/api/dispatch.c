/* Fills the dispatch table, and defines the instrumented wrappers, which add checks, tracing, the summary and
 * recovery to each call. */
#include "host/api/dispatch.h"
#include "host/coll/stream_collectives.h"
#include "host/core/failure.h"
#include "host/gpu/buffers.h"
#include "host/gpu/launch.h"
#include "host/gpu/modules.h"
#include "host/memory/registrations.h"

#include "host/api/recovery.h"
#include "host/api/summary.h"
#include "host/api/tracing.h"
#include "host/check/bounds.h"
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
fs_dispatch_table fs_host_dispatch = {FS_ENTRIES(PLAIN_VOID, PLAIN)};

static size_t share_of(fs_collective r)
{
    return r.kind == FS_ALLTOALLV ? 0 : fs_bytes(r.count, FS_TYPE_BYTES(r.type));
}

static void check_bounds(const fs_call_info *info)
{
    if (!fs_rt.settings.check)
        return;
    for (size_t i = 0; i < sizeof info->ranges / sizeof *info->ranges; i++)
        fs_bounds_bytes(info->by.name, info->ranges[i].start, info->ranges[i].bytes);
    if (info->strided)
        fs_bounds_strided(info->by.name, *info->strided);
    if (info->wait)
        fs_bounds_wait(info->by.name, *info->wait);
}

static int no_team(int *team)
{
    *team = -1;
    return 1;
}

uint64_t fs_dispatch_begin(const fs_call_info *info)
{
    if (info->kind == FS_CALL_QUERY)
        return 0;
    fs_tracing_begin(info);
    return fs_rt.settings.print_summary || info->kind == FS_CALL_SETUP ? fs_clock_ns() : 0;
}

void fs_dispatch_end(const fs_call_info *info, uint64_t start_ns)
{
    if (info->kind == FS_CALL_QUERY)
        return;
    if (fs_rt.settings.print_summary)
        fs_summary_count(info, start_ns);
    fs_tracing_end();
}

typedef struct call_frame {
    fs_catch catch;
    const fs_call_info *info;
    uint64_t start_ns;
} call_frame;

/* Returns false if the error state refuses the call. */
static bool enter_call(call_frame *frame, const fs_call_info *info)
{
    if (!fs_recovery_enter(&frame->catch, info->kind == FS_CALL_QUERY))
        return false;
    frame->info = info, frame->start_ns = fs_dispatch_begin(info);
    return true;
}

static void leave_call(call_frame *frame)
{
    fs_dispatch_end(frame->info, frame->start_ns);
    fs_recovery_leave(&frame->catch);
}

/* Falls through to the code after it only if the call has failed. */
#define WRAP(call, result, ...)                    \
    const fs_call_info info = {.by = __VA_ARGS__}; \
    call_frame frame;                              \
    if (enter_call(&frame, &info)) {               \
        if (!setjmp(frame.catch.jump)) {           \
            check_bounds(&info);                   \
            call;                                  \
            leave_call(&frame);                    \
            return result;                         \
        }                                          \
        leave_call(&frame);                        \
    }
#define WRAP_VOID(name, function, parameters, arguments, ...) \
    static void wrapped_##name parameters                     \
    {                                                         \
        WRAP(function arguments, , __VA_ARGS__)               \
    }
#define WRAP_RESULT(type, failed, name, function, parameters, arguments, ...) \
    static type wrapped_##name parameters                                     \
    {                                                                         \
        WRAP(type result = function arguments, result, __VA_ARGS__)           \
        return failed;                                                        \
    }
FS_ENTRIES(WRAP_VOID, WRAP_RESULT)

#define WRAPPED_VOID(name, ...) .name = wrapped_##name,
#define WRAPPED(result, failed, name, ...) .name = wrapped_##name,

void fs_dispatch_instrument(void)
{
    if (fs_host_dispatch.my_pe != wrapped_my_pe)
        fs_host_dispatch = (fs_dispatch_table){FS_ENTRIES(WRAPPED_VOID, WRAPPED)};
}
