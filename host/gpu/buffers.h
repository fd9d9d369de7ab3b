/* Tracks the private (non-symmetric) buffers that a program has registered, and pins them for kernels. */
#pragma once

#include "host/core/job.h"

/* On failure, add and remove log the cause and return 1. */
int fs_host_buffer_add(const char *call, void *address, size_t bytes);
int fs_host_buffer_remove(const char *call, const void *address);
void fs_buffers_pin(fs_job *job, const char *call); /* pins those added before the GPU was set up */
void fs_buffers_clear(fs_job *job, const char *call);
