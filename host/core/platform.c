/* The cold paths of the host's platform layer. */
#include "host/core/platform.h"
#include "host/core/failure.h"
#include "host/core/fault.h"
#include "util/clock.h"

#include <sched.h>
#include <unistd.h>

/* The address within this PE's slot, or NULL if the range is not symmetric or there is no such PE. */
static const char *in_slot(fs_job *job, const void *address, size_t bytes, int pe)
{
    const fs_globals *globals = &job->globals;
    if ((unsigned)pe >= (unsigned)job->state.n_pes)
        return NULL;
    if (fs_range_holds(globals->data, address, bytes))
        return globals->alias + ((uintptr_t)address - globals->data.base);
    return fs_range_holds(fs_heap_range(&job->state), address, bytes) ? address : NULL;
}

static char *on_pe(fs_job *job, const char *own, int pe)
{
    const int local_index = fs_local_index(&job->state, pe);
    return local_index < 0 ? NULL : fs_state_on_pe(&job->state, own, local_index);
}

char *fs_locate(const char *call, const void *address, size_t bytes, int pe)
{
    fs_job *job = fs_current_job;
    const char *own = in_slot(job, address, bytes, pe);
    if (own)
        return on_pe(job, own, pe);
    fs_fault_raise_access(job, call, address, bytes, pe, false);
    return NULL;
}

char *fs_look_up(const void *address, int pe)
{
    fs_job *job = fs_current_job;
    const char *own = in_slot(job, address, 1, pe);
    return !own ? NULL : pe == job->state.pe ? (char *)address : on_pe(job, own, pe);
}

uint64_t fs_offset_outside_heap(const void *address)
{
    fs_job *job = fs_current_job;
    const char *own = in_slot(job, address, 1, job->state.pe);
    return own ? fs_heap_offset(&job->state, own) : FS_NOT_SYMMETRIC;
}

static void back_off(fs_job *job, const char *call, unsigned polls)
{
    /* After POLLS_BEFORE_SLEEP about 10 ms have passed, so a sleep adds little delay. */
    enum { POLLS_BEFORE_SLEEP = 30000, POLLS_PER_ROUND_TRIP = 128, RECENT_WORK_NS = 2000000 };
    static _Thread_local unsigned idle_polls; /* a PE that has just served a peer may soon be asked again */
    if (job->state.networked) {
        idle_polls =
            fs_process.handlers.progress(job, call) ? 0 : idle_polls + (idle_polls < POLLS_PER_ROUND_TRIP);
        const bool expects_more = polls > 0 && fs_min(polls, idle_polls) < POLLS_PER_ROUND_TRIP;
        if (idle_polls == 0 || (expects_more && !job->layout.is_crowded))
            return;
    }
    const uint64_t last_work = job->far.last_work; /* read before the clock, which must be later */
    if (polls < POLLS_BEFORE_SLEEP || fs_clock_ns() - last_work < RECENT_WORK_NS)
        sched_yield();
    else
        usleep(50);
}

static bool idle(fs_job *job, unsigned polls, bool is_new, const fs_spin *spin)
{
    fs_waits_enter(job, is_new, spin);
    const bool goes_on = fs_check_job_in_wait(job);
    if (goes_on)
        back_off(job, spin->what.call, polls);
    fs_waits_leave();
    return goes_on;
}

void fs_idle(unsigned polls, const fs_awaited *what)
{
    fs_job *job = fs_current_job;
    idle(job, polls, polls == (job->state.networked ? 1 : FS_BUSY_POLLS), &(fs_spin){*what, .pe = -1});
}

void fs_test_failed(fs_job *job, bool is_first, fs_awaited what)
{
    idle(job, 0, is_first, &(fs_spin){what, .pe = -1, .is_test = true});
}

bool fs_wait_as(fs_job *job, unsigned *polls, fs_spin spin)
{
    *polls += *polls < UINT32_MAX;
    return idle(job, *polls, *polls == 1, &spin);
}

bool fs_wait_step(fs_job *job, const char *call, unsigned *polls)
{
    return fs_wait_for_pe(job, call, -1, polls);
}

bool fs_wait_for_pe(fs_job *job, const char *call, int pe, unsigned *polls)
{
    return fs_wait_as(job, polls, (fs_spin){{.call = call}, .pe = pe});
}

bool fs_wait_for_members(fs_job *job, const char *call, unsigned *polls)
{
    return fs_wait_as(job, polls, (fs_spin){{call, .address = job->control_block}, .pe = -1});
}

void fs_fail(const char *call, fs_fault_kind kind, uint64_t first, uint64_t second)
{
    fs_fault_raise(fs_current_job, call, &(fs_fault){.kind = kind, .value = {first, second}}, false);
}

unsigned fs_random(void)
{
    static _Thread_local uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(state >> 33);
}
