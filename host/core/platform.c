/* The cold paths of the host's platform layer. */
#include "host/core/platform.h"
#include "host/core/failure.h"
#include "host/core/fault.h"
#include "host/core/long_waits.h"
#include "host/remote/proxy.h"
#include "host/watchdog/sequence_check.h"
#include "util/clock.h"

#include <sched.h>

fs_view fs_host_view;

/* The address within this PE's slot, or NULL if the range is not symmetric or there is no such PE. */
static const char *in_slot(const void *address, size_t bytes, int pe)
{
    const fs_globals *globals = &fs_rt.globals;
    if ((unsigned)pe >= (unsigned)fs_host_view.n_pes)
        return NULL;
    if (fs_range_holds(globals->data, address, bytes))
        return globals->alias + ((uintptr_t)address - globals->data.base);
    return fs_range_holds(fs_heap_range(&fs_host_view), address, bytes) ? address : NULL;
}

static char *on_pe(const char *own, int pe)
{
    const int local_index = fs_local_index(&fs_host_view, pe);
    return local_index < 0 ? NULL : fs_view_on_pe(&fs_host_view, own, local_index);
}

char *fs_locate(const char *call, const void *address, size_t bytes, int pe)
{
    const char *own = in_slot(address, bytes, pe);
    if (!own)
        fs_fault_raise(call,
                       &(fs_fault){.kind = FS_FAULT_ACCESS, .pe = pe, .value = {(uintptr_t)address, bytes}},
                       false);
    return on_pe(own, pe);
}

char *fs_look_up(const void *address, int pe)
{
    const char *own = in_slot(address, 1, pe);
    return !own ? NULL : pe == fs_host_view.pe ? (char *)address : on_pe(own, pe);
}

/* Also handles the GPU heap, because the proxy passes kernels' buffers here. */
uint64_t fs_offset_outside_heap(const void *address)
{
    const char *own = in_slot(address, 1, fs_host_view.pe);
    return own ? fs_heap_offset(&fs_host_view, own)
           : fs_range_holds(fs_heap_range(&fs_rt.gpu.view), address, 1)
               ? fs_heap_offset(&fs_rt.gpu.view, address)
               : FS_NOT_SYMMETRIC;
}

static void back_off(const char *call, unsigned polls)
{
    /* After POLLS_BEFORE_SLEEP about 10 ms have passed, so a sleep adds little delay. */
    enum { POLLS_BEFORE_SLEEP = 30000, POLLS_PER_ROUND_TRIP = 128 };
    static _Thread_local unsigned idle_polls; /* a PE that has just served a peer may soon be asked again */
    if (fs_host_view.networked) {
        idle_polls = fs_proxy_help(call) ? 0 : idle_polls + (idle_polls < POLLS_PER_ROUND_TRIP);
        const bool expects_more = polls > 0 && fs_min(polls, idle_polls) < POLLS_PER_ROUND_TRIP;
        if (idle_polls == 0 || (expects_more && !fs_rt.layout.is_crowded))
            return;
    }
    if (polls < POLLS_BEFORE_SLEEP || (fs_host_view.networked && fs_proxy_is_active()))
        sched_yield();
    else
        fs_clock_sleep_us(50);
}

static void idle(unsigned polls, bool is_new, const fs_spin *spin)
{
    const bool is_long = fs_waits_enter(is_new, spin);
    fs_end_even_in_handler();
    if (is_long)
        fs_sequence_check();
    back_off(spin->what.call, polls);
    fs_waits_leave();
}

void fs_idle(unsigned polls, const fs_awaited *what)
{
    idle(polls, polls == (fs_host_view.networked ? 1 : FS_BUSY_POLLS), &(fs_spin){*what, .pe = -1});
}

void fs_test_failed(bool is_first, fs_awaited what)
{
    idle(0, is_first, &(fs_spin){what, .pe = -1, .is_test = true});
}

static void count_and_idle(unsigned *polls, fs_spin spin)
{
    *polls += *polls < UINT32_MAX;
    idle(*polls, *polls == 1, &spin);
}

void fs_wait_step(const char *call, unsigned *polls)
{
    fs_wait_for_pe(call, -1, polls);
}

void fs_wait_for_pe(const char *call, int pe, unsigned *polls)
{
    count_and_idle(polls, (fs_spin){{.call = call}, .pe = pe});
}

void fs_wait_for_members(const char *call, unsigned *polls)
{
    count_and_idle(polls, (fs_spin){{call, .address = fs_rt.control_block}, .pe = -1});
}

void fs_await_copy(unsigned *polls, fs_awaited copy, const void *original)
{
    count_and_idle(polls, (fs_spin){copy, original, .pe = -1});
}

void fs_fail(const char *call, fs_fault_kind kind, uint64_t first, uint64_t second)
{
    fs_fault_raise(call, &(fs_fault){.kind = kind, .value = {first, second}}, false);
}

unsigned fs_random(void)
{
    static _Thread_local uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(state >> 33);
}
