/* Sets the PE's GPU up, grows its heap, and takes it down again. */
#ifndef FS_HOST_GPU_SETUP_H
#define FS_HOST_GPU_SETUP_H

#include "host/core/state.h"

#pragma GCC visibility push(hidden)

/* The first three are collective. */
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

#pragma GCC visibility pop

#endif
