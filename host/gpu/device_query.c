/* Opens the PE's GPU and queries it: which PEs share it, and whether its links support atomics. */
#include "host/gpu/device_query.h"
#include "host/core/log.h"
#include "host/gpu/driver.h"
#include "host/gpu/nvml.h"

#include "util/cuda_driver.h"

#include <stdlib.h>

bool fs_gpu_make_current(fs_job *job, const char *call)
{
    const fs_gpu *gpu = &job->gpu;
    CUcontext context = NULL;
    int count = 0;
    gpu->cuda->CtxGetCurrent(&context);
    /* The CUDA runtime adopts the current context, so the program's kernels go to the same GPU. */
    return context || (fs_gpu_check(job, call, gpu->cuda->DeviceGetCount(&count), "count the GPUs") &&
                       fs_gpu_check(job, call,
                                    gpu->cuda->DevicePrimaryCtxRetain(
                                        &context, count ? job->layout.machine_index % count : 0),
                                    "open a GPU") &&
                       fs_gpu_check(job, call, gpu->cuda->CtxSetCurrent(context), "open a GPU"));
}

static int attribute(fs_job *job, CUdevice_attribute which, int device)
{
    return fs_cuda_attribute(job->gpu.cuda, device, which);
}

/* MPS's limit on this process, or 0 for none. */
static long mps_percentage(void)
{
    const char *text = getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
    const long percent = text ? strtol(text, NULL, 10) : 0;
    return percent > 0 && percent < 100 ? percent : 0;
}

/* Drivers before 545 cannot tell. */
static bool may_have_mps(fs_job *job, int device)
{
    int value = 0;
    return job->gpu.cuda->DeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, device) !=
               CUDA_SUCCESS ||
           value;
}

/* How many multiprocessors one PE can rely on. */
static int share_of(fs_job *job, int device, int sharers)
{
    const long count = attribute(job, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device),
               percent = mps_percentage();
    long share = count / sharers;
    if (sharers == 1 || !may_have_mps(job, device))
        return (int)count; /* not shared, or time-sliced */
    /* The count already reflects an MPS percentage. But MPS gives its clients overlapping sets of
     * multiprocessors: on an H100, grids that fill three quarters of their set can deadlock, and grids that
     * fill half never did. */
    if (percent)
        share = (percent * sharers > 100 ? count * 100 / (percent * sharers) : count) / 2;
    return share > 0 ? (int)share : 1;
}

/* Blocks that wait hold their multiprocessors, two to each. Teams that start in different orders on the PEs
 * deadlock if their blocks can fill a GPU. So there must be room for a grid in each pool and wide area, and
 * for each other team's one block and the next, which starts early.
 *
 * On a shared GPU that would leave too few. There only the collectives of the program's teams are held to it,
 * which have two wide areas and one pool. `is_halved` says that an MPS percentage has halved the share. */
static void limit_blocks(fs_job *job, bool is_halved)
{
    enum { GRIDS = 2 * FS_POOLS + FS_WIDE_AREAS, SHARED_GRIDS = 3, SINGLE_BLOCKS = 2 * (32 - GRIDS) };
    fs_gpu *gpu = &job->gpu;
    const size_t resident = 2 * (size_t)gpu->multiprocessors,
                 each = (resident - fs_min(SINGLE_BLOCKS, resident / 2)) /
                        (gpu->sharers > 1 ? SHARED_GRIDS : GRIDS);
    gpu->blocks =
        (unsigned)fs_min(job->settings.collective_blocks, (size_t)gpu->multiprocessors << is_halved);
    gpu->team_blocks = (unsigned)fs_min(gpu->blocks, each + !each);
    if (job->settings.has_collective_blocks || job->communicator)
        gpu->team_blocks = gpu->blocks;
    else if (gpu->sharers == 1)
        gpu->blocks = gpu->team_blocks;
}

/* A grid size query is not collective, so before the GPUs are set up this assumes that the PEs will spread
 * evenly over them. */
int fs_gpu_own_multiprocessors(fs_job *job, const char *call)
{
    const fs_gpu *gpu = &job->gpu;
    int device = 0, gpus = 1;
    if (gpu->ready)
        return gpu->multiprocessors;
    fs_gpu_check(job, call, gpu->cuda->CtxGetDevice(&device), "use the current GPU");
    fs_gpu_check(job, call, gpu->cuda->DeviceGetCount(&gpus), "count the GPUs");
    return share_of(job, device, (job->layout.locality.count + gpus - 1) / gpus);
}

bool fs_gpu_has_atomics_with(fs_job *job, const fs_gpu_info *mine, const fs_gpu_info *theirs)
{
    const fs_cuda *cuda = job->gpu.cuda;
    int count = 0, native = 0;
    cuda->DeviceGetCount(&count);
    for (int device = 0; device < count; device++) {
        CUuuid uuid;
        if (cuda->DeviceGetUuid(&uuid, device) == CUDA_SUCCESS &&
            memcmp(&uuid, theirs->uuid, sizeof uuid) == 0)
            return cuda->DeviceGetP2PAttribute(&native, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
                                               job->gpu.device, device) == CUDA_SUCCESS &&
                   native;
    }
    return fs_nvml_has_atomics(mine->address, theirs->address);
}

bool fs_gpu_adopt(fs_job *job, const char *call, fs_gpu_info *mine)
{
    fs_gpu *gpu = &job->gpu;
    CUcontext context = NULL;
    memset(mine, 0, sizeof *mine);
    mine->process = getpid() + (long)&fs_process; /* containers can give two processes one pid */
    gpu->cuda->CtxGetCurrent(&context);
    gpu->context = context;
    if (!fs_gpu_check(job, call, gpu->cuda->CtxGetDevice(&gpu->device), "use the current GPU"))
        return false;
    mine->is_integrated = attribute(job, CU_DEVICE_ATTRIBUTE_INTEGRATED, gpu->device);
    fs_cuda_address(gpu->cuda, gpu->device, mine->address, sizeof mine->address);
    return fs_gpu_check(job, call, gpu->cuda->CtxGetId(gpu->context, &gpu->context_id),
                        "use the current GPU") &&
           fs_gpu_check(job, call, fs_cuda_uuid(gpu->cuda, gpu->device, mine->uuid), "identify the GPU") &&
           fs_gpu_check(job, call, gpu->cuda->DeviceTotalMem(&mine->memory, gpu->device), "identify the GPU");
}

uint64_t fs_gpu_compare(fs_job *job, const char *call, const fs_gpu_info *all)
{
    fs_gpu *gpu = &job->gpu;
    const fs_gpu_info *mine = &all[job->state.pe];
    const int device = gpu->device;
    uint64_t smallest = UINT64_MAX;
    int first_sharer = -1;
    int in_process = 0;
    for (int pe = 0; pe < job->state.n_pes; pe++) {
        smallest = fs_min(smallest, all[pe].memory);
        gpu->shares_memory |= all[pe].is_integrated;
        if (memcmp(all[pe].uuid, mine->uuid, sizeof mine->uuid) != 0)
            continue;
        if (gpu->sharers++ == 0)
            first_sharer = pe;
        in_process += all[pe].process == mine->process;
    }
    gpu->has_mps = attribute(job, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, device);
    gpu->reads_pageable = attribute(job, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device);
    CUmoduleLoadingMode loading = CU_MODULE_EAGER_LOADING;
    gpu->loads_lazily =
        gpu->cuda->ModuleGetLoadingMode(&loading) == CUDA_SUCCESS && loading == CU_MODULE_LAZY_LOADING;
    gpu->shares_context = in_process > 1;
    /* The kernels of one process always run side by side. */
    in_process += !in_process;
    const int processes = (gpu->sharers + in_process - 1) / in_process;
    gpu->multiprocessors = (share_of(job, device, processes) + in_process - 1) / in_process;
    limit_blocks(job, processes > 1 && may_have_mps(job, device) && mps_percentage());
    if (processes > 1 && !may_have_mps(job, device) && first_sharer == job->state.pe)
        fs_log(job, FS_LOG_WARN, call,
               "Warning: %d PEs share GPU %d without MPS, so each exchange between their kernels "
               "costs a time slice of about 2 ms. Give each its own with cudaSetDevice, or start them "
               "with farside-run.",
               gpu->sharers, device);
    return smallest;
}

void fs_gpu_check_current(fs_job *job, const char *call)
{
    const fs_gpu *gpu = &job->gpu;
    int device = gpu->device;
    gpu->cuda->CtxGetDevice(&device);
    if (FS_UNLIKELY(device != gpu->device) && !atomic_flag_test_and_set(&job->warned_of_gpu))
        fs_log(job, FS_LOG_WARN, call,
               "Warning: the current GPU is %d, but this PE's is %d, which was current when all PEs "
               "first had one. Kernels on GPU %d cannot use Farside. Call cudaSetDevice before any other "
               "CUDA call.",
               device, gpu->device, device);
}
