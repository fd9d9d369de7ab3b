/* A communicator allocates nothing from its GPU heap. So each rank places its own buffers there, at offsets
 * that the others need not know: a collective's handshake and a receiver's grant carry them.
 *
 *   export:    choose an offset;  post it and the descriptor to every near rank, this one included
 *   withdraw:  post the offset alone
 *
 * Each rank's import thread (imports.c) handles the posts in order, and counts them in the poster's control
 * block. A buffer is used once all have caught up, and is staged until then. */
#include "host/memory/exports.h"
#include "host/core/failure.h"
#include "host/core/log.h"
#include "host/gpu/driver.h"
#include "host/gpu/pointers.h"
#include "host/memory/heap.h"
#include "host/memory/imports.h"
#include "util/clock.h"

#include <search.h>
#include <stdlib.h>

/* The wait has a limit, since another rank's driver may be waiting for this rank's next kernel. */
enum { WAIT_MS = 500, POLL_US = 50 };
enum { MOVE_MS = 10 }; /* for writes that have begun: 200 MB over PCIe, or 3 GB over NVLink */

/* One mapping in one job. */
typedef struct exported {
    LIST_ENTRY(exported) of_mapping, of_job;
    struct mapping *mapping;
    fs_job *job;
    bool has_offset, is_mapped; /* the second: by all near ranks */
    uint64_t offset;
    LIST_HEAD(, fs_window) windows;
} exported;

/* Only in the program's own mappings, whose other bytes must not come to depend on it. */
struct fs_window {
    LIST_ENTRY(fs_window) link;
    fs_range range;
    exported *in; /* NULL once that is gone */
};

typedef struct mapping {
    fs_range range;
    bool is_allocation; /* or it is the program's own, and is known only while it has windows */
    LIST_HEAD(, exported) exports;
} mapping;

typedef struct fs_exports {
    LIST_HEAD(, exported) posted, settled; /* whether each is mapped is known only of the second */
    _Atomic uint32_t posts[FS_MESH_PES];   /* to each near rank */
    _Atomic unsigned waiters;              /* threads in await_ranks, which may be working for no job */
    fs_imports *imports;
} fs_exports;

/* Guards everything here. No import thread takes it, and no thread holds it while it waits for one. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *mappings;               /* a search tree */
static _Atomic size_t mapping_count; /* which is read without the lock */

/* Ranges that overlap are equal. */
static int compare_ranges(const void *left, const void *right)
{
    const fs_range *a = left, *b = right;
    return a->base + a->size <= b->base ? -1 : b->base + b->size <= a->base;
}

static mapping *find_mapping(fs_range range)
{
    mapping *const *node = tfind(&range, &mappings, compare_ranges);
    return node ? *node : NULL;
}

static mapping *find_holder(const void *address, size_t bytes)
{
    mapping *m = find_mapping((fs_range){(uintptr_t)address, 1});
    return m && fs_range_holds(m->range, address, bytes) ? m : NULL;
}

static exported *find_export(const mapping *m, const fs_job *job)
{
    exported *e = m ? LIST_FIRST(&m->exports) : NULL;
    while (e && e->job != job)
        e = LIST_NEXT(e, of_mapping);
    return e;
}

/* A rank that has left needs no buffer, and will not answer. */
static bool all_have_caught_up(fs_job *job)
{
    for (int rank = 0; rank < job->gpu.near.count; rank++)
        if (job->control_block->handled_posts[rank] != job->gpu.exports->posts[rank] &&
            !fs_gpu_control_block_of(job, rank)->has_exited)
            return false;
    return true;
}

/* `fd` is -1 for a withdrawal. Returns the job for await_ranks, or NULL if a rank was behind already. */
static fs_job *post_to_all(fs_job *job, int fd, fs_gpu_extent extent)
{
    const uint64_t deadline = fs_clock_after_ms(WAIT_MS);
    const bool waits = all_have_caught_up(job);
    for (int rank = 0; rank < job->gpu.near.count; rank++)
        if (fs_descriptors_post(&job->gpu.peers, rank, fd, extent, deadline))
            job->gpu.exports->posts[rank]++;
        else if (!fs_gpu_control_block_of(job, rank)->has_exited)
            job->control_block->has_lost_post = true;
    return waits ? job : NULL;
}

/* Gives up the lock meanwhile, so any mapping may be gone afterwards. */
static void await_ranks(fs_job *job_or_null)
{
    fs_job *job = job_or_null;
    if (!job)
        return;
    const uint64_t deadline = fs_clock_after_ms(WAIT_MS);
    job->gpu.exports->waiters++;
    pthread_mutex_unlock(&lock);
    while (!all_have_caught_up(job) && !fs_job_has_failed(job) && fs_clock_ns() < deadline)
        usleep(POLL_US);
    job->gpu.exports->waiters--;
    pthread_mutex_lock(&lock);
}

static void report_staged(fs_job *job, const char *call, uintptr_t buffer, const char *why)
{
    fs_log(job, FS_LOG_INFO, call, "The buffer %p is used without zero copy. %s", (void *)buffer, why);
}

/* A rank does not say which post it has lost, so all since the last settling stay staged. */
static void settle(fs_job *job, const char *call)
{
    fs_exports *exports = job->gpu.exports;
    if (LIST_EMPTY(&exports->posted) || !all_have_caught_up(job))
        return;
    const bool is_lost = atomic_exchange(&job->control_block->has_lost_post, false);
    for (exported *e; (e = LIST_FIRST(&exports->posted));) {
        LIST_REMOVE(e, of_job);
        LIST_INSERT_HEAD(&exports->settled, e, of_job);
        e->is_mapped = !is_lost;
        if (is_lost)
            report_staged(job, call, e->mapping->range.base, "A rank could not map it.");
    }
}

static int open_descriptor(fs_job *job, const char *call, fs_range range, int *fd, fs_error *error)
{
    void *previous = fs_gpu_enter(job, call);
    const unsigned mode = fs_gpu_relax_capture(job);
    const int result = fs_p2p_gpu_export(&job->gpu.memory, (void *)range.base, range.size, fd, error);
    fs_gpu_restore_capture(job, mode);
    fs_gpu_leave(job, previous);
    return result;
}

/* One that stays staged is kept too, so that it is tried and reported once. Returns as post_to_all does. */
static fs_job *add_export(fs_job *job, const char *call, mapping *m)
{
    fs_gpu *gpu = &job->gpu;
    fs_error why = {"FARSIDE_MAX_HEAP_SIZE leaves no room for it."};
    fs_job *awaited = NULL;
    int fd;
    exported *e = fs_allocate(job, call, 1, sizeof *e);
    if (!e)
        return NULL;
    settle(job, call);
    if (open_descriptor(job, call, m->range, &fd, &why) == 0) {
        e->has_offset = fs_allocator_take(&gpu->heap->allocator, m->range.size, gpu->memory.granularity,
                                          &e->offset) == FS_ALLOCATED;
        if (e->has_offset)
            awaited = post_to_all(job, fd, (fs_gpu_extent){FS_GPU_SLOT_UNIT + e->offset, m->range.size});
        close(fd);
    }
    if (!e->has_offset)
        report_staged(job, call, m->range.base, why.text);
    e->mapping = m, e->job = job;
    LIST_INSERT_HEAD(&m->exports, e, of_mapping);
    LIST_INSERT_HEAD(e->has_offset ? &gpu->exports->posted : &gpu->exports->settled, e, of_job);
    return awaited;
}

static void remove_if_unused(mapping *m)
{
    if (m->is_allocation || !LIST_EMPTY(&m->exports))
        return;
    tdelete(m, &mappings, compare_ranges);
    mapping_count--;
    free(m);
}

static void forget_export(exported *e)
{
    for (fs_window *window = LIST_FIRST(&e->windows); window; window = LIST_NEXT(window, link))
        window->in = NULL;
    LIST_REMOVE(e, of_mapping);
    LIST_REMOVE(e, of_job);
    remove_if_unused(e->mapping);
    free(e);
}

/* Returns as post_to_all does. In a job that has failed, the other ranks' kernels may still be using the
 * buffer, so they unmap it only as they close. */
static fs_job *withdraw(exported *e)
{
    fs_job *awaited = NULL;
    if (e->has_offset && !fs_job_has_failed(e->job)) {
        awaited = post_to_all(e->job, -1, (fs_gpu_extent){FS_GPU_SLOT_UNIT + e->offset, 0});
        fs_allocator_give(&e->job->gpu.heap->allocator, e->offset);
    }
    forget_export(e);
    return awaited;
}

static void remove_mappings(fs_range range)
{
    for (mapping *m; (m = find_mapping(range));) {
        m->is_allocation = false;
        if (LIST_EMPTY(&m->exports))
            remove_if_unused(m);
        else
            await_ranks(withdraw(LIST_FIRST(&m->exports)));
    }
}

/* Any mapping in its place has been freed while it still had a window. */
static mapping *add_mapping(fs_range range, bool is_allocation)
{
    remove_mappings(range);
    mapping *m = malloc(sizeof *m);
    if (m)
        *m = (mapping){range, is_allocation, {NULL}};
    if (m && tsearch(m, &mappings, compare_ranges)) {
        mapping_count++;
        return m;
    }
    free(m);
    return NULL;
}

static bool covers(const exported *e, const void *address, size_t bytes)
{
    const fs_window *window = LIST_FIRST(&e->windows);
    while (window && !fs_range_holds(window->range, address, bytes))
        window = LIST_NEXT(window, link);
    return window || e->mapping->is_allocation;
}

bool fs_exports_may_translate(const fs_job *job)
{
    return job->gpu.exports && mapping_count > 0;
}

void *fs_exports_translate(fs_job *job, const char *call, const void *address, size_t bytes, bool may_export)
{
    pthread_mutex_lock(&lock);
    mapping *m = find_holder(address, bytes);
    if (may_export && m && m->is_allocation && !find_export(m, job))
        await_ranks(add_export(job, call, m)), m = find_holder(address, bytes);
    settle(job, call);
    const exported *e = find_export(m, job);
    if (e && e->is_mapped && covers(e, address, bytes))
        address = job->gpu.state.heap + e->offset + ((uintptr_t)address - e->mapping->range.base);
    pthread_mutex_unlock(&lock);
    return (void *)address;
}

fs_window *fs_exports_add_window(fs_job *job, const char *call, const void *buffer, size_t bytes)
{
    void *previous = fs_gpu_enter(job, call);
    const fs_range range = fs_gpu_find_mapping(job, buffer);
    fs_gpu_leave(job, previous);
    if (range.size == 0 || !fs_range_holds(range, buffer, bytes)) {
        report_staged(job, call, (uintptr_t)buffer, "It is not within one mapping.");
        return NULL;
    }
    fs_window *window = fs_allocate(job, call, 1, sizeof *window);
    if (!window)
        return NULL;
    pthread_mutex_lock(&lock);
    mapping *m = find_mapping(range);
    if (!m || m->range.base != range.base || m->range.size != range.size)
        m = add_mapping(range, false);
    fs_job *awaited = m && !find_export(m, job) ? add_export(job, call, m) : NULL;
    window->range = (fs_range){(uintptr_t)buffer, bytes};
    if (m && !m->is_allocation && (window->in = find_export(m, job)))
        LIST_INSERT_HEAD(&window->in->windows, window, link);
    if (m)
        remove_if_unused(m);
    await_ranks(awaited);
    pthread_mutex_unlock(&lock);
    return window;
}

void fs_exports_remove_window(fs_window *window)
{
    pthread_mutex_lock(&lock);
    if (window->in) {
        LIST_REMOVE(window, link);
        if (LIST_EMPTY(&window->in->windows))
            await_ranks(withdraw(window->in));
    }
    pthread_mutex_unlock(&lock);
    free(window);
}

bool fs_exports_add_allocation(fs_range range)
{
    pthread_mutex_lock(&lock);
    const bool is_added = add_mapping(range, true);
    pthread_mutex_unlock(&lock);
    return is_added;
}

void fs_exports_remove_allocation(const void *start)
{
    pthread_mutex_lock(&lock);
    remove_mappings((fs_range){(uintptr_t)start, 1});
    pthread_mutex_unlock(&lock);
}

void fs_exports_open(fs_job *job, const char *call)
{
    fs_gpu *gpu = &job->gpu;
    if (!gpu->is_on_host && gpu->near.count > 1 && gpu->near.count <= FS_MESH_PES &&
        (gpu->exports = fs_allocate(job, call, 1, sizeof *gpu->exports)))
        gpu->exports->imports = fs_imports_start(job, call);
}

/* It writes the peers' words itself, since their processes may be stopped. The wait has a limit, since the
 * stream may share a hardware queue with a kernel that waits. */
void fs_exports_revoke(fs_job *job, const char *call)
{
    static const uint32_t lost = 1;
    const fs_gpu *gpu = &job->gpu;
    if (!gpu->exports || gpu->exports->posts[gpu->near.local_rank] == 0 || !fs_gpu_is_alive(job))
        return;
    for (int rank = 0; rank < gpu->near.count; rank++)
        fs_gpu_copy_async(job, call,
                          fs_state_on_pe(&gpu->state, &gpu->state.workspace->buffers_revoked,
                                         fs_gpu_local_index(job, gpu->near.pes[rank])),
                          &lost, sizeof lost, gpu->stream);
    for (const uint64_t deadline = fs_clock_after_ms(WAIT_MS);
         !fs_gpu_is_idle(job, call, gpu->stream) && fs_clock_ns() < deadline;)
        usleep(POLL_US);
    usleep(MOVE_MS * 1000);
}

static void forget_all(exported *first)
{
    for (exported *next, *e = first; e; e = next)
        next = LIST_NEXT(e, of_job), forget_export(e);
}

/* It withdraws nothing: after an abort, the other ranks' kernels may still be using the buffers. */
void fs_exports_close(fs_job *job)
{
    fs_exports *exports = job->gpu.exports;
    if (!exports)
        return;
    pthread_mutex_lock(&lock);
    forget_all(LIST_FIRST(&exports->posted)), forget_all(LIST_FIRST(&exports->settled));
    pthread_mutex_unlock(&lock);
    while (exports->waiters > 0)
        usleep(POLL_US);
    fs_imports_stop(exports->imports);
    free(exports);
    job->gpu.exports = NULL;
}
