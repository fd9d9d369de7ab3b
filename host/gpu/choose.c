/* Chooses the PE's GPU, or says why there is none. Every build has this file, even one without CUDA. */
#include "host/core/failure.h"
#include "host/gpu/device_query.h"
#include "host/gpu/kernels.h"

#define NO_GPU_FIX "For host memory, use shmem_malloc."

bool fs_gpu_choose(fs_job *job, const char *call)
{
    fs_error error;
    if (!fs_kernels_exist())
        return fs_fatal(
            job, call,
            "This needs a GPU, but no GPU support was built into this Farside. Build it again with nvcc on "
            "the PATH. " NO_GPU_FIX);
    if (!job->gpu.cuda && !(job->gpu.cuda = fs_cuda_open(&error)))
        return fs_fatal(job, call, "This needs a GPU, and there is no GPU to use: %s " NO_GPU_FIX,
                        error.text);
    return fs_gpu_make_current(job, call);
}
