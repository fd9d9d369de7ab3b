/* Tracks the private (non-symmetric) buffers that a program has registered. Any memory can be the local side
 * of a transfer, so registration only pins ordinary host memory, which lets kernels use it. */
#include "host/gpu/buffers.h"
#include "host/core/fault.h"
#include "host/core/log.h"
#include "host/gpu/driver.h"
#include "host/gpu/pointers.h"

#include <stdlib.h>

typedef struct fs_buffer {
    char *address;
    size_t bytes;
    bool is_pinned; /* by this file, and not by the program */
    struct fs_buffer *next;
} fs_buffer;

static int pin(fs_job *job, const char *call, fs_buffer *buffer, fs_error *error)
{
    if (fs_gpu_knows(job, buffer->address) || fs_in_host_segment(job, buffer->address))
        return 0;
    const unsigned result = fs_gpu_register(job, call, buffer->address, buffer->bytes);
    buffer->is_pinned = result == 0;
    return fs_cuda_check(job->gpu.cuda, result,
                         "pin this buffer, which must be writable memory of this process", error);
}

static int add(fs_job *job, const char *call, fs_buffer wanted, fs_error *error)
{
    const uintptr_t at = (uintptr_t)wanted.address;
    if (!at || !wanted.bytes || wanted.bytes > UINTPTR_MAX - at)
        return fs_error_set(error, "The buffer is %zu bytes at %p. Pass memory that exists.", wanted.bytes,
                            (void *)wanted.address);
    for (const fs_buffer *other = job->buffers.first; other; other = other->next)
        if (at - (uintptr_t)other->address < other->bytes || (uintptr_t)other->address - at < wanted.bytes)
            return fs_error_set(
                error,
                "The buffer %p overlaps the %zu bytes that are registered at %p. Unregister those first.",
                (void *)wanted.address, other->bytes, (void *)other->address);
    fs_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer || (job->gpu.ready && pin(job, call, &wanted, error))) {
        const int result = buffer ? -1 : fs_error_set(error, "Out of host memory.");
        free(buffer);
        return result;
    }
    *buffer = wanted;
    buffer->next = job->buffers.first, job->buffers.first = buffer;
    return 0;
}

int fs_host_buffer_add(const char *call, void *address, size_t bytes)
{
    fs_job *job = fs_current_job;
    fs_error error;
    if (!fs_check_init(job, call))
        return 1;
    pthread_mutex_lock(&job->buffers.lock);
    const int result = add(job, call, (fs_buffer){address, bytes, false, NULL}, &error);
    pthread_mutex_unlock(&job->buffers.lock);
    if (result)
        fs_log(job, FS_LOG_WARN, call, "%s", error.text);
    return result != 0;
}

void fs_buffers_pin(fs_job *job, const char *call)
{
    fs_error error;
    pthread_mutex_lock(&job->buffers.lock);
    for (fs_buffer *buffer = job->buffers.first; buffer; buffer = buffer->next)
        if (pin(job, call, buffer, &error))
            fs_log(job, FS_LOG_WARN, call, "Warning: kernels cannot use the registered buffer %p. %s",
                   (void *)buffer->address, error.text);
    pthread_mutex_unlock(&job->buffers.lock);
}

static void drop(fs_job *job, const char *call, fs_buffer **link)
{
    fs_buffer *buffer = *link;
    if (buffer->is_pinned)
        fs_gpu_unregister(job, call, buffer->address);
    *link = buffer->next;
    free(buffer);
}

int fs_host_buffer_remove(const char *call, const void *address)
{
    fs_job *job = fs_current_job;
    pthread_mutex_lock(&job->buffers.lock);
    fs_buffer **link = &job->buffers.first;
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    const bool found = *link != NULL;
    if (found)
        drop(job, call, link);
    pthread_mutex_unlock(&job->buffers.lock);
    if (!found)
        fs_log(job, FS_LOG_WARN, call, "No buffer is registered at %p. Pass the address that was registered.",
               address);
    return !found;
}

void fs_host_buffers_clear(const char *call)
{
    fs_job *job = fs_current_job;
    pthread_mutex_lock(&job->buffers.lock);
    while (job->buffers.first)
        drop(job, call, &job->buffers.first);
    pthread_mutex_unlock(&job->buffers.lock);
}
