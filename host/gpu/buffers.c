/* Tracks the private (non-symmetric) buffers that a program has registered. Any memory can be the local side
 * of a transfer, so registration only pins ordinary host memory, which lets kernels use it. */
#include "host/gpu/buffers.h"
#include "host/core/failure.h"
#include "host/core/log.h"
#include "host/gpu/pointers.h"
#include "host/memory/gpu_setup.h"

#include <stdlib.h>

typedef struct fs_buffer {
    char *address;
    size_t bytes;
    bool is_pinned; /* by this file, and not by the program */
    struct fs_buffer *next;
} fs_buffer;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int pin(const char *call, fs_buffer *buffer, fs_error *error)
{
    if (fs_gpu_knows(buffer->address) || fs_in_host_segment(buffer->address))
        return 0;
    const int result = fs_gpu_register(call, buffer->address, buffer->bytes);
    buffer->is_pinned = result == FS_CU_SUCCESS;
    return fs_cuda_check(&fs_rt.gpu.cuda, result,
                         "pin this buffer, which must be writable memory of this process", error);
}

static int add(const char *call, fs_buffer wanted, fs_error *error)
{
    const uintptr_t at = (uintptr_t)wanted.address;
    if (!at || !wanted.bytes || wanted.bytes > UINTPTR_MAX - at)
        return fs_error_set(error, "The buffer is %zu bytes at %p. Pass memory that exists.", wanted.bytes,
                            (void *)wanted.address);
    for (const fs_buffer *other = fs_rt.buffers; other; other = other->next)
        if (at - (uintptr_t)other->address < other->bytes || (uintptr_t)other->address - at < wanted.bytes)
            return fs_error_set(
                error,
                "The buffer %p overlaps the %zu bytes that are registered at %p. Unregister those first.",
                (void *)wanted.address, other->bytes, (void *)other->address);
    if (fs_rt.gpu.ready && pin(call, &wanted, error))
        return -1;
    wanted.next = fs_rt.buffers;
    fs_rt.buffers = fs_allocate(call, 1, sizeof wanted);
    *fs_rt.buffers = wanted;
    return 0;
}

int fs_buffers_add(const char *call, void *address, size_t bytes)
{
    fs_error error;
    fs_host_n_pes(fs_now(call));
    fs_lock(&lock);
    const int result = add(call, (fs_buffer){address, bytes, false, NULL}, &error);
    fs_unlock(&lock);
    if (result)
        fs_log(FS_LOG_WARN, call, "%s", error.text);
    return result != 0;
}

void fs_buffers_pin(const char *call)
{
    fs_error error;
    fs_lock(&lock);
    for (fs_buffer *buffer = fs_rt.buffers; buffer; buffer = buffer->next)
        if (pin(call, buffer, &error))
            fs_log(FS_LOG_WARN, call, "Warning: kernels cannot use the registered buffer %p. %s",
                   (void *)buffer->address, error.text);
    fs_unlock(&lock);
}

static void drop(const char *call, fs_buffer **link)
{
    fs_buffer *buffer = *link;
    if (buffer->is_pinned)
        fs_gpu_unregister(call, buffer->address);
    *link = buffer->next;
    free(buffer);
}

int fs_buffers_remove(const char *call, const void *address)
{
    fs_lock(&lock);
    fs_buffer **link = &fs_rt.buffers;
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    const bool found = *link != NULL;
    if (found)
        drop(call, link);
    fs_unlock(&lock);
    if (!found)
        fs_log(FS_LOG_WARN, call, "No buffer is registered at %p. Pass the address that was registered.",
               address);
    return !found;
}

void fs_buffers_clear(const char *call)
{
    fs_lock(&lock);
    while (fs_rt.buffers)
        drop(call, &fs_rt.buffers);
    fs_unlock(&lock);
}
