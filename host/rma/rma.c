/* Point-to-point calls from the host. On host memory they run the shared algorithms; a call that names a
 * stream or touches GPU memory goes to stream_rma.c. */
#include "device/rma.h"
#include "device/address.h"
#include "host/core/platform.h"
#include "host/gpu/driver.h"
#include "host/gpu/pointers.h"
#include "host/memory/globals.h"
#include "host/rma/stream_rma.h"

/* The driver is asked about the local buffer only in a program that has set up a GPU. */
static inline bool transfer_needs_gpu(fs_call by, const void *symmetric, const void *local, int pe)
{
    return fs_needs_gpu(by, symmetric, pe) || FS_UNLIKELY(fs_rt.gpu.ready && fs_gpu_owns(by, local));
}

static inline bool is_constant(const void *source, size_t bytes, int pe)
{
    return FS_UNLIKELY(!fs_in_heap(source, bytes) && !fs_range_holds(fs_rt.globals.data, source, bytes)) &&
           (unsigned)pe < (unsigned)fs_host_view.n_pes && fs_globals_constant(source, bytes);
}

int fs_host_my_pe(fs_call by)
{
    return fs_my_pe(fs_caller_of(by.name));
}

int fs_host_n_pes(fs_call by)
{
    return fs_n_pes(fs_caller_of(by.name));
}

void *fs_host_ptr(fs_call by, const void *address, int pe)
{
    const fs_view *gpu = &fs_rt.gpu.view;
    if (fs_range_holds(fs_heap_range(gpu), address, 1) && (unsigned)pe < (unsigned)gpu->n_pes)
        return fs_stream_translate(by, address, 1, pe);
    return fs_ptr(fs_caller_of(by.name), address, pe);
}

bool fs_host_accessible(fs_call by, const void *address, int pe)
{
    return ((unsigned)pe < (unsigned)fs_host_n_pes(by) && fs_host_ptr(by, address, fs_host_view.pe)) ||
           is_constant(address, 1, pe);
}

void fs_host_p(fs_call by, void *dest, uint64_t value, unsigned bytes, int pe)
{
    if (fs_needs_gpu(by, dest, pe))
        fs_stream_p(by, dest, value, bytes, pe);
    else
        fs_p(fs_caller_of(by.name), dest, value, bytes, pe);
}

/* A blocking get has read its source when it returns, but on Arm a later put or get may pass a plain load.
 * Pairs with the owner's fence. */
static void finish_get(void)
{
    atomic_thread_fence(memory_order_acquire);
}

uint64_t fs_host_g(fs_call by, const void *source, unsigned bytes, int pe)
{
    uint64_t value = 0;
    if (fs_needs_gpu(by, source, pe)) {
        fs_stream_transfer(by, false, source, &value, bytes, pe, true);
        if (by.stream != FS_NO_STREAM) /* the one stream call that has to block */
            fs_gpu_wait(by.name, by.stream);
        return value;
    }
    value = is_constant(source, bytes, pe) ? fs_to_bits(source, bytes)
                                           : fs_g(fs_caller_of(by.name), source, bytes, pe);
    finish_get();
    return value;
}

void fs_host_put(fs_call by, void *dest, const void *source, size_t bytes, int pe, bool blocking)
{
    if (bytes > 0 && transfer_needs_gpu(by, dest, source, pe))
        fs_stream_transfer(by, true, dest, source, bytes, pe, blocking);
    else
        fs_put(fs_caller_of(by.name), dest, source, bytes, pe, blocking);
}

void fs_host_get(fs_call by, void *dest, const void *source, size_t bytes, int pe, bool blocking)
{
    const bool constant = by.stream == FS_NO_STREAM && is_constant(source, bytes, pe);
    const bool by_gpu = bytes > 0 && transfer_needs_gpu(by, source, dest, pe);
    if (by_gpu && constant)
        fs_stream_copy(by, dest, source, bytes, blocking);
    else if (by_gpu)
        fs_stream_transfer(by, false, source, dest, bytes, pe, blocking);
    else if (constant)
        memcpy(dest, source, bytes);
    else
        fs_get(fs_caller_of(by.name), dest, source, bytes, pe, blocking);
    if (blocking)
        finish_get();
}

void fs_host_strided(fs_call by, fs_strided_request r, bool put, int pe)
{
    if (r.count > 0 && transfer_needs_gpu(by, put ? r.dest : r.source, put ? r.source : r.dest, pe))
        fs_stream_strided(by, r, put, pe);
    else if (!put && is_constant(r.source, r.element_bytes, pe))
        fs_copy_strided(FS_THREAD, FS_FROM_PEER, r);
    else
        fs_strided(fs_caller_of(by.name), r, put, pe);
    if (!put)
        finish_get();
}

void fs_host_signal(fs_call by, uint64_t *signal, uint64_t value, int op, int pe)
{
    if (fs_needs_gpu(by, signal, pe)) {
        fs_stream_put_signal(by, NULL, NULL, 0, signal, value, op, pe, false);
    } else {
        fs_host_fence(by); /* nearly free here, unlike in a kernel, and programs rely on it */
        fs_signal(fs_caller_of(by.name), signal, value, op, pe);
    }
}

void fs_host_put_signal(fs_call by, void *dest, const void *source, size_t bytes, uint64_t *signal,
                        uint64_t value, int op, int pe, bool blocking)
{
    if (fs_needs_gpu(by, signal, pe)) {
        fs_stream_put_signal(by, dest, source, bytes, signal, value, op, pe, blocking);
    } else if (transfer_needs_gpu(by, dest, source, pe)) {
        fs_locate_signal(by.name, signal, op, pe);
        fs_host_put(by, dest, source, bytes, pe, true);
        fs_host_signal(by, signal, value, op, pe);
    } else {
        fs_put_signal(fs_caller_of(by.name), dest, source, bytes, signal, value, op, pe, blocking);
    }
}

uint64_t fs_host_atomic(fs_call by, const void *dest, fs_atomic_request r, int pe)
{
    if (fs_needs_gpu(by, dest, pe))
        return fs_stream_atomic(by, dest, r, pe);
    if (r.op == FS_ATOMIC_FETCH && is_constant(dest, r.bytes, pe))
        return fs_to_bits(dest, r.bytes);
    /* This fence costs nothing on x86, where programs have come to release their locks with a plain atomic
     * set. */
    fs_publish();
    const uint64_t old = fs_atomic(fs_caller_of(by.name), dest, r, pe);
    fs_order(); /* pairs with that fs_publish, on the PE whose value this has read */
    return old;
}

/* A later store by the CPU could overtake a copy that the GPU is still making, so a fence waits for those. */
void fs_host_fence(fs_call by)
{
    if (fs_gpu_in_flight())
        fs_stream_quiet(by);
    fs_fence(fs_caller_of(by.name));
}

void fs_host_quiet(fs_call by)
{
    if (FS_UNLIKELY(by.stream != FS_NO_STREAM || fs_gpu_in_flight()))
        fs_stream_quiet(by);
    fs_quiet(fs_caller_of(by.name));
}

/* Within a node, stream order already keeps later work from overwriting the source buffers. */
void fs_host_flush(fs_call by)
{
    fs_host_n_pes(by);
    if (by.stream == FS_NO_STREAM || fs_host_view.networked)
        fs_host_quiet(by);
}
