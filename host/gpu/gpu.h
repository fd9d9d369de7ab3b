/* What the modules that drive the GPU offer the rest of the runtime. */
#ifndef FS_HOST_GPU_GPU_H
#define FS_HOST_GPU_GPU_H

#include "device/address.h"
#include "host/core/state.h"

#pragma GCC visibility push(hidden)

/* setup.c. The first three are collective. */
void fs_gpu_set_up(const char *call, void *stream); /* the call's, or FS_NO_STREAM */
void fs_gpu_set_up_if_chosen(const char *call);
bool fs_gpu_grow(const char *call, uint64_t size);
void fs_gpu_extend(const char *call, size_t bytes, bool for_rdma); /* by a piece that is mapped */
void fs_gpu_release(void *memory);                                 /* an fs_gpu_memory, as an undo */
bool fs_gpu_is_alive(void);
void fs_gpu_drain(const char *call);
void fs_gpu_close(const char *call);
void *fs_gpu_pin(const char *call, size_t bytes, void **on_device); /* zeroed host memory for kernels */
int fs_gpu_register(const char *call, void *memory, size_t bytes);  /* the driver's result */
void fs_gpu_unregister(const char *call, void *memory);
void fs_gpu_unpin(void *memory, size_t bytes);

/* device_query.c */
void fs_gpu_choose(const char *call);      /* makes a context current if none is */
int fs_gpu_share(int device, int sharers); /* the multiprocessors that a PE can count on */
uint64_t fs_gpu_query(const char *call);   /* collective; returns the memory of the job's smallest GPU */
void fs_gpu_check_current(const char *call);

/* driver.c. Driver calls go between enter and leave, which make the PE's context current for a while. */
void *fs_gpu_enter(const char *call);
void fs_gpu_leave(void *previous);
void fs_gpu_check(const char *call, int result, const char *action);
void fs_gpu_check_health(const char *call); /* ends the job if a kernel has crashed */
void fs_gpu_wait(const char *call, void *stream);
void fs_gpu_copy_async(const char *call, void *dest, const void *source, size_t bytes, void *stream);
void fs_gpu_copy(const char *call, void *dest, const void *source, size_t bytes);
void fs_gpu_clear(const char *call, void *dest, size_t bytes);
void *fs_gpu_make_stream(const char *call);
/* Every kernel's first argument is the call's name, which this fills in. */
void fs_gpu_launch(const char *call, fs_kernel kernel, unsigned blocks, unsigned threads, void *stream,
                   void **arguments);

/* pointers.c */
bool fs_gpu_knows(const void *address);               /* any memory that CUDA has allocated or pinned */
bool fs_gpu_owns(fs_call by, const void *address);    /* any GPU memory */
bool fs_gpu_reaches(fs_call by, const void *address); /* anything that a kernel can use */
void fs_gpu_check_reach(fs_call by, const void *address);
/* Whether a call names this PE's own GPU memory outside the heap, which makes it a local access. */
bool fs_gpu_is_private(fs_call by, const void *address, int pe);

/* Whether a non-blocking host transfer may be unfinished. */
static inline bool fs_gpu_in_flight(void)
{
    return FS_UNLIKELY(fs_rt.gpu.completed != fs_rt.gpu.issued);
}

/* An address in, or just past, the GPU heap. */
static inline bool fs_on_gpu(const void *address)
{
    return (uintptr_t)address - (uintptr_t)fs_rt.gpu.view.workspace < fs_rt.gpu.view.stride;
}

/* Whether the GPU carries out a point-to-point call on this address. */
static inline bool fs_needs_gpu(fs_call by, const void *symmetric, int pe)
{
    return FS_UNLIKELY(
        by.stream != FS_NO_STREAM || fs_on_gpu(symmetric) ||
        (fs_rt.gpu.ready && !fs_in_heap(symmetric, 1) && fs_gpu_is_private(by, symmetric, pe)));
}

/* modules.c */
bool fs_modules_exist(void);
int fs_modules_check(fs_error *error);     /* their ABI versions */
void fs_modules_publish(const char *call); /* the GPU's view as it is now, to every module */
void fs_modules_retry(const char *call);
void fs_modules_forget(void);
/* For a CUmodule or CUlibrary. These print the cause of a failure, and return 1. */
int fs_modules_adopt(const char *call, void *handle, bool is_library);
int fs_modules_disown(const char *call, const void *handle);

/* launch.c, likewise */
struct fs_launch;
int fs_launch_run(fs_call by, const struct fs_launch *launch, int *most_blocks);

/* buffers.c, likewise */
int fs_buffers_add(const char *call, void *address, size_t bytes);
int fs_buffers_remove(const char *call, const void *address);
void fs_buffers_pin(const char *call); /* those that were added before the GPU was set up */
void fs_buffers_clear(const char *call);

/* host/memory/registrations.c. The first two are collective. */
void *fs_registration_add(const char *call, void *buffer, size_t bytes);
int fs_registration_remove(const char *call, void *address, size_t bytes);
bool fs_registration_holds(uint64_t offset); /* or has held */
void fs_registrations_close(void);

/* host/rma/stream_rma.c and host/coll/stream_collectives.c: calls on a stream, and host calls that touch GPU
 * memory */
unsigned fs_stream_blocks(size_t items, size_t per_block);
char *fs_stream_translate(fs_call by, const void *address, size_t bytes, int pe); /* NULL if the PE is far */
void fs_stream_copy(fs_call by, void *dest, const void *source, size_t bytes, bool blocking);
void fs_stream_transfer(fs_call by, bool put, const void *symmetric, const void *local, size_t bytes, int pe,
                        bool blocking);
void fs_stream_p(fs_call by, void *dest, uint64_t value, unsigned bytes, int pe);
void fs_stream_strided(fs_call by, fs_strided_request r, bool put, int pe);
void fs_stream_put_signal(fs_call by, void *dest, const void *source, size_t bytes, uint64_t *signal,
                          uint64_t value, int op, int pe, bool blocking);
uint64_t fs_stream_atomic(fs_call by, const void *dest, fs_atomic_request r, int pe);
void fs_stream_wait(fs_call by, fs_wait_request r);
void fs_stream_quiet(fs_call by);
void fs_stream_barrier(fs_call by, int team, bool complete);
void fs_stream_run(fs_call by, fs_collective r);
void fs_stream_run_anywhere(fs_call by, fs_collective r);

#pragma GCC visibility pop
#endif
