/* Runs chores: the steps of a multi-node collective that read or write the program's buffers. The CPU does
 * them for host memory, and hands them to the waiting kernel for GPU memory. conduct.h defines the terms. */
#include "device/coll/reduce_op.h"
#include "host/check/bounds.h"
#include "host/coll/conduct.h"
#include "host/coll/team_state.h"
#include "host/core/failure.h"
#include "host/core/job.h"
#include "host/core/platform.h"

#include <unistd.h>

_Static_assert(sizeof(fs_chore) == FS_CHORE_VECTORS * sizeof(fs_vector), "kernels copy a chore by vectors");

static void hand_over(fs_desk *desk, fs_chore chore)
{
    desk->chore = chore;
    /* Publishes the chore and the window. Pairs with the acquire in fs_desk_yield. */
    fs_store_release(&desk->turn, FS_KERNELS_TURN, 8);
}

void fs_chore_await_turn(const fs_conductor *c)
{
    /* Pairs with the release in fs_desk_yield. */
    for (unsigned polls = 0;
         fs_load_acquire(&c->desk->turn, 8) != FS_PROXYS_TURN && fs_wait_step(c->job, c->call, &polls);)
        continue;
}

static void run_on_kernel(const fs_conductor *c, fs_chore chore)
{
    if (fs_job_has_failed(c->job))
        return;
    hand_over(c->desk, chore);
    if (!chore.last)
        fs_chore_await_turn(c);
}

/* The kernel reports the fault, since only it has the call's name. The job then fails. */
void fs_chore_fail(fs_job *job, fs_desk *desk, const fs_fault *fault)
{
    hand_over(desk, (fs_chore){.count = fault->value[0],
                               .dest_step = fault->value[1],
                               .unit = fault->kind,
                               .kind = FS_CHORE_FAIL});
    while (fs_check_job(job))
        usleep(1000);
}

/* Translates an address to the one that the kernel must use. */
static char *for_kernel(const fs_conductor *c, const void *address)
{
    const fs_range *off_limits = c->job->gpu.state.off_limits;
    const uintptr_t in_window = (uintptr_t)address - (uintptr_t)c->window;
    if (fs_range_holds(off_limits[0], address, 1) || fs_range_holds(off_limits[1], address, 1))
        fs_fail(c->call, FS_FAULT_LOCAL, (uintptr_t)address, 0);
    return in_window < FS_WINDOW_BYTES ? c->job->teams[c->team].windows.on_device + in_window
                                       : (char *)address;
}

static void copy(const fs_conductor *c, fs_chore_kind kind, void *dest, const void *source, size_t bytes,
                 bool last)
{
    const unsigned unit = fs_unit((uintptr_t)dest | (uintptr_t)source | bytes, 16);
    if (!c->desk && bytes > 0 && !fs_job_has_failed(c->job))
        memmove(dest, source, bytes);
    else if (c->desk && (bytes > 0 || last))
        run_on_kernel(c, (fs_chore){for_kernel(c, dest), for_kernel(c, source), bytes / unit, unit, unit,
                                    unit, (uint16_t)(bytes ? kind : FS_CHORE_NONE), last});
}

void fs_chore_give(const fs_conductor *c, void *dest, const void *source, size_t bytes)
{
    copy(c, FS_CHORE_GIVE, dest, source, bytes, false);
}

void fs_chore_take(const fs_conductor *c, void *dest, const void *source, size_t bytes)
{
    copy(c, FS_CHORE_TAKE, dest, source, bytes, false);
}

void fs_chore_end(const fs_conductor *c, void *dest, const void *source, size_t bytes)
{
    copy(c, FS_CHORE_TAKE, dest, source, bytes, true);
}

void fs_chore_strided(const fs_conductor *c, fs_chore_kind kind, fs_strided_request r)
{
    const unsigned unit = fs_unit((uintptr_t)r.dest | (uintptr_t)r.source | r.element_bytes, 8);
    if (fs_job_has_failed(c->job))
        return;
    if (r.dest_stride == 1 && r.source_stride == 1)
        copy(c, kind, r.dest, r.source, r.count * r.element_bytes, false);
    else if (!c->desk)
        fs_copy_strided(FS_THREAD, FS_TO_PEER, r);
    else
        for (unsigned part = 0; part < r.element_bytes; part += unit)
            run_on_kernel(c, (fs_chore){for_kernel(c, r.dest) + part, for_kernel(c, r.source) + part, r.count,
                                        (uint64_t)r.dest_stride * r.element_bytes,
                                        (uint64_t)r.source_stride * r.element_bytes, unit, (uint16_t)kind,
                                        false});
}

char *fs_conduct_symmetric(const fs_conductor *c, const void *address, size_t bytes)
{
    if (fs_bounds_is_on(c->job))
        fs_bounds_bytes(c->job, c->call, address, bytes);
    if (!c->desk)
        return fs_symmetric(c->call, address, bytes);
    if (!fs_state_holds(&c->job->gpu.state, address, bytes))
        fs_fail(c->call, FS_FAULT_ACCESS, (uintptr_t)address, bytes);
    return (char *)address;
}

char *fs_conduct_on_near(const fs_conductor *c, const void *symmetric, int near_rank)
{
    return fs_state_on_pe(c->desk ? &c->job->gpu.state : &c->job->state, symmetric,
                          fs_member(&c->near, near_rank));
}

FS_INLINE void combine_vector(fs_type type, fs_reduce_op op, char *result, const char *next, size_t bytes)
{
    fs_vector a = {{0}}, b = {{0}};
    memcpy(&a, result, bytes), memcpy(&b, next, bytes);
    fs_partial partial = fs_widen(type, a);
    fs_combine(type, op, &partial, b);
    a = fs_narrow(type, partial);
    memcpy(result, &a, bytes);
}

FS_INLINE void combine_all(fs_type type, fs_reduce_op op, char *result, const char *next, size_t bytes)
{
    const size_t body = bytes & ~(size_t)15;
    for (size_t at = 0; at < body; at += 16)
        combine_vector(type, op, result + at, next + at, 16);
    if (body < bytes)
        combine_vector(type, op, result + body, next + body, bytes - body);
}

void fs_combine_into(fs_type type, fs_reduce_op op, char *result, const char *next, size_t bytes)
{
#define IF_SUM(name, element)                              \
    if (op == FS_SUM && type == (element))                 \
        combine_all(element, FS_SUM, result, next, bytes); \
    else
    FS_COMMON_SUMS(IF_SUM) combine_all(type, op, result, next, bytes);
}

void fs_chore_reduce(const fs_conductor *c, fs_plan p, const char *source, size_t bytes)
{
    if (fs_job_has_failed(c->job))
        return;
    if (c->desk) {
        run_on_kernel(c, (fs_chore){for_kernel(c, c->window), source, bytes, .kind = FS_CHORE_REDUCE});
        return;
    }
    memcpy(c->window, fs_conduct_on_near(c, source, 0), bytes);
    for (int m = 1; m < c->near.head.size; m++)
        fs_combine_into(p.type, p.op, c->window, fs_conduct_on_near(c, source, m), bytes);
}
