/* The thread that watches over a PE. */
#ifndef FS_HOST_WATCHDOG_WATCHDOG_H
#define FS_HOST_WATCHDOG_WATCHDOG_H

#include "host/core/state.h"

#pragma GCC visibility push(hidden)

/* Host/watchdog/watch.h has the rest. */
void fs_watchdog_listen(void);   /* for SIGUSR2 */
bool fs_watchdog_is_asked(void); /* since this was last called */
int fs_watchdog_start(fs_error *error);
void fs_watchdog_watch_kernels(fs_status *status);
void fs_watchdog_stop(void);

enum {
    FS_TICK_MS = 100,
    FS_FRESH_TICKS = 2, /* a wait that has been silent for longer has ended */
    FS_MOST_WAITS = 64
};

extern _Atomic uint32_t fs_tick;
void fs_watchdog_wake(void);
fs_status *fs_watchdog_kernels(void); /* NULL without a GPU */
void fs_watchdog_next_tick(void);

#pragma GCC visibility pop

#endif
