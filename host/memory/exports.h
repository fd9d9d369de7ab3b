/* Lets a communicator's near ranks map a rank's own buffers, for the zero-copy path. No call is collective.
 * Any thread may make one, but only one at a time for each job. */
#pragma once

#include "host/core/job.h"

/* After the GPU's set-up. The job gets no `gpu.exports` if its ranks could not use them. */
void fs_exports_open(fs_job *job, const char *call);
void fs_exports_close(fs_job *job);
/* For a job that is being aborted. This rank's kernels may have offered its buffers to a peer whose kernel is
 * still to run. Afterwards no such kernel writes them. */
void fs_exports_revoke(fs_job *job, const char *call);

/* False in a process that has no allocation and no window, whose calls then skip the search. */
bool fs_exports_may_translate(const fs_job *job);
/* The address in the GPU heap at which the near ranks reach this range, or else the address as it is. With
 * `may_export`, it first exports the allocation that holds the range. */
void *fs_exports_translate(fs_job *job, const char *call, const void *address, size_t bytes, bool may_export);

/* Exports the mapping that holds the buffer, if it can. A result other than NULL must be removed, before the
 * job's close or after it, and by then no operation may be using it. */
typedef struct fs_window fs_window;
fs_window *fs_exports_add_window(fs_job *job, const char *call, const void *buffer, size_t bytes);
void fs_exports_remove_window(fs_window *window);

/* For the allocations of ncclMemAlloc, which any job may export. The first fails if memory is short. */
bool fs_exports_add_allocation(fs_range range);
void fs_exports_remove_allocation(const void *start);
