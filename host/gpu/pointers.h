/* Finds what kind of memory a program's pointer refers to. */
#ifndef FS_HOST_GPU_POINTERS_H
#define FS_HOST_GPU_POINTERS_H

#include "device/address.h"
#include "host/core/job.h"

#pragma GCC visibility push(hidden)

bool fs_gpu_knows(const void *address);               /* any memory that CUDA has allocated or pinned */
bool fs_gpu_owns(fs_call by, const void *address);    /* any GPU memory */
bool fs_gpu_reaches(fs_call by, const void *address); /* anything that a kernel can use */
void fs_gpu_check_reach(fs_call by, const void *address);
/* Whether a call names this PE's own GPU memory outside the heap, which makes it a local access. */
bool fs_gpu_is_private(fs_call by, const void *address, int pe);

/* Whether the address is in, or just past, the GPU heap. */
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

#pragma GCC visibility pop

#endif
