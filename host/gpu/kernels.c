/* Loads and launches the library's own kernels (device/kernels.cu). A module has one device state, so each
 * job has a module of its own. */
#include "host/gpu/kernels.h"
#include "host/core/failure.h"
#include "host/gpu/driver.h"
#include "host/gpu/modules.h"
#include "util/cuda_driver.h"

#include <stdlib.h>

/* The fat binary of device/kernels.cu, or nothing in a build without CUDA. */
#ifdef FS_KERNEL_IMAGE
__asm__(".section .rodata\n.balign 64\nfs_kernel_image:\n.incbin \"" FS_KERNEL_IMAGE "\"\n.previous");
extern __attribute__((visibility("hidden"))) const char fs_kernel_image[];
static const char *const kernel_image = fs_kernel_image;
#else
static const char *const kernel_image = NULL;
#endif

typedef struct fs_kernel_module {
    CUmodule handle;
    void *state;
    unsigned long long context_id;
    struct fs_kernel_module *next;
} module;

/* Modules are kept for later jobs, because each unload leaks some 350 KiB of GPU memory in the driver. */
static module *unused;
static pthread_mutex_t unused_lock = PTHREAD_MUTEX_INITIALIZER;

bool fs_kernels_exist(void)
{
    return kernel_image != NULL;
}

static module *reuse_module(fs_job *job)
{
    pthread_mutex_lock(&unused_lock);
    module **link = &unused;
    while (*link && (*link)->context_id != job->gpu.context_id)
        link = &(*link)->next;
    module *m = *link;
    if (m)
        *link = m->next;
    pthread_mutex_unlock(&unused_lock);
    return m;
}

static module *load_module(fs_job *job, const char *call)
{
    const fs_cuda *cuda = job->gpu.cuda;
    module *m = fs_allocate(job, call, 1, sizeof *m);
    if (m &&
        fs_gpu_check(job, call, cuda->ModuleLoadData(&m->handle, kernel_image),
                     "load Farside's kernels (build it with this GPU in CMAKE_CUDA_ARCHITECTURES)") &&
        fs_gpu_check(job, call, fs_gpu_find_state(job, m->handle, false, FS_ABI_VERSION, &m->state),
                     "load Farside's kernels")) {
        m->context_id = job->gpu.context_id;
        return m;
    }
    free(m);
    return NULL;
}

/* Loads all kernels now. A lazy load would wait for any running kernel, which may itself be waiting for the
 * one being loaded. */
bool fs_kernels_load(fs_job *job, const char *call)
{
#define PLAIN_NAME(name) "fs_kernel_" #name,
#define LL_NAME(name, type) "fs_kernel_ll_" #name, "fs_kernel_ll_tree_" #name,
#define FUSED_NAMES(name, type) "fs_kernel_norm_" #name, "fs_kernel_experts_" #name,
    static const char *const names[FS_KERNELS] = {FS_PLAIN_KERNELS(PLAIN_NAME) FS_FUSED_VARIANTS(FUSED_NAMES)
                                                      FS_LL_VARIANTS(LL_NAME)};
    fs_gpu *gpu = &job->gpu;
    if (!(gpu->module = reuse_module(job)) && !(gpu->module = load_module(job, call)))
        return false;
    for (size_t i = 0; i < FS_KERNELS; i++) {
        CUfunction kernel = NULL;
        fs_gpu_check(job, call, gpu->cuda->ModuleGetFunction(&kernel, gpu->module->handle, names[i]),
                     "load Farside's kernels");
        gpu->kernels[i] = kernel;
    }
    /* An early start is safe only if the kernel waits for the one before it. PTX for an older GPU runs on
     * newer ones, but lacks that wait. Graphs need CUDA 12.3 for early starts. */
    int compiled_for = 0, driver = 0;
    gpu->cuda->FuncGetAttribute(&compiled_for, CU_FUNC_ATTRIBUTE_PTX_VERSION, gpu->kernels[0]);
    gpu->cuda->DriverGetVersion(&driver);
    gpu->starts_early = compiled_for >= 90 && driver >= 12030;
    return !fs_job_has_failed(job);
}

void fs_kernels_unload(fs_job *job)
{
    module *m = job->gpu.module;
    if (!m || !fs_gpu_is_alive(job)) {
        free(m);
        return;
    }
    pthread_mutex_lock(&unused_lock);
    m->next = unused, unused = m;
    pthread_mutex_unlock(&unused_lock);
}

void fs_kernels_publish(fs_job *job, const char *call)
{
    unsigned char image[sizeof(fs_device_state)];
    fs_modules_image(image, &job->gpu.state);
    if (job->gpu.module)
        fs_gpu_copy(job, call, job->gpu.module->state, image, sizeof image);
    if (job == &fs_default_job)
        fs_modules_publish(job, call, true);
}

unsigned fs_stream_blocks(size_t items, size_t per_block)
{
    enum { MOST_BLOCKS = 1 << 15 }; /* far more than any GPU holds at once */
    return (unsigned)fs_min(items / per_block + (items % per_block || items == 0), MOST_BLOCKS);
}

void fs_gpu_launch(fs_job *job, const char *call, fs_kernel kernel, unsigned blocks, unsigned threads,
                   void *stream, void **arguments)
{
    fs_gpu_launch_grid(job, call, kernel, (fs_grid){blocks, threads, .early = FS_EARLY_IF_ONE}, stream,
                       arguments);
}

/* Two small grids together are within a collective's limit. */
static bool is_small_grid(const fs_job *job, unsigned blocks)
{
    return blocks == 1 || 2 * blocks <= job->gpu.blocks;
}

/* Only a graph shows that no kernel of the program's lies between two of the library's. */
static void mark_previous_kernel(fs_job *job, void *stream)
{
    const fs_gpu *gpu = &job->gpu;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    CUDA_KERNEL_NODE_PARAMS previous = {0};
    const CUgraphNode *nodes = NULL;
    size_t count = 0;
    if (gpu->cuda->StreamGetCaptureInfo(stream, &status, NULL, NULL, &nodes, &count) ||
        status != CU_STREAM_CAPTURE_STATUS_ACTIVE || count != 1 ||
        gpu->cuda->GraphNodeGetType(nodes[0], &type) || type != CU_GRAPH_NODE_TYPE_KERNEL ||
        gpu->cuda->GraphKernelNodeGetParams(nodes[0], &previous) || !is_small_grid(job, previous.gridDimX))
        return;
    for (fs_kernel kernel = FS_FIRST_WAITING_KERNEL; kernel < FS_KERNELS; kernel++) {
        void **own = previous.kernelParams; /* the node's, which must stay as they are */
        if (previous.func != gpu->kernels[kernel] || !own)
            continue;
        uintptr_t name = *(uintptr_t *)own[0] | FS_NEXT_IS_SMALL;
        previous.kernelParams = (void *[]){&name, own[1], kernel == FS_KERNEL_barrier ? own[2] : NULL};
        gpu->cuda->GraphKernelNodeSetParams(nodes[0], &previous);
        return;
    }
}

void fs_gpu_launch_grid(fs_job *job, const char *call, fs_kernel kernel, fs_grid grid, void *stream,
                        void **arguments)
{
    const uintptr_t name = (uintptr_t)call | FS_HOST_NAME;
    if (fs_job_has_failed(job))
        return;
    void *previous = fs_gpu_enter(job, call);
    const bool is_small =
        grid.blocks == 1 || (grid.early == FS_EARLY_IF_SMALL && is_small_grid(job, grid.blocks));
    CUlaunchAttribute attributes[2];
    unsigned count = 0;
    if (job->gpu.starts_early && (is_small || grid.early == FS_EARLY_ALWAYS))
        attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                                  .value.programmaticStreamSerializationAllowed = 1};
    /* There the program's fences do not wait for this kernel's stores to other GPUs. It adds a microsecond to
     * a launch, which is more than one block's stores could cost. */
    if (job->gpu.starts_early && grid.blocks > 1 && !grid.stays_local)
        attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN,
                                                  .value.memSyncDomain = CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE};
    const CUlaunchConfig launch = {.gridDimX = grid.blocks,
                                   .gridDimY = 1,
                                   .gridDimZ = 1,
                                   .blockDimX = grid.threads,
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .hStream = stream,
                                   .attrs = attributes,
                                   .numAttrs = count};
    arguments[0] = (void *)&name;
    if (job->gpu.starts_early && is_small)
        mark_previous_kernel(job, stream);
    if (job->state.networked)
        fs_process.handlers.expect_kernel(job);
    fs_gpu_check(
        job, call,
        FS_ENQUEUE(job, stream,
                   job->gpu.cuda->LaunchKernelEx(&launch, job->gpu.kernels[kernel], arguments, NULL)),
        "launch a kernel on this stream, which must belong to this PE's GPU");
    arguments[0] = NULL;
    fs_gpu_leave(job, previous);
}
