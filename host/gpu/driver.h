/* Wraps the CUDA driver calls that the runtime makes once the GPU is set up. Any error fails the job. */
#pragma once

#include "host/core/job.h"

/* Driver calls go between enter and leave. Enter makes the PE's context current and returns the previous
 * context, which leave restores. */
void *fs_gpu_enter(fs_job *job, const char *call);
void fs_gpu_leave(fs_job *job, void *previous);
bool fs_gpu_check(fs_job *job, const char *call, unsigned result, const char *action);
void fs_gpu_check_health(fs_job *job, const char *call); /* fails the job if a kernel has crashed */
void fs_gpu_wait(fs_job *job, const char *call, void *stream);
bool fs_gpu_is_idle(fs_job *job, const char *call, void *stream);
/* A copy that is allocated, made and freed in the stream's order. The first returns NULL if the job has
 * failed. */
void *fs_gpu_duplicate(fs_job *job, fs_call by, const void *source, size_t bytes);
void fs_gpu_free_duplicate(fs_job *job, fs_call by, void *copy);
void fs_gpu_copy_async(fs_job *job, const char *call, void *dest, const void *source, size_t bytes,
                       void *stream);
void fs_gpu_copy(fs_job *job, const char *call, void *dest, const void *source, size_t bytes);
void fs_gpu_clear(fs_job *job, const char *call, void *dest, size_t bytes);
void *fs_gpu_make_stream(fs_job *job, const char *call);

/* Wraps a driver call that gives a stream work, and gives its result. See driver.c for why. */
#define FS_ENQUEUE(job, stream, call)                                                                       \
    (FS_UNLIKELY((job)->gpu.shares_context) ? (fs_gpu_lock_queues(job, stream), fs_gpu_unlock_queues(call)) \
                                            : (unsigned)(call))
void fs_gpu_lock_queues(fs_job *job, void *stream);
unsigned fs_gpu_unlock_queues(unsigned result);

/* Between these, the thread's calls break no graph's capture. The first returns the mode to restore. */
unsigned fs_gpu_relax_capture(fs_job *job);
void fs_gpu_restore_capture(fs_job *job, unsigned mode);
/* Gives a thread of the runtime's the job's context for good, and hides it from captures. It fails no job,
 * since the thread may outlive the driver as the process exits. */
void fs_gpu_enter_helper(fs_job *job);

bool fs_gpu_is_alive(fs_job *job);
void fs_gpu_drain(fs_job *job, const char *call); /* waits for all work in the context, the program's too */

/* Whether a non-blocking host transfer may be unfinished. */
static inline bool fs_gpu_in_flight(fs_job *job)
{
    return FS_UNLIKELY(job->gpu.completed != job->gpu.issued);
}

void fs_gpu_complete(fs_job *job, const char *call); /* waits for those transfers */

/* See driver.c for why these are needed. */
void fs_gpu_make_memory_calls_synchronous(fs_job *job, const char *call);
void fs_gpu_await_memory_calls(fs_job *job, const char *call);

void *fs_gpu_pin(fs_job *job, const char *call, size_t bytes, void **on_device); /* new and zeroed */
void fs_gpu_unpin(fs_job *job, void *memory, size_t bytes);
unsigned fs_gpu_register(fs_job *job, const char *call, void *memory, size_t bytes); /* a CUresult */
void fs_gpu_unregister(fs_job *job, const char *call, void *memory);

/* These return the driver's result, and leave the job running. */
unsigned fs_gpu_occupancy(fs_job *job, int *blocks, void *function, int threads, size_t shared_bytes);
unsigned fs_gpu_launch_cooperative(fs_job *job, void *function, const unsigned grid[3],
                                   const unsigned block[3], size_t shared_bytes, void *stream,
                                   void **arguments);
unsigned fs_gpu_find_state(fs_job *job, void *handle, bool is_library, int abi_version, void **state);
bool fs_gpu_is_not_found(unsigned result); /* whether that module has no such device state */
