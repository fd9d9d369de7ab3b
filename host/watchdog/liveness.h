/* Detects at once that a near PE's process has ended, and finds out how. */
#ifndef FS_HOST_WATCHDOG_LIVENESS_H
#define FS_HOST_WATCHDOG_LIVENESS_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

void fs_liveness_start(const char *call); /* once every PE's watchdog is running */
bool fs_has_ended(int local_index);       /* whether a near PE's process is gone, for any reason */

void fs_liveness_prepare(void);
void fs_liveness_heartbeat(bool alive); /* only on the watchdog's thread */
void fs_liveness_stop(void);
void fs_liveness_check(void); /* once per tick */

#pragma GCC visibility pop

#endif
