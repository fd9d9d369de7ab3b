/* Sets up the symmetric heaps, and checks that all PEs make the same calls on them. */
#pragma once

#include "host/core/disagreement.h"
#include "host/core/job.h"
#include "host/memory/allocator.h"

typedef struct fs_heap {
    fs_allocator allocator;
    uint64_t limit;
    uint64_t touched; /* no block has ever reached beyond this */
} fs_heap;

/* The arguments of a heap call, which all PEs must agree on. */
typedef struct fs_heap_claim {
    fs_heap_action action;
    uint64_t size, alignment, offset;
} fs_heap_claim;
bool fs_heap_check_agreement(fs_job *job, const char *call, fs_heap_claim mine); /* collective */
void fs_heap_barrier(fs_job *job, const char *call);                             /* collective */

fs_heap *fs_heap_open(fs_job *job, const char *call, uint64_t limit, uint64_t grain); /* NULL on failure */
bool fs_heap_check_outcome(fs_job *job, const char *call, fs_allocation outcome); /* whether it allocated */
void fs_heap_close(fs_heap *heap);
/* A heap's size limit: the settings' maximum, or else `natural`, but at least the symmetric size set. */
uint64_t fs_heap_limit(fs_job *job, uint64_t natural);
