/* A best-fit allocator of heap offsets, which merges free blocks at once.
 *
 * The block at the very end is used last, since using it makes the heap grow. The other free blocks are
 * holes. What a hole can hold depends on the alignment, so each alignment that is asked for gets a search
 * tree of the holes, and a call takes logarithmic time. */
#include "host/memory/allocator.h"

#include <search.h>
#include <stdlib.h>

struct fs_block {
    uint64_t offset, size;
    bool live;
    fs_block *before, *after;
};

typedef struct hole {
    uint64_t room, offset; /* the key: what it holds at the tree's alignment, and where it begins */
    fs_block *block;
} hole;

static uint64_t padding(const fs_block *block, uint64_t alignment)
{
    return (0 - block->offset) & (alignment - 1);
}

static uint64_t room_in(const fs_block *block, uint64_t alignment)
{
    const uint64_t skip = padding(block, alignment);
    return skip < block->size ? block->size - skip : 0;
}

static int by_room(const void *a, const void *b)
{
    const hole *left = a, *right = b;
    if (left->room != right->room)
        return left->room < right->room ? -1 : 1;
    return (left->offset > right->offset) - (left->offset < right->offset);
}

static void drop_tree(fs_allocator *self, int order)
{
    tdestroy(self->holes[order], free);
    self->holes[order] = NULL;
    self->orders &= ~(UINT64_C(1) << order);
}

/* If memory runs out, this drops the whole tree. The next call that needs the tree rebuilds it. */
static bool add_hole(fs_allocator *self, int order, fs_block *block)
{
    const uint64_t room = room_in(block, UINT64_C(1) << order);
    if (room == 0)
        return true;
    hole *entry = malloc(sizeof *entry);
    if (entry)
        *entry = (hole){room, block->offset, block};
    if (entry && tsearch(entry, &self->holes[order], by_room))
        return true;
    free(entry);
    drop_tree(self, order);
    return false;
}

static void add_to_trees(fs_allocator *self, fs_block *block)
{
    for (uint64_t orders = self->orders; orders && block->after; orders &= orders - 1)
        (void)add_hole(self, __builtin_ctzll(orders), block);
}

static void remove_from_trees(fs_allocator *self, const fs_block *block)
{
    for (uint64_t orders = self->orders; orders && block->after; orders &= orders - 1) {
        const int order = __builtin_ctzll(orders);
        const hole key = {room_in(block, UINT64_C(1) << order), block->offset, NULL};
        hole **found = tfind(&key, &self->holes[order], by_room), *entry = found ? *found : NULL;
        if (entry)
            tdelete(entry, &self->holes[order], by_room);
        free(entry);
    }
}

static bool ensure_tree(fs_allocator *self, int order)
{
    if (self->orders >> order & 1)
        return true;
    self->orders |= UINT64_C(1) << order;
    for (fs_block *block = self->first; block->after; block = block->after)
        if (!block->live && !add_hole(self, order, block))
            return false;
    return true;
}

typedef struct query {
    uint64_t size;
    fs_block **best;
} query;

/* A comparator that never matches, so the search runs to a leaf, and the last hole that fits is the
 * smallest. */
static int record_fit(const void *key, const void *entry)
{
    const query *wanted = key;
    const hole *candidate = entry;
    if (candidate->room < wanted->size)
        return 1;
    *wanted->best = candidate->block;
    return -1;
}

static int by_offset(const void *a, const void *b)
{
    const uint64_t left = ((const fs_block *)a)->offset, right = ((const fs_block *)b)->offset;
    return (left > right) - (left < right);
}

/* Shrinks the block to `size`, and stores the remainder in `rest`. */
static void split(fs_allocator *self, fs_block *block, uint64_t size, fs_block *rest)
{
    *rest = (fs_block){
        .offset = block->offset + size, .size = block->size - size, .before = block, .after = block->after};
    if (block->after)
        block->after->before = rest;
    else
        self->last = rest;
    block->after = rest;
    block->size = size;
}

static void merge_with_next(fs_allocator *self, fs_block *block)
{
    fs_block *next = block->after;
    block->size += next->size;
    block->after = next->after;
    if (next->after)
        next->after->before = block;
    else
        self->last = block;
    free(next);
}

static void release(fs_allocator *self, fs_block *block)
{
    block->live = false;
    if (block->after && !block->after->live) {
        remove_from_trees(self, block->after);
        merge_with_next(self, block);
    }
    if (block->before && !block->before->live) {
        block = block->before;
        remove_from_trees(self, block);
        merge_with_next(self, block);
    }
    add_to_trees(self, block);
}

bool fs_allocator_open(fs_allocator *self, uint64_t capacity, uint64_t grain)
{
    *self = (fs_allocator){.grain = grain, .first = calloc(1, sizeof(fs_block))};
    if (!self->first)
        return false;
    self->first->size = capacity / grain * grain;
    self->last = self->first;
    return true;
}

static void do_not_free(void *block)
{
    (void)block;
}

void fs_allocator_close(fs_allocator *self)
{
    tdestroy(self->live, do_not_free);
    while (self->orders)
        drop_tree(self, __builtin_ctzll(self->orders));
    for (fs_block *block = self->first, *next; block; block = next) {
        next = block->after;
        free(block);
    }
    *self = (fs_allocator){0};
}

static fs_allocation carve(fs_allocator *self, fs_block *block, uint64_t skip, uint64_t size)
{
    const bool has_tail = block->size - skip > size;
    fs_block *body = skip ? malloc(sizeof *body) : NULL, *tail = has_tail ? malloc(sizeof *tail) : NULL;
    if ((skip && !body) || (has_tail && !tail)) {
        free(body), free(tail);
        return FS_NO_METADATA;
    }
    remove_from_trees(self, block);
    if (body) {
        split(self, block, skip, body);
        add_to_trees(self, block);
        block = body;
    }
    if (tail) {
        split(self, block, size, tail);
        add_to_trees(self, tail);
    }
    if (!tsearch(block, &self->live, by_offset)) {
        release(self, block);
        return FS_NO_METADATA;
    }
    block->live = true;
    return FS_ALLOCATED;
}

fs_allocation fs_allocator_take(fs_allocator *self, uint64_t size, uint64_t alignment, uint64_t *offset)
{
    if (size > UINT64_MAX - self->grain)
        return FS_HEAP_FULL;
    size = (size + self->grain - 1) & ~(self->grain - 1);
    const int order = __builtin_ctzll(alignment > self->grain ? alignment : self->grain);
    if (!ensure_tree(self, order))
        return FS_NO_METADATA;
    fs_block *block = !self->last->live && room_in(self->last, alignment) >= size ? self->last : NULL;
    (void)tfind(&(query){size, &block}, &self->holes[order], record_fit);
    if (!block)
        return FS_HEAP_FULL;
    const uint64_t skip = padding(block, alignment);
    *offset = block->offset + skip;
    return carve(self, block, skip, size);
}

fs_allocation fs_allocator_take_at(fs_allocator *self, uint64_t offset, uint64_t size)
{
    fs_block *last = self->last;
    const uint64_t skip = offset - last->offset;
    if (last->live || skip >= last->size || size > last->size - skip)
        return FS_HEAP_FULL;
    return carve(self, last, skip, size);
}

static fs_block *live_at(const fs_allocator *self, uint64_t offset)
{
    const fs_block key = {.offset = offset};
    fs_block **found = tfind(&key, &self->live, by_offset);
    return found ? *found : NULL;
}

uint64_t fs_allocator_size(const fs_allocator *self, uint64_t offset)
{
    const fs_block *block = live_at(self, offset);
    return block ? block->size : 0;
}

fs_allocation fs_allocator_resize(fs_allocator *self, uint64_t offset, uint64_t size)
{
    fs_block *block = live_at(self, offset);
    const bool has_spare = block->after && !block->after->live;
    const uint64_t room = block->size + (has_spare ? block->after->size : 0);
    if (size > room)
        return FS_HEAP_FULL;
    size = (size + self->grain - 1) & ~(self->grain - 1);
    fs_block *tail = size < room ? malloc(sizeof *tail) : NULL;
    if (size < room && !tail)
        return FS_NO_METADATA;
    if (has_spare) {
        remove_from_trees(self, block->after);
        merge_with_next(self, block);
    }
    if (tail) {
        split(self, block, size, tail);
        add_to_trees(self, tail);
    }
    return FS_ALLOCATED;
}

bool fs_allocator_give(fs_allocator *self, uint64_t offset)
{
    fs_block *block = live_at(self, offset);
    if (!block)
        return false;
    tdelete(block, &self->live, by_offset);
    release(self, block);
    return true;
}

bool fs_allocator_holder(const fs_allocator *self, uint64_t offset, uint64_t *start)
{
    for (const fs_block *block = self->first; block; block = block->after)
        if (block->live && offset - block->offset < block->size) {
            *start = block->offset;
            return true;
        }
    return false;
}
