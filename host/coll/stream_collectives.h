/* Collectives that kernels carry out: those on a stream, and host calls on GPU memory. The GPU must be set
 * up, and the team valid. */
#pragma once

#include "host/core/job.h"

void fs_stream_barrier(fs_job *job, fs_call by, int team, bool complete);
void fs_stream_run(fs_job *job, fs_call by, fs_collective r);
/* Like fs_stream_run, for buffers that need not be symmetric. */
void fs_stream_run_anywhere(fs_job *job, fs_call by, fs_collective r, fs_scalar scalar);
