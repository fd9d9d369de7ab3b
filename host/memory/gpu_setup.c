/* Sets up the PE's GPU, grows its heap, and tears it down. A PE uses the GPU whose context is current when it
 * first needs one, so init can come before cudaSetDevice. */
#include "host/memory/gpu_setup.h"
#include "device/requests.h"
#include "host/coll/collectives.h"
#include "host/coll/far_team.h"
#include "host/coll/launch_plan.h"
#include "host/core/failure.h"
#include "host/core/log.h"
#include "host/core/platform.h"
#include "host/gpu/buffers.h"
#include "host/gpu/device_query.h"
#include "host/gpu/driver.h"
#include "host/gpu/kernels.h"
#include "host/gpu/modules.h"
#include "host/memory/gpu_network.h"
#include "host/memory/gpu_reach.h"
#include "host/memory/heap.h"
#include "host/memory/registrations.h"
#include "host/remote/connect.h"
#include "host/team/teams.h"

#include <inttypes.h>
#include <stdlib.h>

enum { PINNED_BYTES = 1 << 16 };

/* Collective. Maps an extent of GPU memory on every PE, or on none if any PE has no room. */
static bool add_extent(fs_job *job, const char *call, fs_gpu_extent extent)
{
    fs_p2p_gpu *memory = &job->gpu.memory;
    fs_gpu_memory mine = 0;
    fs_error error;
    const int outcome = fs_p2p_gpu_create(memory, extent.bytes, &mine, &error);
    if (outcome < 0)
        return fs_fatal(job, call, "%s", error.text);
    if (!fs_collective_agree(job, call, FS_TEAM_WORLD, outcome == 0)) {
        if (outcome == 0)
            fs_p2p_gpu_release(memory, mine);
        /* PEs that share a GPU need that memory back before they try for less. */
        fs_collective_sync(job, call, FS_TEAM_WORLD);
        return false;
    }
    return fs_p2p_gpu_map(memory, mine, extent, &error) == 0 || fs_fatal(job, call, "%s", error.text);
}

/* The driver refuses a copy that spans two pinned ranges, so in host memory no block may cover an extent's
 * end. */
static size_t guard_bytes(const fs_gpu *gpu)
{
    return gpu->is_on_host ? FS_GPU_GRAIN : 0;
}

static bool map_slots(fs_job *job, const char *call, uint64_t limit)
{
    fs_gpu *gpu = &job->gpu;
    fs_error error;
    const size_t stride = FS_GPU_SLOT_UNIT + fs_round_up(limit + guard_bytes(gpu), FS_GPU_SLOT_UNIT);
    const bool for_rdma = gpu->direct.possible;
    if (fs_p2p_gpu_open(&gpu->memory, gpu->cuda, &gpu->peers, gpu->device,
                        gpu->is_on_host ? FS_IN_HOST
                        : for_rdma      ? FS_IN_GPU_FOR_RDMA
                                        : FS_IN_GPU,
                        stride, FS_GPU_SLOT_UNIT, &error))
        return fs_fatal(job, call, "%s", error.text);
    _Static_assert(sizeof(fs_workspace) + 128 * sizeof(fs_team) <= 60 << 20,
                   "by default this and the 4 MiB of the library's kernels take at most 64 MiB");
    const size_t teams =
        fs_job_is_compact(job) ? offsetof(fs_workspace, pools) + FS_COMPACT_POOL_BYTES : sizeof(fs_workspace);
    const size_t allocation_table = teams + job->settings.max_teams * sizeof(fs_team);
    const size_t own = fs_round_up(allocation_table + (job->settings.check ? sizeof(fs_allocation_table) : 0),
                                   gpu->memory.granularity);
    if (!add_extent(job, call, (fs_gpu_extent){0, own}))
        return fs_fatal(job, call, "A GPU has no room for Farside's own %zu MiB. Free some of its memory.",
                        own >> 20);
    char *slot = fs_slot(&gpu->memory.slots, gpu->near.local_rank);
    fs_gpu_clear(job, call, slot, own);

    fs_device_state state = job->state;
    fs_neighbours_describe(&gpu->near, state.n_pes, &state);
    if (state.scattered)
        fs_gpu_copy(job, call, &((fs_workspace *)slot)->neighbours, &gpu->near, sizeof gpu->near);
    state.heap = slot + FS_GPU_SLOT_UNIT, state.stride = stride;
    state.heap_size = 0;
    state.lacks_atomics = state.networked = job->state.networked;
    state.workspace = (fs_workspace *)slot, state.teams = (fs_team *)(slot + teams);
    state.allocation_table = job->settings.check ? (fs_allocation_table *)(slot + allocation_table) : NULL;
    state.status = &gpu->pinned_on_device->status;
    state.off_limits[0] = (fs_range){(uintptr_t)job->state.heap, job->heap->limit};
    state.off_limits[1] = job->globals.data;
    if (state.networked && !fs_network_open_gpu(job, call, &state, own))
        return false;
    if (job->communicator) /* its ranks' exports can lie anywhere in the heap */
        state.heap_size = limit / FS_GPU_PAGE * FS_GPU_PAGE;
    gpu->state = state;
    if (gpu->near.count == state.n_pes)
        return true;
    /* Under GPUDirect the stripes' slots follow the runtime's own memory. */
    const fs_gpu_extent slots = {own,
                                 fs_round_up((size_t)FS_STRIPES * FS_PORT_BYTES, gpu->memory.granularity)};
    const bool has_slots = for_rdma && add_extent(job, call, slots) &&
                           fs_network_add_gpu_slots(job, call, slot + own, slots.bytes);
    fs_stripe_ports_open(job, call, has_slots ? slot + own : NULL);
    return !fs_job_has_failed(job);
}

static void *gather_for_network(const char *call, const void *mine, size_t bytes)
{
    return fs_collective_gather(fs_current_job, call, FS_TEAM_WORLD, mine, bytes);
}

/* Collective. Decides where the heap lies and how each PE reaches it, and starts a proxy if that needs one.
 */
static bool choose_paths(fs_job *job, const char *call, const fs_gpu_info *all)
{
    fs_gpu *gpu = &job->gpu;
    const bool had_proxy = job->state.networked;
    gpu->is_on_host = job->settings.heap_place == FS_HEAP_ON_HOST ||
                      (job->settings.heap_place == FS_HEAP_AUTO && gpu->shares_memory && had_proxy);
    if (!fs_gpu_find_reach(job, call, all))
        return false;
    if (!had_proxy && (gpu->splits_nodes || (gpu->lacks_atomics && !job->communicator)) &&
        !(fs_network_open_within_host(job, call, gather_for_network) && fs_teams_open_exit_team(job, call)))
        return false;
    const bool was_on_host = gpu->is_on_host;
    if (job->state.networked && !fs_network_prepare_gpu(job, call))
        return false;
    if (gpu->is_on_host != was_on_host && !fs_gpu_find_reach(job, call, all))
        return false;
    gpu->shares_memory |= gpu->is_on_host;
    fs_gpu_report_reach(job, call, had_proxy);
    return true;
}

/* Collective. Returns the heap's limit, or 0 if the job has failed. */
static uint64_t compare_gpus(fs_job *job, const char *call)
{
    fs_gpu *gpu = &job->gpu;
    fs_gpu_info mine, *all = fs_gpu_adopt(job, call, &mine)
                                 ? fs_collective_gather(job, call, FS_TEAM_WORLD, &mine, sizeof mine)
                                 : NULL;
    const uint64_t smallest = all ? fs_gpu_compare(job, call, all) : 0;
    const bool is_chosen =
        all && (gpu->stream = fs_gpu_make_stream(job, call)) && choose_paths(job, call, all);
    free(all);
    if (!is_chosen)
        return 0;
    gpu->blocks = (unsigned)fs_collective_least(call, FS_TEAM_WORLD, (int)gpu->blocks);
    gpu->team_blocks = (unsigned)fs_collective_least(call, FS_TEAM_WORLD, (int)gpu->team_blocks);
    return fs_heap_limit(job, gpu->is_on_host ? job->layout.memory_share : smallest);
}

static bool set_up(fs_job *job, const char *call)
{
    fs_gpu *gpu = &job->gpu;
    const uint64_t limit = compare_gpus(job, call);
    if (fs_job_has_failed(job) ||
        !(gpu->pinned = fs_gpu_pin(job, call, PINNED_BYTES, (void **)&gpu->pinned_on_device)))
        return false;
    fs_process.handlers.watch_kernels(job, &gpu->pinned->status);
    if (!fs_kernels_load(job, call) || !map_slots(job, call, limit) ||
        !(gpu->heap = fs_heap_open(job, call, limit, FS_GPU_GRAIN)))
        return false;
    fs_teams_copy_to_gpu(job, call);
    fs_kernels_publish(job, call);
    fs_buffers_pin(job, call);
    fs_log(job, FS_LOG_INFO, call,
           "GPU %d, with %d PEs on it%s. Its heap%s can grow to %" PRIu64
           " MiB. A collective takes at most %u blocks, or %u on a team of the program's.",
           gpu->device, gpu->sharers, gpu->has_mps ? " under MPS" : "",
           gpu->is_on_host ? ", in host memory," : "", limit >> 20, gpu->blocks, gpu->team_blocks);
    fs_network_log_gpu(job, call);
    /* Every PE's slot must be zeroed before any kernel writes to one. */
    return fs_collective_sync(job, call, FS_TEAM_WORLD);
}

/* The GPUs are set up once every PE has chosen one, or any PE needs its own. Both cases begin with the same
 * vote, since one PE may come here from a barrier and another from a launch. */
static void vote_on_set_up(fs_job *job, const char *call, bool needed)
{
    enum { ALL_HAVE_CHOSEN = 1, NONE_NEEDS_IT = 2 };
    fs_gpu *gpu = &job->gpu;
    uint64_t vote = NONE_NEEDS_IT;
    pthread_mutex_lock(&gpu->set_up_lock);
    if (!gpu->ready) {
        vote = (fs_cuda_has_context() ? ALL_HAVE_CHOSEN : 0) | (needed ? 0 : NONE_NEEDS_IT);
        fs_collective_and(call, FS_TEAM_WORLD, &vote, 1);
    }
    if (vote != NONE_NEEDS_IT && !fs_job_has_failed(job) && fs_gpu_choose(job, call)) {
        /* The first call on a stream may come during a graph's capture. */
        const unsigned mode = fs_gpu_relax_capture(job);
        gpu->ready = set_up(job, call);
        fs_gpu_restore_capture(job, mode);
    }
    pthread_mutex_unlock(&gpu->set_up_lock);
}

bool fs_gpu_set_up(fs_job *job, const char *call)
{
    if (!job->gpu.ready)
        vote_on_set_up(job, call, true);
    if (fs_job_has_failed(job))
        return false;
    if (!job->communicator)
        fs_gpu_check_current(job, call);
    fs_modules_retry(job, call);
    return !fs_job_has_failed(job);
}

bool fs_gpu_set_up_to_allocate(fs_job *job, const char *call)
{
    if (fs_gpu_set_up(job, call))
        fs_gpu_make_memory_calls_synchronous(job, call);
    return !fs_job_has_failed(job);
}

void fs_gpu_set_up_if_chosen(fs_job *job, const char *call)
{
    if (job->gpu.ready)
        fs_modules_retry(job, call);
    else if (job->gpu.expected && fs_kernels_exist())
        vote_on_set_up(job, call, false);
}

void fs_gpu_before_barrier(fs_job *job, const char *call)
{
    fs_gpu_set_up_if_chosen(job, call);
    if (job->gpu.state.heap_size > 0)
        fs_gpu_await_memory_calls(job, call);
}

bool fs_gpu_grow(fs_job *job, const char *call, uint64_t size)
{
    fs_gpu *gpu = &job->gpu;
    const size_t grain = gpu->memory.granularity, mapped = gpu->state.heap_size;
    const size_t guard = guard_bytes(gpu), needed = fs_round_up(size + guard, grain) - mapped;
    /* Each extent must be mapped by every PE, so grow by more than a small allocation needs. */
    const size_t preferred = fs_min(fs_round_up(fs_min(mapped / 4, 16 << 20), grain),
                                    fs_round_up(gpu->heap->limit, grain) - mapped);
    fs_gpu_extent extent = {FS_GPU_SLOT_UNIT + mapped, preferred};
    void *previous = fs_gpu_enter(job, call);
    bool grown = preferred > needed && add_extent(job, call, extent);
    if (!grown) {
        extent.bytes = needed;
        grown = add_extent(job, call, extent);
    }
    if (grown && guard)
        fs_heap_check_outcome(
            job, call, fs_allocator_take_at(&gpu->heap->allocator, mapped + extent.bytes - guard, guard));
    if (grown)
        fs_gpu_extend(job, call, extent.bytes, true);
    else
        fs_log(job, FS_LOG_INFO, call, "A GPU has no room for %zu MiB more.", needed >> 20);
    fs_gpu_leave(job, previous);
    return grown;
}

void fs_gpu_extend(fs_job *job, const char *call, size_t bytes, bool for_rdma)
{
    fs_gpu *gpu = &job->gpu;
    if (job->state.networked)
        fs_network_grow_gpu(job, call, gpu->state.heap + gpu->state.heap_size, bytes, for_rdma);
    gpu->state.heap_size += bytes;
    /* For fs_locate in running kernels. */
    fs_store_release(&gpu->pinned->status.heap_size, gpu->state.heap_size, 8);
    fs_kernels_publish(job, call);
    fs_log(job, FS_LOG_INFO, call, "The GPU heap has grown to %" PRIu64 " MiB.", gpu->state.heap_size >> 20);
}

/* Also cleans up after a set-up that failed part way. */
void fs_gpu_close(fs_job *job, const char *call)
{
    fs_gpu *gpu = &job->gpu;
    fs_host_buffers_clear(call);
    if (fs_gpu_is_alive(job)) {
        gpu->state = (fs_device_state){0};
        fs_kernels_publish(job, call);
        void *previous = fs_gpu_enter(job, call);
        fs_cuda_stream_destroy(gpu->cuda, gpu->stream);
        if (gpu->side_stream)
            fs_cuda_stream_destroy(gpu->cuda, gpu->side_stream);
        fs_gpu_leave(job, previous);
    }
    fs_kernels_unload(job);
    if (job == &fs_default_job)
        fs_modules_forget();
    fs_registrations_close(job);
    if (!job->keeps_heaps)
        fs_p2p_gpu_close(&gpu->memory);
    fs_gpu_close_reach(job);
    fs_heap_close(gpu->heap);
    fs_gpu_unpin(job, gpu->pinned, PINNED_BYTES);
    fs_stripe_ports_free(job);
    fs_gpu_unpin(job, gpu->fifo, sizeof(fs_fifo));
}
