/* Starts a thread for each async call. They are few, and one that is stuck then holds up no other. */
#include "util/async_call.h"
#include "util/clock.h"
#include "util/thread.h"

#include <errno.h>

static void *run(void *argument)
{
    fs_async_call *async_call = argument;
    async_call->body();
    sem_post(&async_call->done);
    return NULL;
}

int fs_async_call_start(fs_async_call *async_call, void (*body)(void), fs_error *error)
{
    async_call->body = body;
    sem_init(&async_call->done, 0, 0);
    async_call->is_running = fs_thread_start(&async_call->thread, run, async_call, error) == 0;
    return async_call->is_running ? 0 : -1;
}

bool fs_async_call_wait(fs_async_call *async_call, int ms)
{
    if (async_call->is_running && fs_semaphore_wait(&async_call->done, ms)) {
        pthread_join(async_call->thread, NULL);
        async_call->is_running = false;
    }
    return !async_call->is_running;
}

bool fs_semaphore_wait(sem_t *semaphore, int ms)
{
    const uint64_t deadline = fs_clock_ns() + (uint64_t)ms * 1000000;
    const struct timespec until = {(time_t)(deadline / 1000000000), (long)(deadline % 1000000000)};
    while (sem_clockwait(semaphore, CLOCK_MONOTONIC, &until))
        if (errno != EINTR)
            return false;
    return true;
}
