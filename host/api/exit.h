/* Ends the process: after a failure, in a global exit, or when the program exits without finalize. */
#pragma once

#include "host/core/job.h"

/* The handler `end`. It returns only if the job returns its errors. */
void fs_exit_or_stop(fs_job *job, uint32_t abort_status, bool may_exit);
void fs_exit_listen(void); /* installs the exit handler */
