/* Wraps the CUDA driver calls that the runtime makes once the GPU is set up. Any failure ends the job. */
#ifndef FS_HOST_GPU_DRIVER_H
#define FS_HOST_GPU_DRIVER_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

/* Driver calls go between enter and leave. Enter makes the PE's context current and returns the previous
 * context, which leave restores. */
void *fs_gpu_enter(const char *call);
void fs_gpu_leave(void *previous);
void fs_gpu_check(const char *call, int result, const char *action);
void fs_gpu_check_health(const char *call); /* ends the job if a kernel has crashed */
void fs_gpu_wait(const char *call, void *stream);
void fs_gpu_copy_async(const char *call, void *dest, const void *source, size_t bytes, void *stream);
void fs_gpu_copy(const char *call, void *dest, const void *source, size_t bytes);
void fs_gpu_clear(const char *call, void *dest, size_t bytes);
void *fs_gpu_make_stream(const char *call);
/* Every kernel's first argument is the call's name. This fills it in, so pass NULL for arguments[0]. */
void fs_gpu_launch(const char *call, fs_kernel kernel, unsigned blocks, unsigned threads, void *stream,
                   void **arguments);

#pragma GCC visibility pop

#endif
