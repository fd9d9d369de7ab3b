/* Starts the runtime's own threads. */
#pragma once

#include "util/error.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

static inline int fs_thread_start(pthread_t *thread, void *(*body)(void *), void *argument, fs_error *error)
{
    sigset_t all, previous;
    sigfillset(&all); /* the program's signals are not for this thread */
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    const int result = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return result ? fs_error_set(error, "Cannot start a thread: %s. Raise ulimit -u.", strerror(result)) : 0;
}
