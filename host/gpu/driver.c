/* Wraps the CUDA driver calls that the runtime makes once the GPU is set up. Any failure ends the job. */
#include "host/gpu/driver.h"
#include "host/core/failure.h"
#include "host/core/platform.h"
#include "host/remote/proxy.h"

void fs_gpu_check(const char *call, int result, const char *action)
{
    fs_error error;
    if (FS_UNLIKELY(result != FS_CU_SUCCESS) && fs_cuda_check(&fs_rt.gpu.cuda, result, action, &error))
        fs_fatal(call, "%s", error.text);
}

static void make_current(void *context)
{
    fs_rt.gpu.cuda.CtxSetCurrent(context);
}

void *fs_gpu_enter(const char *call)
{
    void *previous = NULL;
    fs_rt.gpu.cuda.CtxGetCurrent(&previous);
    if (previous != fs_rt.gpu.context) {
        fs_gpu_check(call, fs_rt.gpu.cuda.CtxSetCurrent(fs_rt.gpu.context), "use this PE's GPU");
        fs_undo_push(make_current, previous);
    }
    return previous;
}

void fs_gpu_leave(void *previous)
{
    if (previous != fs_rt.gpu.context) {
        fs_undo_drop(previous);
        make_current(previous);
    }
}

void fs_gpu_check_health(const char *call)
{
    void *previous = fs_gpu_enter(call);
    int mode = FS_CU_CAPTURE_RELAXED;
    fs_rt.gpu.cuda.ThreadExchangeStreamCaptureMode(&mode);
    const int result = fs_rt.gpu.cuda.StreamQuery(fs_rt.gpu.stream);
    fs_rt.gpu.cuda.ThreadExchangeStreamCaptureMode(&mode);
    fs_gpu_leave(previous);
    if (result != FS_CU_ERROR_NOT_READY)
        fs_gpu_check(call, result, "complete what kernels have sent, since one has failed");
}

void fs_gpu_wait(const char *call, void *stream)
{
    void *previous = fs_gpu_enter(call);
    int mode = FS_CU_CAPTURE_RELAXED; /* or the wait would break a graph's capture, on any thread */
    fs_rt.gpu.cuda.ThreadExchangeStreamCaptureMode(&mode);
    const int result = fs_rt.gpu.cuda.StreamSynchronize(stream);
    fs_rt.gpu.cuda.ThreadExchangeStreamCaptureMode(&mode);
    fs_gpu_leave(previous);
    fs_gpu_check(call, result, "complete work on the GPU");
    fs_end_if_over(); /* the work may have been cut short, and the program must not take it as done */
}

void fs_gpu_copy_async(const char *call, void *dest, const void *source, size_t bytes, void *stream)
{
    void *previous = fs_gpu_enter(call);
    fs_gpu_check(call, fs_rt.gpu.cuda.MemcpyAsync(dest, source, bytes, stream), "copy to or from GPU memory");
    fs_gpu_leave(previous);
}

void fs_gpu_copy(const char *call, void *dest, const void *source, size_t bytes)
{
    fs_gpu_copy_async(call, dest, source, bytes, fs_rt.gpu.stream);
    fs_gpu_wait(call, fs_rt.gpu.stream);
}

void fs_gpu_clear(const char *call, void *dest, size_t bytes)
{
    void *previous = fs_gpu_enter(call);
    fs_gpu_check(call, fs_rt.gpu.cuda.MemsetD8Async(dest, 0, bytes, fs_rt.gpu.stream), "clear GPU memory");
    fs_gpu_leave(previous);
    fs_gpu_wait(call, fs_rt.gpu.stream);
}

void *fs_gpu_make_stream(const char *call)
{
    void *stream = NULL, *previous = fs_gpu_enter(call);
    fs_gpu_check(call, fs_rt.gpu.cuda.StreamCreate(&stream, FS_CU_STREAM_NON_BLOCKING), "create a stream");
    fs_gpu_leave(previous);
    return stream;
}

void fs_gpu_launch(const char *call, fs_kernel kernel, unsigned blocks, unsigned threads, void *stream,
                   void **arguments)
{
    const uintptr_t name = (uintptr_t)call | FS_HOST_NAME;
    void *previous = fs_gpu_enter(call);
    /* Only single blocks start early: a grid would hold multiprocessors while it waited for the kernel before
     * it. */
    fs_cu_launch_attribute early = {.id = FS_CU_LAUNCH_EARLY, .value = {1}};
    const fs_cu_launch launch = {{blocks, 1, 1}, {threads, 1, 1}, 0,
                                 stream,         &early,          fs_rt.gpu.starts_early && blocks == 1};
    arguments[0] = (void *)&name;
    if (fs_host_view.networked)
        fs_proxy_expect_kernel();
    fs_gpu_check(call, fs_rt.gpu.cuda.LaunchKernelEx(&launch, fs_rt.gpu.kernels[kernel], arguments, NULL),
                 "launch a kernel on this stream, which must belong to this PE's GPU");
    arguments[0] = NULL;
    fs_gpu_leave(previous);
}
