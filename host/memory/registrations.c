/* Makes a program's own GPU memory symmetric, by mapping it a second time at the heap's end. Once it is gone
 * the range stays empty for the next graft: to fill it would take memory that nobody has asked for. A graft
 * is never registered with a NIC, whose keys peers would have to forget, so far PEs reach it by staging. */
#include "host/check/bounds.h"

#include <inttypes.h>
#include <stdlib.h>

/* In the order of their offsets. */
typedef struct fs_graft {
    uint64_t offset, bytes;
    bool is_vacant;
    struct fs_graft *next;
} fs_graft;

static fs_graft *insert(const char *call, fs_graft **link, uint64_t offset, uint64_t bytes)
{
    fs_graft *graft = fs_allocate(call, 1, sizeof *graft);
    *graft = (fs_graft){offset, bytes, true, *link};
    return *link = graft;
}

static void join_vacancies(void)
{
    for (fs_graft *graft = fs_rt.gpu.grafts, *next; graft && (next = graft->next);) {
        if (graft->is_vacant && next->is_vacant && graft->offset + graft->bytes == next->offset) {
            graft->bytes += next->bytes, graft->next = next->next;
            free(next);
        } else {
            graft = next;
        }
    }
}

/* A vacancy of exactly this size, or NULL if the heap is at its limit. Every PE comes to the same result. */
static fs_graft *make_room(const char *call, uint64_t bytes)
{
    const uint64_t end = fs_rt.gpu.view.heap_size;
    fs_graft **link = &fs_rt.gpu.grafts;
    for (; *link; link = &(*link)->next)
        if ((*link)->is_vacant && ((*link)->bytes >= bytes || (*link)->offset + (*link)->bytes == end))
            break;
    fs_graft *graft = *link;
    const uint64_t lacking = bytes - fs_min(graft ? graft->bytes : 0, bytes);
    if (lacking) {
        const fs_allocation outcome = fs_allocator_take_at(&fs_rt.gpu.heap.allocator, end, lacking);
        if (outcome == FS_NO_METADATA)
            fs_fatal(call, "Out of host memory.");
        if (outcome == FS_HEAP_FULL)
            return NULL;
        fs_gpu_extend(call, lacking, false);
        graft = graft ? graft : insert(call, link, end, 0);
    } else if (graft->bytes > bytes) {
        insert(call, &graft->next, graft->offset + bytes, graft->bytes - bytes);
    }
    graft->bytes = bytes;
    return graft;
}

/* Collective. Returns whether all PEs have succeeded. Those that have not say why. */
static bool all_succeed(const char *call, int result, const fs_error *error)
{
    if (result)
        fs_log(FS_LOG_WARN, call, "%s", error->text);
    return fs_collective_agree(call, FS_TEAM_WORLD, result == 0);
}

static char *graft_on(const char *call, void *buffer, size_t bytes)
{
    fs_gpu *gpu = &fs_rt.gpu;
    fs_gpu_memory memory = 0;
    fs_error error;
    fs_graft *graft = NULL;
    const int result = fs_p2p_gpu_borrow(&gpu->memory, buffer, bytes, &memory, &error);
    if (result == 0)
        fs_undo_push(fs_gpu_release, &memory);
    if (all_succeed(call, result, &error) && !(graft = make_room(call, bytes)) && fs_host_view.pe == 0)
        fs_log(FS_LOG_WARN, call,
               "No room for %zu bytes within the heap's limit of %" PRIu64 ". Raise FARSIDE_MAX_HEAP_SIZE.",
               bytes, gpu->heap.limit);
    fs_undo_drop(&memory);
    if (!graft) {
        if (result == 0)
            fs_p2p_gpu_release(&gpu->memory, memory);
        return NULL;
    }
    graft->is_vacant = false;
    if (fs_p2p_gpu_map(&gpu->memory, memory, (fs_gpu_piece){FS_GPU_SLOT_UNIT + graft->offset, bytes}, &error))
        fs_fatal(call, "%s", error.text);
    return gpu->view.heap + graft->offset;
}

void *fs_graft_add(const char *call, void *buffer, size_t bytes)
{
    fs_host_n_pes(fs_now(call));
    if (bytes == 0)
        return NULL;
    fs_heap_check_agreement(call, (fs_heap_claim){FS_GRAFT, bytes, 0, 0});
    fs_gpu_set_up(call, FS_NO_STREAM);
    void *previous = fs_gpu_enter(call);
    char *address = graft_on(call, buffer, bytes);
    fs_gpu_leave(previous);
    if (address)
        fs_audit_record(call, address, bytes);
    fs_host_barrier(fs_now(call), FS_TEAM_WORLD, true);
    return address;
}

static fs_graft *holder_of(uint64_t offset)
{
    fs_graft *graft = fs_rt.gpu.grafts;
    while (graft && offset - graft->offset >= graft->bytes)
        graft = graft->next;
    return graft;
}

int fs_graft_remove(const char *call, void *address, size_t bytes)
{
    fs_error error;
    int result = 0;
    fs_host_n_pes(fs_now(call));
    const uint64_t offset = (uintptr_t)address - (uintptr_t)fs_rt.gpu.view.heap;
    fs_graft *graft = holder_of(offset);
    if (!graft || graft->is_vacant || graft->offset != offset || graft->bytes != bytes)
        result = fs_error_set(&error,
                              "No buffer of %zu bytes is registered at %p. Pass what "
                              "nvshmemx_buffer_register_symmetric returned, and the same size.",
                              bytes, address);
    if (!all_succeed(call, result, &error) || !graft)
        return 1;
    fs_heap_check_agreement(call, (fs_heap_claim){FS_FREE_GPU, .offset = offset});
    fs_host_barrier(fs_now(call), FS_TEAM_WORLD, true);
    fs_audit_record(call, address, 0);
    void *previous = fs_gpu_enter(call);
    fs_p2p_gpu_unmap(&fs_rt.gpu.memory, FS_GPU_SLOT_UNIT + offset);
    fs_gpu_leave(previous);
    graft->is_vacant = true;
    join_vacancies();
    return 0;
}

bool fs_graft_holds(uint64_t offset)
{
    return holder_of(offset) != NULL;
}

void fs_grafts_close(void)
{
    for (fs_graft *next; fs_rt.gpu.grafts; fs_rt.gpu.grafts = next) {
        next = fs_rt.gpu.grafts->next;
        free(fs_rt.gpu.grafts);
    }
}
