/* Finds the member of a host collective that has exited without making the call. */
#ifndef FS_HOST_WATCHDOG_SEQUENCE_CHECK_H
#define FS_HOST_WATCHDOG_SEQUENCE_CHECK_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

typedef struct fs_current_collective {
    const char *call; /* the host collective that this thread is in, or NULL */
    int team;
} fs_current_collective;
extern _Thread_local __attribute__((tls_model("initial-exec"))) fs_current_collective fs_in_collective;
void fs_sequence_check(void);
_Noreturn void fs_sequence_blame_exit(const char *call, int pe);

#pragma GCC visibility pop

#endif
