/* Chooses the PE's GPU and queries it: which PEs share it, and whether its links support atomics. */
#include "host/gpu/device_query.h"
#include "host/coll/collectives.h"
#include "host/core/failure.h"
#include "host/core/log.h"
#include "host/core/platform.h"
#include "host/gpu/driver.h"

#include <stdlib.h>

#define NO_GPU_FIX "For host memory, use shmem_malloc."

void fs_gpu_choose(const char *call)
{
    fs_gpu *gpu = &fs_rt.gpu;
    fs_error error;
    void *context = NULL;
    int count = 0;
#ifndef FS_KERNEL_IMAGE
    fs_fatal(call,
             "This needs a GPU, but no GPU support was built into this Farside. Build it again with nvcc on "
             "the PATH. " NO_GPU_FIX);
#endif
    if (!gpu->cuda.Init && fs_cuda_open(&gpu->cuda, &error))
        fs_fatal(call, "This needs a GPU, and there is no GPU to use: %s " NO_GPU_FIX, error.text);
    gpu->cuda.CtxGetCurrent(&context);
    if (context)
        return;
    /* The CUDA runtime adopts the current context, so the program's kernels go to the same GPU. */
    fs_gpu_check(call, gpu->cuda.DeviceGetCount(&count), "count the GPUs");
    fs_gpu_check(call,
                 gpu->cuda.DevicePrimaryCtxRetain(&context, count ? fs_rt.layout.locality.index % count : 0),
                 "open a GPU");
    fs_gpu_check(call, gpu->cuda.CtxSetCurrent(context), "open a GPU");
}

static int attribute(int which, int device)
{
    return fs_cuda_attribute(&fs_rt.gpu.cuda, device, which);
}

int fs_gpu_share(int device, int sharers)
{
    const char *text = getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
    const long count = attribute(FS_CU_MULTIPROCESSOR_COUNT, device),
               percent = text ? strtol(text, NULL, 10) : 0;
    long share = count / sharers;
    if (sharers == 1 || !attribute(FS_CU_MPS_ENABLED, device))
        return (int)count; /* not shared, or time-sliced */
    /* The count already reflects an MPS percentage. But MPS gives its clients overlapping sets of
     * multiprocessors: on an H100, grids that fill three quarters of their set can deadlock, and grids that
     * fill half never did. */
    if (percent > 0 && percent < 100)
        share = (percent * sharers > 100 ? count * 100 / (percent * sharers) : count) / 2;
    return share > 0 ? (int)share : 1;
}

/* A GPU that this process cannot see cannot be queried. It cannot be mapped either, so it does not count. */
static bool has_atomics_with(const char *uuid)
{
    const fs_cuda *cuda = &fs_rt.gpu.cuda;
    int count = 0, native = 1;
    cuda->DeviceGetCount(&count);
    for (int device = 0; device < count; device++) {
        char theirs[16];
        if (device != fs_rt.gpu.device && cuda->DeviceGetUuid(theirs, device) == FS_CU_SUCCESS &&
            memcmp(theirs, uuid, sizeof theirs) == 0)
            cuda->DeviceGetP2PAttribute(&native, FS_CU_P2P_NATIVE_ATOMICS, fs_rt.gpu.device, device);
    }
    return native;
}

uint64_t fs_gpu_query(const char *call)
{
    fs_gpu *gpu = &fs_rt.gpu;
    const int device = gpu->device;
    bool atomics = true;
    struct {
        char uuid[16];
        size_t memory;
    } mine, *all;
    uint64_t smallest = UINT64_MAX;
    int first_sharer = -1;
    fs_gpu_check(call, gpu->cuda.DeviceGetUuid(mine.uuid, device), "identify the GPU");
    fs_gpu_check(call, gpu->cuda.DeviceTotalMem(&mine.memory, device), "identify the GPU");
    all = fs_collective_gather(call, FS_TEAM_WORLD, &mine, sizeof mine);
    for (int pe = 0; pe < fs_host_view.n_pes; pe++) {
        smallest = fs_min(smallest, all[pe].memory);
        atomics = atomics && (fs_host_view.networked || has_atomics_with(all[pe].uuid));
        if (memcmp(all[pe].uuid, mine.uuid, sizeof mine.uuid) == 0 && gpu->sharers++ == 0)
            first_sharer = pe;
    }
    free(all);
    gpu->lacks_atomics = !fs_collective_agree(call, FS_TEAM_WORLD, atomics);
    gpu->has_mps = attribute(FS_CU_MPS_ENABLED, device);
    gpu->reads_pageable = attribute(FS_CU_PAGEABLE_MEMORY_ACCESS, device);
    int loading = 0;
    gpu->loads_lazily =
        gpu->cuda.ModuleGetLoadingMode(&loading) == FS_CU_SUCCESS && loading == FS_CU_MODULES_LAZY;
    gpu->multiprocessors = fs_gpu_share(device, gpu->sharers);
    /* Two blocks of the buffered algorithm fit a multiprocessor, so this leaves room for four buffered
     * collectives at once. */
    const int channels =
        gpu->multiprocessors < 2 ? 1 : (int)fs_min((size_t)gpu->multiprocessors / 2, FS_CHANNELS);
    gpu->channels = (unsigned)fs_collective_least(call, FS_TEAM_WORLD, channels);
    if (gpu->sharers > 1 && !gpu->has_mps && first_sharer == fs_host_view.pe)
        fs_log(FS_LOG_WARN, call,
               "Warning: %d PEs share GPU %d without MPS, so each exchange between their kernels "
               "costs a time slice of about 2 ms. Give each its own with cudaSetDevice, or start them "
               "with farside-run.",
               gpu->sharers, device);
    return smallest;
}

void fs_gpu_check_current(const char *call)
{
    static _Atomic bool warned;
    const fs_gpu *gpu = &fs_rt.gpu;
    int device = gpu->device;
    gpu->cuda.CtxGetDevice(&device);
    if (FS_UNLIKELY(device != gpu->device) && !atomic_exchange(&warned, true))
        fs_log(FS_LOG_WARN, call,
               "Warning: the current GPU is %d, but this PE's is %d, which was current when all PEs "
               "first had one. Kernels on GPU %d cannot use Farside. Call cudaSetDevice before any other "
               "CUDA call.",
               device, gpu->device, device);
}
