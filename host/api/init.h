/* Starts and stops the runtime, for the outermost init and finalize. */
#ifndef FS_HOST_API_INIT_H
#define FS_HOST_API_INIT_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

/* For host/api/lifecycle.c */
int fs_init_start(const char *call, fs_start start, fs_error *error);
void fs_init_stop(const char *call); /* waits for no other PE; also valid after a failed start */
void fs_init_reset(void);

#pragma GCC visibility pop

#endif
