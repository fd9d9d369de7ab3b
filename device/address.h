/* Translates a symmetric address to the address of a peer's copy, and rejects addresses that are not
 * symmetric. */
#ifndef FS_DEVICE_ADDRESS_H
#define FS_DEVICE_ADDRESS_H

#include "platform.h"

FS_INLINE char *fs_on_pe(const void *address, int local_index)
{
    return fs_state_on_pe(fs_here(), address, local_index);
}

FS_INLINE bool fs_state_holds(const fs_device_state *state, const void *address, size_t bytes)
{
    const uint64_t offset = fs_heap_offset(state, address), size = state->heap_size;
    return offset < size && bytes <= size - offset;
}

FS_INLINE bool fs_in_heap(const void *address, size_t bytes)
{
    return fs_state_holds(fs_here(), address, bytes);
}

/* Checks that the GPU is set up, and calls a slow-path function. `call` is the public call's name. */
#define FS_SLOWLY(function, call, ...) (fs_check_set_up(call), function(call, __VA_ARGS__))

FS_INLINE bool fs_is_mapped(const void *address, size_t bytes, int pe)
{
    return (int)fs_in_heap(address, bytes) & fs_in_row(fs_here(), pe);
}

/* For slow paths: where the target of a point-to-point call is, or NULL if the PE is far. */
FS_INLINE char *fs_resolve(const char *call, const void *address, size_t bytes, int pe)
{
    return fs_is_private(address, bytes, pe) ? (char *)address : fs_locate(call, address, bytes, pe);
}

/* Whether fs_on_pe is valid for one aligned element. A GPU's heap is whole pages, so a GPU compares page
 * numbers, which take one register rather than two. */
FS_INLINE bool fs_is_mapped_element(const void *element, int pe)
{
    const uint64_t offset = fs_heap_offset(fs_here(), element);
#ifdef __CUDACC__
    const uint32_t pages = (uint32_t)(fs_here()->heap_size / FS_GPU_PAGE);
    return (uint32_t)(offset / FS_GPU_PAGE) < (fs_in_row(fs_here(), pe) ? pages : 0);
#else
    return fs_in_row(fs_here(), pe) && offset < fs_here()->heap_size;
#endif
}

FS_OUTLINE char *fs_symmetric_slow(const char *call, const void *address, size_t bytes)
{
    return fs_locate(call, address, bytes, fs_here()->pe);
}

/* Checks a symmetric range, and returns its address within this PE's slot, which fs_on_pe takes. The two
 * differ for the program's globals, which are mapped a second time there. */
FS_INLINE char *fs_symmetric(const char *call, const void *address, size_t bytes)
{
    return FS_LIKELY(fs_in_heap(address, bytes)) ? (char *)address : fs_symmetric_slow(call, address, bytes);
}

/* For slow paths: under FARSIDE_CHECK a local buffer that is in the heap must lie within a block too. It
 * locates inline, for the reason that fs_check_buffers_slow gives. */
FS_INLINE void fs_bounds_local(const char *call, const void *local, size_t bytes)
{
    if (fs_here()->allocation_table && bytes > 0 && fs_in_own_slot(fs_here(), local))
        fs_locate(call, local, bytes, fs_here()->pe);
}

FS_INLINE void fs_check_aligned(const char *call, const void *address, unsigned bytes)
{
    if (FS_UNLIKELY((uintptr_t)address & (bytes - 1)))
        fs_fail(call, FS_FAULT_MISALIGNED, (uintptr_t)address, bytes);
}

/* The local side of a transfer can be in any memory that the caller reaches. */
FS_INLINE bool fs_is_local(const void *address)
{
    return fs_state_allows(fs_here(), address);
}

FS_INLINE void fs_check_local(const char *call, const void *address)
{
    if (FS_UNLIKELY(!fs_is_local(address)))
        fs_fail(call, FS_FAULT_LOCAL, (uintptr_t)address, 0);
}

FS_INLINE fs_awaited fs_for_team(const char *call, const fs_team *team)
{
    const fs_awaited what = {call, team, 0, 0};
    return what;
}

FS_INLINE int fs_n_pes(fs_caller by)
{
    fs_check_set_up(by.call);
    if (FS_UNLIKELY(fs_here()->n_pes == 0))
        fs_fail(by.call, FS_FAULT_EARLY, 0, 0);
    return fs_here()->n_pes;
}

FS_INLINE int fs_my_pe(fs_caller by)
{
    fs_n_pes(by);
    return fs_here()->pe;
}

FS_INLINE void *fs_ptr(fs_caller by, const void *address, int pe)
{
    fs_n_pes(by);
    if (FS_LIKELY(fs_in_heap(address, 1) && fs_in_row(fs_here(), pe)))
        return fs_on_pe(address, pe);
    return fs_look_up(address, pe);
}

#endif
