/* Checks a kernel's accesses against the live allocations, under FARSIDE_CHECK. The device state's heap size
 * is then 0, so every access comes here through fs_locate.
 *
 *   host:    write the list that is not in use;  increment the version (`version`)
 *   kernel:  read the version;  search its list;  if the version has changed, search again
 *
 * So a kernel that runs while the host allocates is never refused a block that was live all along. */
#ifndef FS_DEVICE_ALLOCATION_TABLE_H
#define FS_DEVICE_ALLOCATION_TABLE_H

/* Part of platform.h. */

/* For the host: advances to a version with `count` blocks, and returns the index where its list begins. */
FS_INLINE uint32_t fs_allocation_table_advance(uint32_t *version, uint32_t count)
{
    *version = (*version / FS_TABLE_BLOCKS + 1) * FS_TABLE_BLOCKS + count;
    return *version & FS_TABLE_BLOCKS;
}

/* The end of the last block that begins at or before `offset`. The search and its retry share one loop, to
 * save registers. Each load acquires, to keep them in order. The load of the version pairs with the host's
 * copies to the table. */
FS_INLINE uint64_t fs_allocation_table_end(uint64_t offset)
{
    const fs_allocation_table *allocation_table = fs_here()->allocation_table;
    const uint32_t grain = (uint32_t)(offset / FS_GPU_GRAIN);
    for (uint32_t version = 0, at = 0, left = 0;; left = left > 2 ? left - left / 2 : 0) {
        if (left == 0) {
            const uint64_t end = fs_load_acquire(&allocation_table->ends[at], 8);
            const uint32_t now = (uint32_t)fs_load_acquire(&allocation_table->version, 4);
            if (now == version)
                return end;
            version = now, at = now & FS_TABLE_BLOCKS, left = now % FS_TABLE_BLOCKS + 1;
        }
        if ((uint32_t)fs_load_acquire(&allocation_table->starts[at + left / 2], 4) <= grain)
            at += left / 2;
    }
}

#endif
