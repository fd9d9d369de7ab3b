/* Runs a call that may block for ever on a thread of its own, so that the caller can stop waiting for it. */
#ifndef FS_UTIL_ASYNC_CALL_H
#define FS_UTIL_ASYNC_CALL_H

#include "util/error.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

/* The call may never return, so this struct and all that `body` touches must be static, or never freed. */
typedef struct fs_async_call {
    void (*body)(void);
    pthread_t thread;
    sem_t done;
    bool is_running;
} fs_async_call;

/* The previous call on this struct must have returned. */
int fs_async_call_start(fs_async_call *async_call, void (*body)(void), fs_error *error);
/* Waits up to `ms`, and returns whether the call has returned. If so, its writes are visible. */
bool fs_async_call_wait(fs_async_call *async_call, int ms);

/* Whether the semaphore was taken within `ms`. */
bool fs_semaphore_wait(sem_t *semaphore, int ms);

#endif
