/* Keeps a table of the live blocks of both heaps, at their requested sizes, and checks accesses against
 * it. */
#include "host/check/bounds.h"
#include "device/coll/variable_count.h"
#include "host/core/failure.h"
#include "host/core/log.h"
#include "host/core/platform.h"
#include "host/gpu/driver.h"

#include <inttypes.h>
#include <stdlib.h>

static size_t count_up_to(fs_job *job, uintptr_t address)
{
    size_t low = 0;
    for (size_t high = job->bounds.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (job->bounds.blocks[middle].base <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Returns false if memory is short. */
static bool update_table(fs_job *job, fs_range block)
{
    fs_range *larger = reallocarray(job->bounds.blocks, job->bounds.count + 1, sizeof *larger);
    if (!larger)
        return false;
    job->bounds.blocks = larger;
    const size_t after = count_up_to(job, block.base);
    const size_t at = after - (after > 0 && job->bounds.blocks[after - 1].base == block.base);
    const size_t rest = at + (block.size > 0);
    memmove(job->bounds.blocks + rest, job->bounds.blocks + after,
            (job->bounds.count - after) * sizeof block);
    job->bounds.count += rest - after;
    if (block.size > 0)
        job->bounds.blocks[at] = block;
    return true;
}

/* Copies the GPU heap's blocks to the kernels' table; see device/allocation_table.h. Only the allocating
 * thread changes the blocks, so it needs no lock to read them. */
static void publish(fs_job *job, const char *call)
{
    const fs_range heap = fs_heap_range(&job->gpu.state);
    fs_allocation_table *theirs = job->gpu.state.allocation_table;
    const size_t first = count_up_to(job, heap.base - 1),
                 live = count_up_to(job, heap.base + heap.size - 1) - first;
    const bool fits = live < FS_TABLE_BLOCKS;
    const fs_range *blocks = fits ? job->bounds.blocks + first : &heap;
    const size_t count = fits ? live : 1,
                 list = fs_allocation_table_advance(&job->bounds.version, (uint32_t)count);
    uint64_t *ends = fs_allocate(job, call, count + 1, sizeof *theirs->ends + sizeof *theirs->starts);
    if (!ends)
        return;
    uint32_t *starts = (uint32_t *)(ends + count + 1);
    if (!fits && job->state.pe == 0 && !atomic_flag_test_and_set(&job->warned_of_blocks))
        fs_log(
            job, FS_LOG_WARN, call,
            "Warning: the GPU heap has over %d blocks. While it does, FARSIDE_CHECK holds kernels' accesses "
            "against the heap only.",
            FS_TABLE_BLOCKS - 1);
    for (size_t i = 0; i < count; i++) {
        starts[i + 1] = (uint32_t)((blocks[i].base - heap.base) / FS_GPU_GRAIN);
        ends[i + 1] = blocks[i].base - heap.base + blocks[i].size;
    }
    fs_gpu_copy(job, call, theirs->starts + list, starts, (count + 1) * sizeof *starts);
    fs_gpu_copy(job, call, theirs->ends + list, ends, (count + 1) * sizeof *ends);
    fs_gpu_copy(job, call, &theirs->version, &job->bounds.version, sizeof job->bounds.version);
    free(ends);
}

void fs_bounds_record(fs_job *job, const char *call, const void *block, size_t size)
{
    if (!fs_bounds_is_on(job))
        return;
    pthread_mutex_lock(&job->bounds.lock);
    const bool has_room = update_table(job, (fs_range){(uintptr_t)block, size});
    pthread_mutex_unlock(&job->bounds.lock);
    if (!has_room)
        fs_fatal(job, call, "Out of host memory.");
    else if (fs_on_gpu(job, block) && fs_gpu_is_alive(job))
        publish(job, call);
}

/* `block` gets the last block of the same heap that begins at or before the address, or else a size of 0. */
static bool is_out_of_bounds(fs_job *job, const void *address, size_t bytes, fs_range *block)
{
    const fs_range heap = fs_heap_range(fs_on_gpu(job, address) ? &job->gpu.state : &job->state);
    if (bytes == 0 || !fs_range_holds(heap, address, 1))
        return false;
    pthread_mutex_lock(&job->bounds.lock);
    const size_t after = count_up_to(job, (uintptr_t)address);
    *block = after > 0 && job->bounds.blocks[after - 1].base >= heap.base ? job->bounds.blocks[after - 1]
                                                                          : (fs_range){0};
    pthread_mutex_unlock(&job->bounds.lock);
    return !fs_range_holds(*block, address, bytes);
}

bool fs_bounds_explain_range(fs_job *job, const void *address, size_t bytes, fs_error *error)
{
    fs_range block;
    if (!fs_bounds_is_on(job) || !is_out_of_bounds(job, address, bytes, &block))
        return false;
    const uint64_t into = (uintptr_t)address - block.base;
    if (into < block.size)
        fs_error_format(error,
                        "%zu bytes at %p run %" PRIu64 " past the end of the block of %" PRIu64
                        " bytes at %p. Check the count: typed calls count elements, not bytes.",
                        bytes, address, bytes - (block.size - into), block.size, (void *)block.base);
    else if (block.size > 0)
        fs_error_format(
            error,
            "The address %p is in no block: it has been freed, or it overruns the block of %" PRIu64
            " bytes at %p, of which it would be byte %" PRIu64
            ". Check the index, and use no block after its free.",
            address, block.size, (void *)block.base, into);
    else
        fs_error_format(error,
                        "The address %p is in no block: it has been freed, or was never allocated. Use no "
                        "block after its free.",
                        address);
    return true;
}

void fs_bounds_bytes(fs_job *job, const char *call, const void *address, size_t bytes)
{
    fs_range block;
    if (is_out_of_bounds(job, address, bytes, &block))
        fs_fail(call, FS_FAULT_ACCESS, (uintptr_t)address, bytes);
}

static void check_elements(fs_job *job, const char *call, const void *first, ptrdiff_t stride,
                           fs_strided_request r)
{
    const fs_span span = fs_strided_span(call, stride, r.count, r.element_bytes);
    /* The lowest may be in another block, or below the heap. */
    fs_bounds_bytes(job, call, first, r.element_bytes);
    fs_bounds_bytes(job, call, (const void *)((uintptr_t)first - span.first), span.count);
}

void fs_bounds_strided(fs_job *job, const char *call, fs_strided_request r)
{
    if (r.count == 0)
        return;
    check_elements(job, call, r.dest, r.dest_stride, r);
    check_elements(job, call, r.source, r.source_stride, r);
}

void fs_bounds_wait(fs_job *job, const char *call, fs_wait_request r)
{
    const size_t bytes = fs_bytes(r.count, FS_TYPE_BYTES(r.type));
    fs_bounds_bytes(job, call, r.ivars, bytes);
    fs_bounds_bytes(job, call, r.values, bytes);
    fs_bounds_bytes(job, call, r.excluded, fs_bytes(r.count, sizeof *r.excluded));
}

void fs_bounds_buffers(fs_job *job, const char *call, fs_collective r)
{
    const fs_rank_map rank_map = job->state.teams[r.team].rank_map;
    const fs_local_team all = fs_local_team_of_all(rank_map);
    const size_t members = (size_t)rank_map.size;
    const fs_plan p = fs_plan_of(r);
    fs_check_count(call, r.count, fs_row_bytes(r));
    if (r.kind == FS_ALLTOALLS) {
        fs_check_strided(call, r);
        fs_bounds_strided(job, call,
                          (fs_strided_request){r.dest, r.source, r.dest_stride, r.source_stride,
                                               r.count * members, FS_TYPE_BYTES(r.type)});
    } else if (r.kind == FS_ALLTOALLV) {
        fs_bounds_bytes(job, call, r.dest, r.count * r.row_bytes);
        fs_bounds_bytes(job, call, r.source_counts, members * sizeof *r.source_counts);
        fs_bounds_bytes(job, call, r.dest_counts, members * sizeof *r.dest_counts);
    } else {
        if (fs_plan_writes_dest(&all, p))
            fs_bounds_bytes(job, call, r.dest, fs_extent(&all, p.bytes, p.dest_pitch));
        if (fs_plan_reads_source(&all, p))
            fs_bounds_bytes(job, call, r.source, fs_extent(&all, p.bytes, p.source_pitch));
    }
}

void fs_bounds_close(fs_job *job)
{
    free(job->bounds.blocks);
}
