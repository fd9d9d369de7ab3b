/* Makes waiting kernels exit before a signal ends the process. */
#pragma once

#include <signal.h>
#include <stdint.h>

/* farside-run sends this shortly before SIGKILL, for PEs that handle or ignore SIGTERM. By default it ends a
 * process. freeze.c uses SIGRTMAX - 1. */
#define FS_SIGNAL_BEFORE_KILL (SIGRTMAX - 2)

/* How long kernels get to see the abort word. Their slowest poll of it takes about 30 ms. */
enum { FS_KERNEL_GRACE_MS = 100, FS_BEFORE_KILL_MS = 3 * FS_KERNEL_GRACE_MS };

/* Handles each terminating signal that still has its default action, until fs_signals_close. `abort_kernels`
 * must be async-signal-safe. */
void fs_signals_open(void (*abort_kernels)(void));
void fs_signals_close(void);
