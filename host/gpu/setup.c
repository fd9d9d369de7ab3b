/* Sets up the PE's GPU, grows its heap, and tears it down. A PE uses the GPU whose context is current when it
 * first needs one, so init can come before cudaSetDevice. */
#include "host/gpu/setup.h"
#include "host/coll/collectives.h"
#include "host/core/log.h"
#include "host/core/platform.h"
#include "host/gpu/buffers.h"
#include "host/gpu/device_query.h"
#include "host/gpu/driver.h"
#include "host/gpu/modules.h"
#include "host/memory/heap.h"
#include "host/memory/registrations.h"
#include "host/remote/connect_gpu.h"
#include "host/remote/proxy.h"
#include "host/team/teams.h"
#include "host/watchdog/failure.h"
#include "host/watchdog/watchdog.h"

#include <inttypes.h>
#include <sys/mman.h>

/* The fat binary of device/kernels.cu, or nothing in a build without CUDA. */
#ifdef FS_KERNEL_IMAGE
__asm__(".section .rodata\n.balign 64\nfs_kernel_image:\n.incbin \"" FS_KERNEL_IMAGE "\"\n.previous");
extern __attribute__((visibility("hidden"))) const char fs_kernel_image[];
static const char *const kernel_image = fs_kernel_image;
#else
static const char *const kernel_image = NULL;
#endif

enum { PINNED_BYTES = 1 << 16 };

void fs_gpu_release(void *memory)
{
    fs_p2p_gpu_release(&fs_rt.gpu.memory, *(fs_gpu_memory *)memory);
}

/* Collective. Maps a piece of GPU memory on every PE, or on none if any PE has no room. */
static bool add_piece(const char *call, fs_gpu_extent piece)
{
    fs_p2p_gpu *memory = &fs_rt.gpu.memory;
    fs_gpu_memory mine = 0;
    fs_error error;
    const int outcome = fs_p2p_gpu_create(memory, piece.bytes, &mine, &error);
    if (outcome < 0)
        fs_fatal(call, "%s", error.text);
    if (outcome == 0)
        fs_undo_push(fs_gpu_release, &mine);
    const bool all_have_room = fs_collective_agree(call, FS_TEAM_WORLD, outcome == 0);
    fs_undo_drop(&mine);
    if (!all_have_room) {
        if (outcome == 0)
            fs_p2p_gpu_release(memory, mine);
        /* PEs that share a GPU need that memory back before they try for less. */
        fs_collective_sync(call, FS_TEAM_WORLD);
        return false;
    }
    if (fs_p2p_gpu_map(memory, mine, piece, &error))
        fs_fatal(call, "%s", error.text);
    return true;
}

int fs_gpu_register(const char *call, void *memory, size_t bytes)
{
    const fs_cuda *cuda = &fs_rt.gpu.cuda;
    int mode = FS_CU_CAPTURE_RELAXED;
    void *previous = fs_gpu_enter(call);
    cuda->ThreadExchangeStreamCaptureMode(&mode);
    const int result = cuda->MemHostRegister(memory, bytes, FS_CU_HOST_PORTABLE_AND_MAPPED);
    cuda->ThreadExchangeStreamCaptureMode(&mode);
    fs_gpu_leave(previous);
    return result;
}

void fs_gpu_unregister(const char *call, void *memory)
{
    if (fs_gpu_is_alive()) {
        void *previous = fs_gpu_enter(call);
        fs_rt.gpu.cuda.MemHostUnregister(memory);
        fs_gpu_leave(previous);
    }
}

/* Uses mmap, not the driver's allocator, so that the host can still read the pages while the process
 * exits. */
void *fs_gpu_pin(const char *call, size_t bytes, void **on_device)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        fs_fatal(call, "Out of host memory.");
    void *previous = fs_gpu_enter(call);
    fs_gpu_check(call, fs_gpu_register(call, memory, bytes), "pin host memory");
    fs_gpu_check(call, fs_rt.gpu.cuda.MemHostGetDevicePointer(on_device, memory, 0), "pin host memory");
    fs_gpu_leave(previous);
    return memory;
}

void fs_gpu_unpin(void *memory, size_t bytes)
{
    fs_gpu_unregister("finalize", memory);
    munmap(memory, bytes);
}

/* The module stays loaded after finalize, because each unload leaks some 350 KiB of GPU memory in the
 * driver. */
static void *load_module(const char *call)
{
    static void *module;
    static unsigned long long context_id;
    const fs_gpu *gpu = &fs_rt.gpu;
    if (!module || context_id != gpu->context_id)
        fs_gpu_check(call, gpu->cuda.ModuleLoadData(&module, kernel_image),
                     "load Farside's kernels (build it with this GPU in CMAKE_CUDA_ARCHITECTURES)");
    context_id = gpu->context_id;
    return module;
}

/* Loads all kernels now. A lazy load would wait for any running kernel, which may itself be waiting for the
 * one being loaded. */
static void load_kernels(const char *call)
{
#define PLAIN_NAME(name) "fs_kernel_" #name,
#define VARIANT_NAMES(name, type) \
    "fs_kernel_whole_" #name, "fs_kernel_work_" #name, "fs_kernel_buffered_" #name,
    static const char *const names[FS_KERNELS] = {FS_PLAIN_KERNELS(PLAIN_NAME)
                                                      FS_KERNEL_VARIANTS(VARIANT_NAMES)};
    fs_gpu *gpu = &fs_rt.gpu;
    void *module = load_module(call);
    if (fs_modules_add(call, module, false))
        fs_fatal(call, "Cannot load Farside's kernels.");
    for (size_t i = 0; i < FS_KERNELS; i++)
        fs_gpu_check(call, gpu->cuda.ModuleGetFunction(&gpu->kernels[i], module, names[i]),
                     "load Farside's kernels");
    /* An early start is safe only if the kernel waits for the one before it. PTX for an older GPU runs on
     * newer ones, but lacks that wait. Graphs need CUDA 12.3 for early starts. */
    int compiled_for = 0, driver = 0;
    gpu->cuda.FuncGetAttribute(&compiled_for, FS_CU_FUNCTION_PTX_VERSION, gpu->kernels[0]);
    gpu->cuda.DriverGetVersion(&driver);
    gpu->starts_early = compiled_for >= 90 && driver >= 12030;
}

static void map_slots(const char *call, int device, uint64_t limit)
{
    fs_gpu *gpu = &fs_rt.gpu;
    fs_error error;
    const size_t stride = FS_GPU_SLOT_UNIT + fs_round_up(limit, FS_GPU_SLOT_UNIT);
    const bool for_rdma = fs_host_view.networked && fs_network_query_gpu(call);
    if (fs_p2p_gpu_open(&gpu->memory, &gpu->cuda, &fs_rt.peers, device, for_rdma, stride, FS_GPU_SLOT_UNIT,
                        &error))
        fs_fatal(call, "%s", error.text);
    const size_t allocation_table = sizeof(fs_workspace) + fs_rt.settings.max_teams * sizeof(fs_team);
    const size_t own = fs_round_up(
        allocation_table + (fs_rt.settings.check ? sizeof(fs_allocation_table) : 0), gpu->memory.granularity);
    if (!add_piece(call, (fs_gpu_extent){0, own}))
        fs_fatal(call, "A GPU has no room for Farside's own %zu MiB. Free some of its memory.", own >> 20);
    char *slot = fs_slot(&gpu->memory.slots, fs_rt.layout.near.place);
    fs_gpu_clear(call, slot, own);
    if (fs_host_view.scattered)
        fs_gpu_copy(call, &((fs_workspace *)slot)->neighbours, &fs_rt.layout.near, sizeof(fs_neighbours));

    fs_view view = fs_host_view;
    view.heap = slot + FS_GPU_SLOT_UNIT, view.stride = stride;
    view.heap_size = 0;
    view.lacks_atomics = gpu->lacks_atomics || view.networked;
    view.workspace = (fs_workspace *)slot, view.teams = (fs_team *)(slot + sizeof(fs_workspace));
    view.allocation_table = fs_rt.settings.check ? (fs_allocation_table *)(slot + allocation_table) : NULL;
    view.status = &gpu->pinned_on_device->status;
    view.off_limits[0] = (fs_range){(uintptr_t)fs_host_view.heap, fs_rt.heap.limit};
    view.off_limits[1] = fs_rt.globals.data;
    if (view.networked)
        fs_network_open_gpu(call, &view);
    gpu->view = view;
}

static void swap_capture_mode(void *mode)
{
    fs_rt.gpu.cuda.ThreadExchangeStreamCaptureMode(mode);
}

/* cudaMemset and cudaMemcpy may return before they have run, and would then erase what a peer writes after
 * the next barrier. The driver has no such flag for one range of virtual memory, only for the whole context.
 * Setting it waits for the kernels that run, so that is done only where it is missing. cudaSetDeviceFlags
 * clears it. */
static void make_memory_calls_synchronous(const char *call)
{
    const fs_gpu *gpu = &fs_rt.gpu;
    void *current = NULL;
    unsigned flags = 0;
    gpu->cuda.CtxGetCurrent(&current);
    if (current != gpu->context || gpu->cuda.CtxGetFlags(&flags) || flags & FS_CU_CONTEXT_SYNC_MEMOPS)
        return;
    fs_gpu_check(call, gpu->cuda.CtxSetFlags(flags | FS_CU_CONTEXT_SYNC_MEMOPS),
                 "make cudaMemset and cudaMemcpy synchronous");
}

static bool is_captured(void *stream)
{
    int status = 0;
    return stream != FS_NO_STREAM &&
           (fs_rt.gpu.cuda.StreamGetCaptureInfo(stream, &status, NULL, NULL, NULL, NULL) || status != 0);
}

static void set_up(const char *call, void *stream)
{
    fs_gpu *gpu = &fs_rt.gpu;
    int mode = FS_CU_CAPTURE_RELAXED; /* the first call on a stream may come during a graph's capture */
    fs_gpu_choose(call);
    swap_capture_mode(&mode);
    fs_undo_push(swap_capture_mode, &mode);
    gpu->cuda.CtxGetCurrent(&gpu->context);
    fs_gpu_check(call, gpu->cuda.CtxGetDevice(&gpu->device), "use the current GPU");
    fs_gpu_check(call, gpu->cuda.CtxGetId(gpu->context, &gpu->context_id), "use the current GPU");
    const uint64_t limit = fs_heap_limit(fs_gpu_query(call));
    gpu->stream = fs_gpu_make_stream(call);
    if (!is_captured(stream)) /* this would break a capture; it is then done once there is a heap */
        make_memory_calls_synchronous(call);
    gpu->pinned = fs_gpu_pin(call, PINNED_BYTES, (void **)&gpu->pinned_on_device);
    fs_watchdog_watch_kernels(&gpu->pinned->status);
    load_kernels(call);
    map_slots(call, gpu->device, limit);
    fs_heap_open(call, &gpu->heap, limit, FS_GPU_GRAIN);
    fs_teams_copy_to_gpu(call);
    fs_modules_publish(call);
    fs_buffers_pin(call);
    fs_undo_drop(&mode);
    swap_capture_mode(&mode);
    fs_log(FS_LOG_INFO, call, "GPU %d, with %d PEs on it%s. Its heap can grow to %" PRIu64 " MiB.",
           gpu->device, gpu->sharers, gpu->has_mps ? " under MPS" : "", limit >> 20);
    if (fs_host_view.networked)
        fs_network_log_gpu(call);
    /* Every PE's slot must be zeroed before any kernel writes to one. */
    fs_collective_sync(call, FS_TEAM_WORLD);
    gpu->ready = true;
}

/* The GPUs are set up once every PE has chosen one, or any PE needs its own. Both cases begin with the same
 * vote, since one PE may come here from a barrier and another from a launch. */
static void vote_on_set_up(const char *call, void *stream, bool needed)
{
    enum { ALL_HAVE_CHOSEN = 1, NONE_NEEDS_IT = 2 };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    fs_lock(&lock);
    if (!fs_rt.gpu.ready) {
        uint64_t vote = (fs_cuda_has_context() ? ALL_HAVE_CHOSEN : 0) | (needed ? 0 : NONE_NEEDS_IT);
        fs_collective_and(call, FS_TEAM_WORLD, &vote, 1);
        if (vote != NONE_NEEDS_IT)
            set_up(call, stream);
    }
    fs_unlock(&lock);
}

void fs_gpu_set_up(const char *call, void *stream)
{
    if (!fs_rt.gpu.ready)
        vote_on_set_up(call, stream, true);
    fs_gpu_check_current(call);
    fs_modules_retry(call);
}

void fs_gpu_set_up_if_chosen(const char *call)
{
    if (fs_rt.gpu.ready) {
        if (fs_rt.gpu.view.heap_size > 0)
            make_memory_calls_synchronous(call);
        fs_modules_retry(call);
    } else if (kernel_image && fs_rt.gpu.expected) {
        vote_on_set_up(call, FS_NO_STREAM, false);
    }
}

bool fs_gpu_grow(const char *call, uint64_t size)
{
    fs_gpu *gpu = &fs_rt.gpu;
    const size_t grain = gpu->memory.granularity, mapped = gpu->view.heap_size;
    const size_t needed = fs_round_up(size, grain) - mapped;
    /* Each piece must be mapped by every PE, so grow by more than a small allocation needs. */
    const size_t preferred = fs_min(fs_round_up(fs_min(mapped / 4, 16 << 20), grain),
                                    fs_round_up(gpu->heap.limit, grain) - mapped);
    fs_gpu_extent piece = {FS_GPU_SLOT_UNIT + mapped, preferred};
    void *previous = fs_gpu_enter(call);
    bool grown = preferred > needed && add_piece(call, piece);
    if (!grown) {
        piece.bytes = needed;
        grown = add_piece(call, piece);
    }
    if (grown)
        fs_gpu_extend(call, piece.bytes, true);
    else
        fs_log(FS_LOG_INFO, call, "A GPU has no room for %zu MiB more.", needed >> 20);
    fs_gpu_leave(previous);
    return grown;
}

void fs_gpu_extend(const char *call, size_t bytes, bool for_rdma)
{
    fs_gpu *gpu = &fs_rt.gpu;
    make_memory_calls_synchronous(call);
    if (fs_host_view.networked)
        fs_network_grow_gpu(call, gpu->view.heap + gpu->view.heap_size, bytes, for_rdma);
    gpu->view.heap_size += bytes;
    /* For fs_locate in running kernels. */
    fs_store_release(&gpu->pinned->status.heap_size, gpu->view.heap_size, 8);
    fs_modules_publish(call);
    fs_log(FS_LOG_INFO, call, "The GPU heap has grown to %" PRIu64 " MiB.", gpu->view.heap_size >> 20);
}

/* False after cudaDeviceReset, and when finalize runs in an exit handler after CUDA's own. The stream shows
 * that set-up has begun, since it is the first thing that set-up creates. */
bool fs_gpu_is_alive(void)
{
    unsigned long long id = 0;
    const fs_gpu *gpu = &fs_rt.gpu;
    return gpu->stream && gpu->cuda.CtxGetId(gpu->context, &id) == FS_CU_SUCCESS && id == gpu->context_id;
}

void fs_gpu_drain(const char *call)
{
    if (!fs_gpu_is_alive()) {
        fs_proxy_ignore_gpu_errors();
        return;
    }
    void *previous = fs_gpu_enter(call);
    fs_gpu_check(call, fs_rt.gpu.cuda.CtxSynchronize(), "finish the GPU's work, since a kernel has failed");
    fs_gpu_leave(previous);
    fs_end_if_over();
}

static void withdraw_view(void *call)
{
    fs_rt.gpu.view = (fs_view){0};
    fs_modules_publish(call);
    void *previous = fs_gpu_enter(call);
    fs_rt.gpu.cuda.StreamDestroy(fs_rt.gpu.stream);
    fs_gpu_leave(previous);
}

/* Also cleans up after a set-up that failed part way. */
void fs_gpu_close(const char *call)
{
    fs_gpu *gpu = &fs_rt.gpu;
    fs_buffers_clear(call);
    if (fs_gpu_is_alive())
        fs_recovery_try(withdraw_view, (void *)call);
    fs_modules_forget();
    if (!gpu->stream)
        return;
    fs_registrations_close();
    fs_p2p_gpu_close(&gpu->memory);
    fs_allocator_close(&gpu->heap.allocator);
    if (gpu->pinned)
        fs_gpu_unpin(gpu->pinned, PINNED_BYTES);
    if (gpu->fifo)
        fs_gpu_unpin(gpu->fifo, sizeof(fs_fifo));
}
