/* Starts and stops the runtime, for the outermost init and finalize. */
#pragma once

#include "host/core/job.h"

/* Fills in `error`, unless the job has failed and so has its own message. */
int fs_init_start(fs_job *job, const char *call, fs_start start, fs_error *error);
void fs_init_stop(fs_job *job, const char *call); /* waits for no other PE; also valid after a failed start */
void fs_init_reset(fs_job *job);
