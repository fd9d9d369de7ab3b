/* Sends and receives on streams, and the groups in which they advance together. */
#pragma once

#include "host/core/job.h"

/* The GPU must be set up, and the team valid. */
void fs_group_add(fs_job *job, fs_call by, fs_transfer_request r);
/* Drops this thread's open group, for finalize. A failure may have kept the program from ending it. */
void fs_group_forget(void);
