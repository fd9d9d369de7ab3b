/* Collective allocation from the host heap and the GPU heap. */
#include "host/memory/heap.h"
#include "device/signature.h"
#include "host/check/bounds.h"
#include "host/coll/collectives.h"
#include "host/core/failure.h"
#include "host/core/log.h"
#include "host/core/platform.h"
#include "host/gpu/driver.h"
#include "host/gpu/pointers.h"
#include "host/memory/gpu_setup.h"
#include "host/memory/registrations.h"
#include "host/remote/connect.h"
#include "transports/engine/net.h"

#include <inttypes.h>
#include <stdlib.h>

/* The host heap's checked size grows in these steps. */
enum { HOST_STEP = 2 << 20 };

uint64_t fs_heap_limit(uint64_t natural)
{
    const uint64_t limit = fs_rt.settings.max_heap_size ? fs_rt.settings.max_heap_size : natural;
    return limit > fs_rt.settings.symmetric_size ? limit : fs_rt.settings.symmetric_size;
}

void fs_heap_open(const char *call, fs_heap *heap, uint64_t limit, uint64_t grain)
{
    heap->limit = limit;
    if (!fs_allocator_open(&heap->allocator, limit, grain))
        fs_fatal(call, "Out of host memory.");
}

/* If the PEs' heaps differed, data would silently go to the wrong place. */
void fs_heap_check_agreement(const char *call, fs_heap_claim mine)
{
    const uint64_t what = FS_SIGNATURE_HEAP | FS_FOR_RUNTIME << FS_SIGNATURE_FAMILY |
                          (uint64_t)mine.action << FS_SIGNATURE_DETAIL;
    fs_collective_sync_as(call, FS_TEAM_WORLD, (fs_signature){what, mine.size, mine.offset, mine.alignment});
}

static bool grow(const char *call, bool on_gpu, uint64_t size)
{
    const uint64_t old = fs_host_view.heap_size;
    if (on_gpu)
        return size <= fs_rt.gpu.view.heap_size || fs_gpu_grow(call, size);
    if (size <= old)
        return true;
    if (fs_host_view.networked) { /* each piece costs a registration, and a key at each peer */
        const uint64_t preferred = fs_min(old + fs_min(old / 4, 64 << 20), fs_rt.heap.limit);
        size = size > preferred ? size : preferred;
        fs_network_grow(call, FS_HOST_HEAP, fs_host_view.heap + old, fs_round_up(size, HOST_STEP) - old);
    }
    fs_host_view.heap_size = fs_round_up(size, HOST_STEP);
    return true;
}

static void touch(fs_heap *heap, uint64_t end)
{
    if (end > heap->touched)
        heap->touched = fs_round_up(end, HOST_STEP);
}

/* Every PE comes to the same result. */
static char *take(const char *call, fs_heap_request r)
{
    fs_heap *heap = r.on_gpu ? &fs_rt.gpu.heap : &fs_rt.heap;
    uint64_t offset = 0;
    const size_t most_aligned = r.on_gpu ? FS_SLOT_ALIGNMENT : fs_rt.slots.alignment;
    if (r.alignment > most_aligned) {
        fs_log(FS_LOG_INFO, call, "The alignment is %zu, and this heap's greatest is %zu.", r.alignment,
               most_aligned);
        return NULL;
    }
    const fs_allocation outcome = fs_allocator_take(&heap->allocator, r.size, r.alignment, &offset);
    if (outcome == FS_NO_METADATA)
        fs_fatal(call, "Out of host memory.");
    if (outcome == FS_HEAP_FULL) {
        fs_log(FS_LOG_INFO, call,
               "No room for %zu bytes within the heap's limit of %" PRIu64 ", which "
               "FARSIDE_MAX_HEAP_SIZE sets, within any ulimit -v or -f.",
               r.size, heap->limit);
        return NULL;
    }
    if (!grow(call, r.on_gpu, offset + r.size)) {
        fs_allocator_give(&heap->allocator, offset);
        return NULL;
    }
    char *block = (r.on_gpu ? fs_rt.gpu.view.heap : fs_host_view.heap) + offset;
    if (r.zeroed && r.on_gpu)
        fs_gpu_clear(call, block, r.size);
    else if (r.zeroed && offset < heap->touched) /* pages beyond that are new, so already zero */
        memset(block, 0, fs_min(r.size, heap->touched - offset));
    touch(heap, offset + r.size);
    fs_bounds_record(call, block, r.size);
    return block;
}

void *fs_host_allocate(const char *call, fs_heap_request r)
{
    fs_host_n_pes(fs_now(call));
    if (r.size == 0)
        return NULL;
    if (r.alignment == 0 || r.alignment & (r.alignment - 1))
        fs_fatal(call, "The alignment is %zu. Pass a power of two.", r.alignment);
    fs_heap_check_agreement(
        call, (fs_heap_claim){r.on_gpu ? FS_ALLOCATE_GPU : FS_ALLOCATE_HOST, r.size, r.alignment, 0});
    if (r.on_gpu)
        fs_gpu_set_up(call, FS_NO_STREAM);
    void *block = take(call, r);
    fs_host_barrier(fs_now(call), FS_TEAM_WORLD, true);
    return block;
}

typedef struct live_block {
    bool on_gpu;
    fs_heap *heap;
    uint64_t offset, size;
} live_block;

static live_block find_block(const char *call, void *address)
{
    fs_host_n_pes(fs_now(call));
    const bool on_gpu = fs_on_gpu(address);
    const fs_view *view = on_gpu ? &fs_rt.gpu.view : &fs_host_view;
    fs_heap *heap = on_gpu ? &fs_rt.gpu.heap : &fs_rt.heap;
    const uint64_t offset = (uintptr_t)address - (uintptr_t)view->heap;
    uint64_t start;
    if (offset >= view->heap_size)
        fs_fatal(
            call,
            "The address %p is not in a symmetric heap. Pass what shmem_malloc or nvshmem_malloc returned.",
            address);
    if (on_gpu && fs_registration_holds(offset))
        fs_fatal(call,
                 "The address %p came from nvshmemx_buffer_register_symmetric. Release it with "
                 "nvshmemx_buffer_unregister_symmetric.",
                 address);
    const uint64_t size = fs_allocator_size(&heap->allocator, offset);
    if (size == 0) {
        if (fs_allocator_holder(&heap->allocator, offset, &start))
            fs_fatal(call, "The address %p is %" PRIu64 " bytes inside a block. Pass the block's start, %p.",
                     address, offset - start, (void *)(view->heap + start));
        fs_fatal(
            call,
            "The address %p is not allocated: it has already been freed, or never was a block. Free each "
            "block once.",
            address);
    }
    return (live_block){on_gpu, heap, offset, size};
}

void fs_host_free(const char *call, void *address)
{
    if (!address)
        return;
    const live_block block = find_block(call, address);
    fs_allocator_give(&block.heap->allocator, block.offset);
    fs_heap_check_agreement(
        call, (fs_heap_claim){block.on_gpu ? FS_FREE_GPU : FS_FREE_HOST, .offset = block.offset});
    fs_host_barrier(fs_now(call), FS_TEAM_WORLD, true);
    fs_bounds_record(call, address, 0);
}

static bool resize(const char *call, live_block block, uint64_t size)
{
    const fs_allocation outcome = fs_allocator_resize(&block.heap->allocator, block.offset, size);
    if (outcome == FS_NO_METADATA)
        fs_fatal(call, "Out of host memory.");
    return outcome == FS_ALLOCATED;
}

static void *resize_or_move(const char *call, void *address, live_block block, size_t size)
{
    if (resize(call, block, size)) {
        if (grow(call, block.on_gpu, block.offset + size)) {
            touch(block.heap, block.offset + size);
            fs_bounds_record(call, address, size);
            return address;
        }
        resize(call, block, block.size);
    }
    char *moved = take(call, (fs_heap_request){size, 1, .on_gpu = block.on_gpu});
    if (!moved)
        return NULL;
    if (block.on_gpu)
        fs_gpu_copy(call, moved, address, block.size);
    else
        memcpy(moved, address, block.size);
    fs_allocator_give(&block.heap->allocator, block.offset);
    fs_bounds_record(call, address, 0);
    return moved;
}

void *fs_host_reallocate(const char *call, void *address, size_t size)
{
    if (!address)
        return fs_host_allocate(call, (fs_heap_request){.size = size, .alignment = 1});
    if (size == 0) {
        fs_host_free(call, address);
        return NULL;
    }
    const live_block block = find_block(call, address);
    fs_heap_check_agreement(
        call, (fs_heap_claim){block.on_gpu ? FS_RESIZE_GPU : FS_RESIZE_HOST, size, .offset = block.offset});
    fs_host_barrier(fs_now(call), FS_TEAM_WORLD, true); /* completes puts to the old address */
    void *result = resize_or_move(call, address, block, size);
    fs_host_barrier(fs_now(call), FS_TEAM_WORLD, true);
    return result;
}
