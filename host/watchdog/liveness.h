/* Finds that a near PE's process has ended. */
#pragma once

#include "host/core/job.h"

/* These run on the watchdog's thread.  */
void fs_liveness_start(fs_job *job);
void fs_liveness_stop(fs_job *job);
void fs_liveness_check(fs_job *job); /* once per tick */
