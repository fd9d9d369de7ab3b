/* Tracks the private (non-symmetric) buffers that a program has registered, and pins them for kernels. */
#pragma once

#include "host/core/job.h"

void fs_buffers_pin(fs_job *job, const char *call); /* pins those added before the GPU was set up */
