/* Objects that are numbered, and are freed together when their owner closes. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

/* Initialise to zero. */
typedef struct fs_pool {
    void **items;
    uint32_t count, capacity;
} fs_pool;

/* Returns a zeroed object, which is the last of `items`, or NULL if memory is short. */
static inline void *fs_pool_add(fs_pool *pool, size_t bytes)
{
    if (pool->count == pool->capacity) {
        void **items = (void **)reallocarray(pool->items, 2 * pool->capacity + 1, sizeof *items);
        if (!items)
            return NULL;
        pool->items = items, pool->capacity = 2 * pool->capacity + 1;
    }
    pool->items[pool->count] = calloc(1, bytes);
    return pool->items[pool->count] ? pool->items[pool->count++] : NULL;
}

/* Frees one object. The last one takes its number. */
static inline void fs_pool_remove(fs_pool *pool, void *item)
{
    uint32_t place = --pool->count;
    while (pool->items[place] != item)
        place--;
    pool->items[place] = pool->items[pool->count];
    free(item);
}

static inline void fs_pool_free(fs_pool *pool)
{
    while (pool->count > 0)
        free(pool->items[--pool->count]);
    free(pool->items);
}
