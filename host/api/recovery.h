/* The error state, which a program can ask for instead of an exit, and the unwinding that leads to it. */
#ifndef FS_HOST_API_RECOVERY_H
#define FS_HOST_API_RECOVERY_H

#include "util/error.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

enum { FS_MOST_UNDOS = 16 };

/* A catch point: where a thread resumes after a failure, and what it undoes first. */
typedef struct fs_catch {
    jmp_buf jump;
    struct fs_catch *outer;
    bool is_set;
    int count;
    struct {
        void (*undo)(void *what);
        void *what;
    } undos[FS_MOST_UNDOS];
} fs_catch;

/* These register the locks and memory that a thread holds across anything that can wait or fail, so that
 * unwinding releases them. They cost almost nothing without a catch point. */
void fs_undo_push(void (*undo)(void *what), void *what);
void fs_undo_drop(const void *what);
void fs_lock(pthread_mutex_t *lock);
void fs_unlock(pthread_mutex_t *lock);
void *fs_hold(void *memory); /* from malloc; returns it */
void fs_free_held(const void *memory);

bool fs_recovery_is_on(void);
bool fs_recovery_has_failed(void);
/* Returns false if a failure has cut `body` short. */
bool fs_recovery_try(void (*body)(void *argument), void *argument);

/* These two enclose a public call, whose caller fills in `jump`. In the error state only queries may
 * enter. */
bool fs_recovery_enter(fs_catch *catch, bool is_query);
void fs_recovery_leave(fs_catch *catch);

/* Init and finalize call these in this order. Close returns when no other thread is in a call. */
void fs_recovery_forget(void);
void fs_recovery_open(void);
void fs_recovery_close(void);

/* Keeps the first error. `code` is a farside_error_code_t. */
void fs_recovery_record(int code, int pe, const char *call, const char *text);
bool fs_recovery_can_unwind(void);
_Noreturn void fs_recovery_unwind(void);

#pragma GCC visibility pop
#endif
