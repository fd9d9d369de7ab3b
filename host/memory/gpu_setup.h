/* Sets up the PE's GPU, grows its heap, and tears it down. */
#ifndef FS_HOST_MEMORY_GPU_SETUP_H
#define FS_HOST_MEMORY_GPU_SETUP_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

/* Collective. `stream` is the call's stream, or FS_NO_STREAM. */
void fs_gpu_set_up(const char *call, void *stream);
/* Collective. Sets up the GPUs if every PE has chosen one, or if another PE needs its own now. */
void fs_gpu_set_up_if_chosen(const char *call);
/* Collective. Grows the heap to at least `size` bytes. Returns false if a GPU has no room. */
bool fs_gpu_grow(const char *call, uint64_t size);
/* Adds `bytes` of address space to the heap's end, and tells the network and the kernels. */
void fs_gpu_extend(const char *call, size_t bytes, bool for_rdma);
/* Releases the fs_gpu_memory that `memory` points to. Has the signature that fs_undo_push takes. */
void fs_gpu_release(void *memory);
bool fs_gpu_is_alive(void);
void fs_gpu_drain(const char *call);
void fs_gpu_close(const char *call);
void *fs_gpu_pin(const char *call, size_t bytes, void **on_device); /* allocates zeroed, pinned memory */
int fs_gpu_register(const char *call, void *memory, size_t bytes);  /* returns the driver's result */
void fs_gpu_unregister(const char *call, void *memory);
void fs_gpu_unpin(void *memory, size_t bytes);

#pragma GCC visibility pop

#endif
