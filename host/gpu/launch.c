/* Collective launch: a cooperative launch whose grid also leaves room for the other PEs on the same GPU. */
#include "host/gpu/launch.h"
#include "farside/launch.h"
#include "host/core/log.h"
#include "host/gpu/device_query.h"
#include "host/gpu/driver.h"

enum { INVALID_VALUE = 1, LAUNCH_FAILED = 6 }; /* NVSHMEM's codes */

static int report_failure(fs_job *job, const char *call, int code, unsigned result, const char *action)
{
    fs_error error;
    fs_cuda_check(job->gpu.cuda, result, action, &error);
    fs_log(job, FS_LOG_WARN, call, "%s", error.text);
    return code;
}

static int launch_resident(fs_job *job, const fs_launch *l, int *most_blocks)
{
    const uint64_t threads = (uint64_t)l->block[0] * l->block[1] * l->block[2];
    unsigned grid[3] = {l->grid[0], l->grid[1], l->grid[2]};
    int per_multiprocessor = 0;
    void *function = l->resolve(l->kernel);
    if (!function) {
        fs_log(job, FS_LOG_WARN, l->call, "%p is not a kernel with code for this GPU. Check nvcc's -arch.",
               l->kernel);
        return INVALID_VALUE;
    }
    unsigned result = fs_gpu_occupancy(job, &per_multiprocessor, function, (int)fs_min(threads, INT32_MAX),
                                       l->shared_bytes);
    if (result)
        return report_failure(job, l->call, INVALID_VALUE, result, "find how many such blocks fit the GPU");
    const int most = per_multiprocessor * fs_gpu_own_multiprocessors(job, l->call);
    if (most_blocks) {
        *most_blocks = most;
        return 0;
    }
    if ((grid[0] | grid[1] | grid[2]) == 0)
        grid[0] = (unsigned)most, grid[1] = grid[2] = 1;
    const size_t blocks = fs_bytes(fs_bytes(grid[0], grid[1]), grid[2]);
    if (most == 0 || blocks > (size_t)most) {
        fs_log(job, FS_LOG_WARN, l->call,
               "A grid of %zu blocks cannot be resident: this PE has room for %d of %zu threads. "
               "Launch fewer or smaller blocks.",
               blocks, most, (size_t)threads);
        return LAUNCH_FAILED;
    }
    result =
        fs_gpu_launch_cooperative(job, function, grid, l->block, l->shared_bytes, l->stream, l->arguments);
    return result ? report_failure(job, l->call, LAUNCH_FAILED, result, "launch the kernel") : 0;
}

int fs_launch_run(fs_job *job, const fs_launch *launch, int *most_blocks)
{
    if (launch->is_query && !most_blocks) {
        fs_log(job, FS_LOG_WARN, launch->call,
               "The place for the result is NULL. Pass the address of an int.");
        return INVALID_VALUE;
    }
    if (!job->gpu.ready && !fs_gpu_choose(job, launch->call)) /* a query can come before set-up */
        return LAUNCH_FAILED;
    void *previous = fs_gpu_enter(job, launch->call);
    const int result = launch_resident(job, launch, most_blocks);
    fs_gpu_leave(job, previous);
    return result;
}
