/* Wraps the CUDA driver calls that the runtime makes once the GPU is set up. Any error fails the job. */
#include "host/gpu/driver.h"
#include "device/module.h"
#include "host/core/failure.h"
#include "util/cuda_driver.h"
#include "util/thread.h"

#include <sys/mman.h>

bool fs_gpu_check(fs_job *job, const char *call, unsigned result, const char *action)
{
    fs_error error;
    return fs_cuda_check(job->gpu.cuda, result, action, &error) == 0 || fs_fatal(job, call, "%s", error.text);
}

void *fs_gpu_enter(fs_job *job, const char *call)
{
    CUcontext previous = NULL;
    job->gpu.cuda->CtxGetCurrent(&previous);
    if (job->gpu.context && previous != job->gpu.context) /* before set-up, the current one will do */
        fs_gpu_check(job, call, job->gpu.cuda->CtxSetCurrent(job->gpu.context), "use this PE's GPU");
    return previous;
}

void fs_gpu_leave(fs_job *job, void *previous)
{
    if (previous != job->gpu.context)
        job->gpu.cuda->CtxSetCurrent(previous);
}

/* Queries or waits for a stream. Unless relaxed, that would break a graph's capture, on any thread. */
static CUresult ask_stream(fs_job *job, const char *call, CUresult (*ask)(CUstream), void *stream)
{
    void *previous = fs_gpu_enter(job, call);
    const unsigned mode = fs_gpu_relax_capture(job);
    const CUresult result = ask(stream);
    fs_gpu_restore_capture(job, mode);
    fs_gpu_leave(job, previous);
    return result;
}

/* The driver picks a hardware queue for an idle stream when that gets work. Two threads that do so at once
 * can get the same queue, in which one rank's waiting kernel then holds up the other's. So they take turns. A
 * busy stream keeps its queue, and must not take the lock: its call may block until another rank's is made.
 */
static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool holds_queues;

void fs_gpu_lock_queues(fs_job *job, void *stream)
{
    const fs_cuda *cuda = job->gpu.cuda;
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    holds_queues = false;
    if (cuda->StreamIsCapturing(stream, &capture) != CUDA_SUCCESS ||
        capture != CU_STREAM_CAPTURE_STATUS_NONE ||
        ask_stream(job, "a stream call", cuda->StreamQuery, stream) != CUDA_SUCCESS)
        return;
    struct timespec limit; /* the holder's copy may be waiting for this thread's kernel */
    clock_gettime(CLOCK_REALTIME, &limit), limit.tv_sec++;
    holds_queues = pthread_mutex_timedlock(&queues_lock, &limit) == 0;
}

unsigned fs_gpu_unlock_queues(unsigned result)
{
    if (holds_queues)
        pthread_mutex_unlock(&queues_lock);
    return result;
}

void fs_gpu_check_health(fs_job *job, const char *call)
{
    const CUresult result = ask_stream(job, call, job->gpu.cuda->StreamQuery, job->gpu.stream);
    if (result != CUDA_ERROR_NOT_READY)
        fs_gpu_check(job, call, result, "complete what kernels have sent, since one has failed");
}

void fs_gpu_wait(fs_job *job, const char *call, void *stream)
{
    const CUresult result = ask_stream(job, call, job->gpu.cuda->StreamSynchronize, stream);
    fs_gpu_check(job, call, result, "complete work on the GPU");
    fs_check_job(job); /* the work may have been cut short, and the program must not take it as done */
}

bool fs_gpu_is_idle(fs_job *job, const char *call, void *stream)
{
    const CUresult result = ask_stream(job, call, job->gpu.cuda->StreamQuery, stream);
    return result != CUDA_ERROR_NOT_READY && fs_gpu_check(job, call, result, "complete work on the GPU");
}

void *fs_gpu_duplicate(fs_job *job, fs_call by, const void *source, size_t bytes)
{
    CUdeviceptr copy = 0;
    void *previous = fs_gpu_enter(job, by.name);
    if (fs_gpu_check(job, by.name,
                     FS_ENQUEUE(job, by.stream, job->gpu.cuda->MemAllocAsync(&copy, bytes, by.stream)),
                     "allocate a copy of the source, which overlaps the destination"))
        fs_gpu_copy_async(job, by.name, (void *)copy, source, bytes, by.stream);
    fs_gpu_leave(job, previous);
    return (void *)copy;
}

void fs_gpu_free_duplicate(fs_job *job, fs_call by, void *copy)
{
    void *previous = fs_gpu_enter(job, by.name);
    job->gpu.cuda->MemFreeAsync((CUdeviceptr)copy, by.stream);
    fs_gpu_leave(job, previous);
}

void fs_gpu_copy_async(fs_job *job, const char *call, void *dest, const void *source, size_t bytes,
                       void *stream)
{
    void *previous = fs_gpu_enter(job, call);
    fs_gpu_check(
        job, call,
        FS_ENQUEUE(job, stream,
                   job->gpu.cuda->MemcpyAsync((CUdeviceptr)dest, (CUdeviceptr)source, bytes, stream)),
        "copy to or from GPU memory");
    fs_gpu_leave(job, previous);
}

void fs_gpu_copy(fs_job *job, const char *call, void *dest, const void *source, size_t bytes)
{
    fs_gpu_copy_async(job, call, dest, source, bytes, job->gpu.stream);
    fs_gpu_wait(job, call, job->gpu.stream);
}

void fs_gpu_clear(fs_job *job, const char *call, void *dest, size_t bytes)
{
    void *previous = fs_gpu_enter(job, call);
    fs_gpu_check(job, call,
                 FS_ENQUEUE(job, job->gpu.stream,
                            job->gpu.cuda->MemsetD8Async((CUdeviceptr)dest, 0, bytes, job->gpu.stream)),
                 "clear GPU memory");
    fs_gpu_leave(job, previous);
    fs_gpu_wait(job, call, job->gpu.stream);
}

void *fs_gpu_make_stream(fs_job *job, const char *call)
{
    CUstream stream = NULL;
    void *previous = fs_gpu_enter(job, call);
    fs_gpu_check(job, call, job->gpu.cuda->StreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
    fs_gpu_leave(job, previous);
    return stream;
}

unsigned fs_gpu_relax_capture(fs_job *job)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    job->gpu.cuda->ThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void fs_gpu_enter_helper(fs_job *job)
{
    job->gpu.cuda->CtxSetCurrent(job->gpu.context);
    fs_gpu_relax_capture(job);
}

void fs_gpu_restore_capture(fs_job *job, unsigned mode)
{
    job->gpu.cuda->ThreadExchangeStreamCaptureMode(&(CUstreamCaptureMode){mode});
}

/* False after cudaDeviceReset, and when finalize runs in an exit handler after CUDA's own. The stream shows
 * that set-up has begun, since it is the first thing that set-up creates. */
bool fs_gpu_is_alive(fs_job *job)
{
    unsigned long long id = 0;
    const fs_gpu *gpu = &job->gpu;
    return gpu->stream && gpu->cuda->CtxGetId(gpu->context, &id) == CUDA_SUCCESS && id == gpu->context_id;
}

void fs_gpu_drain(fs_job *job, const char *call)
{
    if (!fs_gpu_is_alive(job))
        return;
    void *previous = fs_gpu_enter(job, call);
    fs_gpu_check(job, call, job->gpu.cuda->CtxSynchronize(),
                 "finish the GPU's work, since a kernel has failed");
    fs_gpu_leave(job, previous);
    fs_check_job(job);
}

void fs_gpu_complete(fs_job *job, const char *call)
{
    const uint64_t issued = job->gpu.issued;
    fs_gpu_wait(job, call, job->gpu.stream);
    for (uint64_t known = job->gpu.completed; known < issued;) /* another thread may know of more */
        if (atomic_compare_exchange_weak(&job->gpu.completed, &known, issued))
            break;
}

/* cudaMemset and cudaMemcpy may return before they have run, and would then erase what a peer writes after
 * the next barrier. A flag of the context prevents that; the driver has none for one range of virtual memory.
 * Only the default job promises this. Neither remedy is allowed while a blocking stream is captured. */
static bool needs_remedy(fs_job *job, unsigned *flags)
{
    const fs_gpu *gpu = &job->gpu;
    CUcontext current = NULL;
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    gpu->cuda->CtxGetCurrent(&current);
    return job == &fs_default_job && current == gpu->context &&
           gpu->cuda->CtxGetFlags(flags) == CUDA_SUCCESS && !(*flags & CU_CTX_SYNC_MEMOPS) &&
           gpu->cuda->StreamIsCapturing(CU_STREAM_LEGACY, &capture) == CUDA_SUCCESS;
}

/* Setting the flag waits for running kernels and breaks any capture, so only init and allocations do it. */
void fs_gpu_make_memory_calls_synchronous(fs_job *job, const char *call)
{
    unsigned flags = 0;
    void *previous = fs_gpu_enter(job, call);
    const bool sets_flags = needs_remedy(job, &flags);
    /* A thread that spins in cudaDeviceSynchronize would keep the PE's only core from the proxy. */
    if (sets_flags && job->state.networked && (flags & CU_CTX_SCHED_MASK) == CU_CTX_SCHED_AUTO &&
        fs_thread_has_one_core())
        flags |= CU_CTX_SCHED_YIELD;
    if (sets_flags)
        fs_gpu_check(
            job, call, job->gpu.cuda->CtxSetFlags(flags | CU_CTX_SYNC_MEMOPS),
            "make cudaMemset and cudaMemcpy synchronous (allocate before a graph's capture, not within it)");
    fs_gpu_leave(job, previous);
}

/* For a barrier, in case cudaSetDeviceFlags has cleared the flag since. */
void fs_gpu_await_memory_calls(fs_job *job, const char *call)
{
    unsigned flags = 0;
    if (!needs_remedy(job, &flags))
        return;
    fs_gpu_wait(job, call, CU_STREAM_LEGACY);
    fs_gpu_wait(job, call, CU_STREAM_PER_THREAD);
}

unsigned fs_gpu_register(fs_job *job, const char *call, void *memory, size_t bytes)
{
    const fs_cuda *cuda = job->gpu.cuda;
    void *previous = fs_gpu_enter(job, call);
    const unsigned mode = fs_gpu_relax_capture(job);
    const CUresult result =
        cuda->MemHostRegister(memory, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    fs_gpu_restore_capture(job, mode);
    fs_gpu_leave(job, previous);
    return result;
}

void fs_gpu_unregister(fs_job *job, const char *call, void *memory)
{
    if (fs_gpu_is_alive(job)) {
        void *previous = fs_gpu_enter(job, call);
        job->gpu.cuda->MemHostUnregister(memory);
        fs_gpu_leave(job, previous);
    }
}

/* Uses mmap, not the driver's allocator, so that the pages can still be read during exit. */
void *fs_gpu_pin(fs_job *job, const char *call, size_t bytes, void **on_device)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        fs_fatal(job, call, "Out of host memory.");
        return NULL;
    }
    CUdeviceptr address = 0;
    void *previous = fs_gpu_enter(job, call);
    if (fs_gpu_check(job, call, fs_gpu_register(job, call, memory, bytes), "pin host memory") &&
        fs_gpu_check(job, call, job->gpu.cuda->MemHostGetDevicePointer(&address, memory, 0),
                     "pin host memory"))
        *on_device = (void *)address;
    fs_gpu_leave(job, previous);
    return memory;
}

void fs_gpu_unpin(fs_job *job, void *memory, size_t bytes)
{
    if (memory) {
        fs_gpu_unregister(job, "finalize", memory);
        munmap(memory, bytes);
    }
}

unsigned fs_gpu_occupancy(fs_job *job, int *blocks, void *function, int threads, size_t shared_bytes)
{
    return job->gpu.cuda->OccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared_bytes);
}

unsigned fs_gpu_launch_cooperative(fs_job *job, void *function, const unsigned grid[3],
                                   const unsigned block[3], size_t shared_bytes, void *stream,
                                   void **arguments)
{
    return FS_ENQUEUE(job, stream,
                      job->gpu.cuda->LaunchCooperativeKernel(function, grid[0], grid[1], grid[2], block[0],
                                                             block[1], block[2], (unsigned)shared_bytes,
                                                             stream, arguments));
}

unsigned fs_gpu_find_state(fs_job *job, void *handle, bool is_library, int abi_version, void **state)
{
    const fs_cuda *cuda = job->gpu.cuda;
    CUdeviceptr address = 0;
    char name[64];
    snprintf(name, sizeof name, FS_STATE_PREFIX "%d", abi_version);
    const CUresult result = is_library ? cuda->LibraryGetGlobal(&address, NULL, handle, name)
                                       : cuda->ModuleGetGlobal(&address, NULL, handle, name);
    *state = (void *)address;
    return result;
}

bool fs_gpu_is_not_found(unsigned result)
{
    return result == CUDA_ERROR_NOT_FOUND;
}
