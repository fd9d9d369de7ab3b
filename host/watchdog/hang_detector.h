/* Detects and reports waits that are late or deadlocked. */
#ifndef FS_HOST_WATCHDOG_HANG_DETECTOR_H
#define FS_HOST_WATCHDOG_HANG_DETECTOR_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

void fs_hang_check(bool is_asked); /* once per tick; `is_asked` after SIGUSR2 */
void fs_hang_close(void);

#pragma GCC visibility pop

#endif
