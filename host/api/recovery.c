/* Keeps the error state, and unwinds threads out of a job that has failed. fs_fatal does not return in this
 * mode either:
 *
 *   a public call, or a runtime thread:  sets a catch point;  registers the locks and memory that it takes
 *   failure.c, where it would exit:      records the error;  stops kernels and the network;  unwinds
 *   unwinding:                           undoes what is registered;  jumps to the catch point
 *   finalize:                            waits until all calls have returned;  frees all, without a barrier
 */
#include "host/api/recovery.h"

#include "farside.h"
#include "host/api/call_info.h"
#include "host/api/dispatch.h"
#include "host/core/failure.h"
#include "host/core/log.h"
#include "util/clock.h"

#include <stdlib.h>

static struct {
    _Atomic bool is_on, is_open, has_failed;
    _Atomic unsigned active_calls;
    pthread_mutex_t lock; /* guards `error` */
    farside_error_t error;
} recovery = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local __attribute__((tls_model("initial-exec"))) fs_catch *innermost;

void fs_undo_push(void (*undo)(void *what), void *what)
{
    fs_catch *catch = innermost;
    if (catch && catch->count < FS_MOST_UNDOS) {
        catch->undos[catch->count].undo = undo;
        catch->undos[catch->count++].what = what;
    }
}

void fs_undo_drop(const void *what)
{
    fs_catch *catch = innermost;
    for (int i = catch ? catch->count - 1 : -1; i >= 0; i--) {
        if (catch->undos[i].what == what) {
            memmove(&catch->undos[i], &catch->undos[i + 1],
                    (size_t)(--catch->count - i) * sizeof *catch->undos);
            return;
        }
    }
}

static void unlock(void *lock)
{
    pthread_mutex_unlock(lock);
}

void fs_lock(pthread_mutex_t *lock)
{
    pthread_mutex_lock(lock);
    fs_undo_push(unlock, lock);
}

void fs_unlock(pthread_mutex_t *lock)
{
    fs_undo_drop(lock);
    pthread_mutex_unlock(lock);
}

void *fs_hold(void *memory)
{
    fs_undo_push(free, memory);
    return memory;
}

void fs_free_held(const void *memory)
{
    fs_undo_drop(memory);
    free((void *)memory);
}

bool fs_recovery_is_on(void)
{
    return recovery.is_on;
}

bool fs_recovery_has_failed(void)
{
    return recovery.has_failed;
}

int fs_host_outcome(void)
{
    return recovery.has_failed;
}

static void set_catch(fs_catch *catch)
{
    catch->outer = innermost, catch->count = 0;
    innermost = catch;
}

bool fs_recovery_try(void (*body)(void *argument), void *argument)
{
    fs_catch catch;
    set_catch(&catch);
    if (setjmp(catch.jump)) {
        innermost = catch.outer;
        return false;
    }
    body(argument);
    innermost = catch.outer;
    return true;
}

static bool may_enter(bool is_query)
{
    return !recovery.has_failed || (is_query && recovery.is_open);
}

/* Incrementing active_calls and then checking pairs with fs_recovery_close, which clears is_open and then
 * reads active_calls. The first check keeps refused calls from delaying it. */
bool fs_recovery_enter(fs_catch *catch, bool is_query)
{
    catch->is_set = recovery.is_on;
    if (!catch->is_set)
        return true;
    if (!may_enter(is_query))
        return false;
    recovery.active_calls++;
    set_catch(catch);
    if (may_enter(is_query))
        return true;
    fs_recovery_leave(catch);
    return false;
}

void fs_recovery_leave(fs_catch *catch)
{
    if (catch->is_set) {
        innermost = catch->outer;
        recovery.active_calls--;
    }
}

void fs_recovery_forget(void)
{
    pthread_mutex_lock(&recovery.lock);
    recovery.has_failed = false;
    pthread_mutex_unlock(&recovery.lock);
}

void fs_recovery_open(void)
{
    recovery.is_open = true;
}

void fs_recovery_close(void)
{
    recovery.is_open = false;
    while (recovery.active_calls)
        fs_clock_sleep_us(100);
}

void fs_recovery_record(int code, int pe, const char *call, const char *text)
{
    farside_error_t *error = &recovery.error;
    pthread_mutex_lock(&recovery.lock);
    if (!recovery.has_failed) {
        error->code = (farside_error_code_t)code, error->pe = pe;
        snprintf(error->message, sizeof error->message, "%.96s%s%.900s", call ? call : "", call ? ": " : "",
                 text);
        recovery.has_failed = true;
    }
    pthread_mutex_unlock(&recovery.lock);
}

bool fs_recovery_can_unwind(void)
{
    return recovery.is_on && innermost;
}

void fs_recovery_unwind(void)
{
    fs_catch *catch = innermost;
    while (catch->count > 0) {
        catch->count--;
        catch->undos[catch->count].undo(catch->undos[catch->count].what);
    }
    longjmp(catch->jump, 1);
}

int farside_set_error_mode(farside_error_mode_t mode)
{
    const bool returns = mode == FARSIDE_ERRORS_RETURN;
    if (!returns && mode != FARSIDE_ERRORS_EXIT) {
        fs_log(FS_LOG_WARN, __func__, "%d is not a mode. Pass FARSIDE_ERRORS_EXIT or FARSIDE_ERRORS_RETURN.",
               (int)mode);
        return 1;
    }
    if (returns == recovery.is_on)
        return 0;
    if (fs_host_is_initialized()) {
        fs_log(FS_LOG_WARN, __func__, "The job is running. Set the mode before init, or after finalize.");
        return 1;
    }
    fs_recovery_forget();
    recovery.is_on = returns;
    if (returns)
        fs_dispatch_instrument();
    return 0;
}

farside_error_code_t farside_get_async_error(farside_error_t *error)
{
    farside_error_code_t code = FARSIDE_SUCCESS;
    if (error)
        error->code = code, error->pe = -1, error->message[0] = '\0';
    if (!recovery.has_failed)
        return code;
    pthread_mutex_lock(&recovery.lock);
    if (recovery.has_failed)
        code = recovery.error.code;
    if (code && error)
        *error = recovery.error;
    pthread_mutex_unlock(&recovery.lock);
    return code;
}

static void abort_job(void *reason)
{
    fs_failure_abort("farside_abort", reason);
}

/* May be called even while finalize runs. */
void farside_abort(const char *reason)
{
    if (!recovery.is_open || recovery.has_failed)
        return;
    recovery.active_calls++;
    if (recovery.is_open && fs_in_job())
        fs_recovery_try(abort_job, (void *)reason);
    recovery.active_calls--;
}
