/* Signals and child processes, for each of the launcher's own processes. */
#pragma once

#include "util/clock.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

/* The kernel sends this to the supervisor when the guard dies. */
#define FS_SIGNAL_ORPHANED SIGRTMIN

static inline int64_t fs_process_now_ms(void)
{
    return (int64_t)(fs_clock_ns() / 1000000);
}

/* Blocks the signals that the launcher waits for and returns them. Ignores SIGPIPE. */
void fs_process_hold_signals(sigset_t *held);
/* Undoes fs_process_hold_signals, between fork and exec. */
void fs_process_release_signals(void);

bool fs_process_has_children(void);

/* Reaps `child` and returns its wait status, or -1 if it still runs after the time-out. */
int fs_process_wait(pid_t child, int timeout_ms);

/* Ends every descendant of the caller, which must be a subreaper, except the child `spared` (or 0) and its
 * descendants. They get `grace_ms` to exit, then SIGTERM, then SIGKILL. */
void fs_process_sweep(pid_t spared, int grace_ms);
