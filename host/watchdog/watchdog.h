/* The watchdog thread and its clock. This folder detects hangs and dead peers, and ends a job that has
 * failed:
 *
 *   watchdog.c        a thread in each PE counts ticks, and runs the checks once per tick
 *   long_waits.c      every long wait, of a thread or a kernel, keeps a record up to date
 *   hang_detector.c   reads those records, decides that a wait is late or deadlocked, and reports it
 *   status_query.c    asks other PEs what they are waiting for, so that the report can say who is missing
 *   sequence_check.c  finds a member that has exited without making a host collective call
 *   liveness.c        a second thread sleeps until a near PE's process ends
 *   failure.c         ends the job on every PE
 *   recovery.c        returns an error instead of exiting, if the program has asked for that
 *   signals.c         makes kernels exit before a signal ends the process
 *   freeze.c          stops the program's threads before its kernels are aborted
 *
 * Time is counted in the watchdog's ticks, so it stands still while the job is suspended. */
#ifndef FS_HOST_WATCHDOG_WATCHDOG_H
#define FS_HOST_WATCHDOG_WATCHDOG_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

void fs_watchdog_listen(void);   /* installs the SIGUSR2 handler */
bool fs_watchdog_is_asked(void); /* whether SIGUSR2 has arrived since the last call */
int fs_watchdog_start(fs_error *error);
void fs_watchdog_watch_kernels(fs_status *status);
void fs_watchdog_stop(void);

enum {
    FS_TICK_MS = 100,
    FS_FRESH_TICKS = 2, /* a wait whose record has not been updated for longer has ended */
    FS_MOST_WAITS = 64
};

extern _Atomic uint32_t fs_tick;
void fs_watchdog_wake(void);
fs_status *fs_watchdog_kernels(void); /* the status block shared with kernels, or NULL without a GPU */
void fs_watchdog_next_tick(void);

#pragma GCC visibility pop

#endif
