/* A thread for each errand: they are few, and one that is stuck holds up no other. */
#include "util/async_call.h"
#include "util/clock.h"
#include "util/thread.h"

#include <errno.h>

static void *run(void *argument)
{
    fs_errand *errand = argument;
    errand->body();
    sem_post(&errand->done);
    return NULL;
}

int fs_errand_start(fs_errand *errand, void (*body)(void), fs_error *error)
{
    errand->body = body;
    sem_init(&errand->done, 0, 0);
    errand->is_out = fs_thread_start(&errand->thread, run, errand, error) == 0;
    return errand->is_out ? 0 : -1;
}

bool fs_errand_wait(fs_errand *errand, int ms)
{
    if (errand->is_out && fs_semaphore_wait(&errand->done, ms)) {
        pthread_join(errand->thread, NULL);
        errand->is_out = false;
    }
    return !errand->is_out;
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
