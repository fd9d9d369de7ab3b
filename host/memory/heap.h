/* Sets up the symmetric heaps, and checks that all PEs make the same calls on them. */
#ifndef FS_HOST_MEMORY_HEAP_H
#define FS_HOST_MEMORY_HEAP_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

typedef enum fs_heap_action {
    FS_REGISTER,
    FS_ALLOCATE_HOST,
    FS_ALLOCATE_GPU,
    FS_RESIZE_HOST,
    FS_RESIZE_GPU,
    FS_FREE_HOST,
    FS_FREE_GPU
} fs_heap_action;
/* The arguments of a heap call, which all PEs must agree on. */
typedef struct fs_heap_claim {
    fs_heap_action action;
    uint64_t size, alignment, offset;
} fs_heap_claim;
void fs_heap_check_agreement(const char *call, fs_heap_claim mine); /* collective */
void fs_heap_open(const char *call, fs_heap *heap, uint64_t limit, uint64_t grain);
/* A heap's size limit: the settings' maximum, or else `natural`, but at least the symmetric size set. */
uint64_t fs_heap_limit(uint64_t natural);

#pragma GCC visibility pop

#endif
