/* Notices at once that a near PE's process has ended, and finds out how. */
#ifndef FS_HOST_WATCHDOG_LIVENESS_H
#define FS_HOST_WATCHDOG_LIVENESS_H

#include "host/core/state.h"

#pragma GCC visibility push(hidden)

void fs_liveness_start(const char *call); /* once all watchers run */
bool fs_has_ended(int alias);             /* a near PE's process, in whatever way */

void fs_liveness_prepare(void);
void fs_liveness_heartbeat(bool alive); /* on the watcher's thread */
void fs_liveness_stop(void);
void fs_liveness_check(void); /* once a round */

#pragma GCC visibility pop

#endif
