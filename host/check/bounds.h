/* The bounds checks of FARSIDE_CHECK: each access must lie within one allocated block, or the job fails.
 * device/allocation_table.h has the kernels' part. */
#pragma once

#include "host/core/job.h"
#include "util/error.h"

/* These accept any address, and ignore those outside both heaps. */
void fs_bounds_bytes(fs_job *job, const char *call, const void *address, size_t bytes);
void fs_bounds_strided(fs_job *job, const char *call, fs_strided_request r); /* both sides */
void fs_bounds_wait(fs_job *job, const char *call, fs_wait_request r);
/* Checks a collective's buffers, as far as this PE's own arguments give their extents. The team must be
 * valid. */
void fs_bounds_buffers(fs_job *job, const char *call, fs_collective r);

/* Records a block at its requested size, or with a size of 0 removes it. Does nothing unless the check is
 * on. */
void fs_bounds_record(fs_job *job, const char *call, const void *block, size_t size);
/* Returns whether the range begins in a heap and is not within one block. If so, `error` says why. */
bool fs_bounds_explain_range(fs_job *job, const void *address, size_t bytes, fs_error *error);
void fs_bounds_close(fs_job *job);

static inline bool fs_bounds_is_on(fs_job *job)
{
    return FS_UNLIKELY(job->settings.check);
}
