/* Hands out ranges of offsets. It never touches the memory that they stand for, which may be on a GPU, and
 * it is deterministic: PEs that make the same calls get the same offsets. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct fs_block fs_block;

typedef struct fs_allocator {
    uint64_t grain;         /* every offset and size is a multiple of this */
    fs_block *first, *last; /* all blocks, in order */
    void *holes[64];        /* free blocks except the last, in a search tree per log2(alignment) */
    uint64_t orders;        /* a bit for each of those trees that exists */
    void *live;             /* allocated blocks, in a search tree */
} fs_allocator;

typedef enum fs_allocation { FS_ALLOCATED, FS_HEAP_FULL, FS_NO_METADATA } fs_allocation;

/* `grain` is a power of two. Returns false if there is no memory for the metadata. */
bool fs_allocator_open(fs_allocator *self, uint64_t capacity, uint64_t grain);
void fs_allocator_close(fs_allocator *self);

/* `size` is not 0, and `alignment` is a power of two. */
fs_allocation fs_allocator_take(fs_allocator *self, uint64_t size, uint64_t alignment, uint64_t *offset);

/* Takes a given range, which is whole grains and lies beyond all live blocks. */
fs_allocation fs_allocator_take_at(fs_allocator *self, uint64_t offset, uint64_t size);

/* The size of the live block that starts there, or 0. */
uint64_t fs_allocator_size(const fs_allocator *self, uint64_t offset);

/* Shrinks or grows a live block where it is. `size` is not 0. */
fs_allocation fs_allocator_resize(fs_allocator *self, uint64_t offset, uint64_t size);

/* Frees a block. Returns false, and does nothing, if no live block starts there. */
bool fs_allocator_give(fs_allocator *self, uint64_t offset);

/* The start of the live block that holds `offset`, if there is one. Slow: for error messages. */
bool fs_allocator_holder(const fs_allocator *self, uint64_t offset, uint64_t *start);
