/* Hands the result of a non-blocking atomic to the caller's buffer, which may be on the GPU. */
#include "host/core/job.h"
#include "host/core/platform.h"
#include "host/gpu/driver.h"
#include "host/gpu/pointers.h"

void fs_host_deliver(fs_call by, void *fetch, uint64_t value, unsigned bytes)
{
    fs_job *job = fs_current_job;
    if (FS_UNLIKELY(!fetch))
        fs_fail(by.name, FS_FAULT_LOCAL, 0, 0);
    else if (FS_UNLIKELY(job->gpu.ready && fs_gpu_owns(job, by, fetch)))
        fs_gpu_copy(job, by.name, fetch, &value, bytes);
    else
        fs_from_bits(fetch, value, bytes);
}
