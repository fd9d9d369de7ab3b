/* The table of long waits, which the hang detector reads. A wait is long once it has lasted into a new
 * tick. */
#ifndef FS_HOST_CORE_LONG_WAITS_H
#define FS_HOST_CORE_LONG_WAITS_H

#include "host/core/job.h"
#include "host/watchdog/watchdog.h"

#pragma GCC visibility push(hidden)

long fs_count_threads(void);

typedef struct fs_long_wait {
    char call[FS_CALL_BYTES];
    const void *owner;    /* identifies the host thread, or NULL */
    uint32_t first, tick; /* the ticks in which it began, and was last recorded */
    int team, pe;         /* the team that it waits in and the PE that it waits for, or -1 */
    const void *address;  /* of the variable, if `test` is not 0 */
    uint64_t wanted, seen;
    uint32_t test;
    bool is_collective;           /* even where its members have no team yet */
    bool is_test;                 /* a run of failing tests, between which the program may be working */
    bool may_be_helped;           /* another of the program's threads might end it */
    bool is_on_gpu, is_in_kernel; /* the second only for the program's own kernels */
    uint32_t block, thread;
} fs_long_wait;

static inline uint32_t fs_age_of(const fs_long_wait *wait)
{
    return wait->tick - wait->first;
}

typedef struct fs_spin {
    fs_awaited what;
    const void *shown; /* the address to report, if `what` has that of a copy */
    int pe;            /* or -1 */
    bool is_test;
} fs_spin;
/* These two enclose each iteration of a thread's spin. The first returns whether a new tick has begun since
 * the last iteration. */
bool fs_waits_enter(bool is_new, const fs_spin *spin);
void fs_waits_leave(void);
void fs_waits_record(void);                /* records this thread's wait now, if it is in one */
void fs_waits_read_kernels(uint32_t tick); /* copies the kernels' wait records of a tick that is over */
/* Lists the waits that were recorded in the last `ticks`, oldest first. Returns their number. */
int fs_waits_list(fs_long_wait waits[FS_MOST_WAITS], uint32_t ticks);
/* Records a stalled peer as a wait. Returns whether the program has data in transit. */
bool fs_waits_watch_network(void);                                /* once per tick */
void fs_waits_describe(const fs_long_wait *wait, fs_error *text); /* as in " 2.0 s in team 0." */
/* Logs the list, except for the waits of the call `except`, and returns its length. */
int fs_waits_report(const char *verb, uint32_t ticks, const char *except);
void fs_waits_forget(void);

#pragma GCC visibility pop

#endif
