/* Ends a job that has failed, on every PE, with one message.
 *
 *   the failing PE:  become the node's reporting PE;  print;  publish the abort status;  wake watchdogs;  end
 *   a host wait:     sees the abort status on its retry path, and ends
 *   the watchdog:    is woken through the wake word, and ends, in case the program is not in a wait
 *   each PE:         as it ends, sends the status to the far PEs it has talked to, which publish it locally
 *
 * Ending sets the abort word that waiting kernels poll, and gives them a moment to exit, since killing a
 * process with live kernels can fault the other clients of an MPS server. A program that has asked for
 * the error state goes through the same steps, except for the exit; see recovery.c. */
#include "host/core/failure.h"
#include "bootstrap/bootstrap.h"
#include "farside.h"
#include "host/core/fault.h"
#include "host/core/locality.h"
#include "host/core/log.h"
#include "host/core/long_waits.h"
#include "host/core/platform.h"
#include "host/remote/proxy.h"
#include "host/remote/remote_rma.h"
#include "host/watchdog/freeze.h"
#include "host/watchdog/sequence_check.h"
#include "host/watchdog/signals.h"
#include "host/watchdog/status_query.h"
#include "host/watchdog/watchdog.h"
#include "util/clock.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    THREAD_GRACE_MS = 10,
    WAIT_RECORD_GRACE_MS = 30,
    REPORTER_HEAD_START_MS = 20,
    REPORTER_TIMEOUT_MS = 2000,
    HANDLER_TIMEOUT_MS = 30000
};

static struct {
    _Atomic pid_t process; /* 0 outside a job; a forked child is in none */
    _Atomic bool ending, is_exiting;
    int exit_status;
    const char *_Atomic reported_call; /* the call that this PE's own message was about */
    pthread_mutex_t lock;              /* guards has_wound_down */
    bool has_wound_down;
} failure = {.reported_call = "", .lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local bool is_ending_thread;

bool fs_in_job(void)
{
    return failure.process == getpid();
}

static void flush(FILE *stream)
{
    if (ftrylockfile(stream) == 0) {
        fflush(stream);
        funlockfile(stream);
    }
}

static void abort_kernels(void)
{
    fs_status *kernels = fs_watchdog_kernels();
    if (!kernels)
        return;
    fs_store_release(&kernels->abort, 1, 2); /* kernels only poll it, and need no ordering */
    fs_clock_sleep_us(FS_KERNEL_GRACE_MS * 1000L);
}

/* Notifies the far PEs, prints what each wait was for, and aborts the kernels. */
static void wind_down(uint32_t abort_status, bool stops_program)
{
    fs_status *kernels = fs_watchdog_kernels();
    if (fs_host_view.networked)
        fs_proxy_abandon(abort_status);
    if (abort_status & FS_ABORT_STUCK) {
        fs_watchdog_next_tick(); /* a new tick frees the kernels' wait records */
        const uint32_t tick = fs_tick;
        if (kernels)
            fs_store_release(&kernels->report_all, 1, 2); /* kernels read it in one word with the tick */
        fs_clock_sleep_us((kernels ? WAIT_RECORD_GRACE_MS : THREAD_GRACE_MS) * 1000L);
        fs_waits_read_kernels(tick - 1), fs_waits_read_kernels(tick);
        fs_waits_report("Was waiting", fs_tick - tick + 1, failure.reported_call);
    }
    if (!kernels)
        return;
    if (stops_program) {
        flush(stdout), flush(stderr);
        fs_freeze_program();
    }
    abort_kernels();
}

static bool is_recoverable(uint32_t abort_status)
{
    return abort_status & FS_ABORT_FAILED && fs_recovery_can_unwind() && !failure.ending;
}

/* Records the error for the error state. Without `text`, the message is built from the abort status. */
static void record(uint32_t abort_status, const char *call, const char *text)
{
    static const char *const descriptions[] = {[FARSIDE_ERROR_OTHER] = "has met an error",
                                               [FARSIDE_ERROR_PE_LOST] = "has been lost",
                                               [FARSIDE_ERROR_TIMEOUT] =
                                                   "has not arrived within FARSIDE_TIMEOUT",
                                               [FARSIDE_ERROR_ABORTED] = "has aborted the job"};
    const int culprit = (int)(abort_status >> FS_ABORT_PE_SHIFT) - 1;
    const farside_error_code_t code = abort_status & FS_ABORT_REQUESTED ? FARSIDE_ERROR_ABORTED
                                      : abort_status & FS_ABORT_LATE    ? FARSIDE_ERROR_TIMEOUT
                                      : abort_status & FS_ABORT_STUCK   ? FARSIDE_ERROR_PE_LOST
                                                                        : FARSIDE_ERROR_OTHER;
    fs_error description;
    if (!text)
        fs_error_format(&description, "%s %s. The job's output says more.",
                        culprit >= 0 && culprit < fs_host_view.n_pes ? fs_pe_name(culprit).text : "Some PE",
                        descriptions[code]);
    fs_recovery_record((int)code, culprit, call, text ? text : description.text);
}

/* Records the error first, so that a program that sees its kernels end finds it. No thread may unwind before
 * the network has halted, because the network points into their stacks and buffers. */
static _Noreturn void recover(uint32_t abort_status)
{
    record(abort_status, NULL, NULL);
    if (fs_in_job()) {
        pthread_mutex_lock(&failure.lock);
        if (!failure.has_wound_down)
            wind_down(abort_status, false);
        failure.has_wound_down = true;
        fs_proxy_halt(abort_status);
        pthread_mutex_unlock(&failure.lock);
    }
    fs_waits_leave();
    fs_in_collective = (fs_current_collective){0};
    fs_recovery_unwind();
}

/* Another thread is ending the process. Exits in its place if it gets stuck. */
static _Noreturn void await_exit(uint32_t abort_status)
{
    const bool runs_handlers = abort_status & FS_ABORT_EXIT;
    fs_clock_sleep_us((runs_handlers ? HANDLER_TIMEOUT_MS : REPORTER_TIMEOUT_MS) * 1000L);
    if (runs_handlers)
        fs_log(FS_LOG_WARN, "global exit",
               "The program's exit handlers still ran after %d s, and were cut off.",
               HANDLER_TIMEOUT_MS / 1000);
    flush(stdout), flush(stderr);
    _exit(runs_handlers && !(abort_status & FS_ABORT_STATUS) ? EXIT_FAILURE
                                                             : (int)(abort_status & FS_ABORT_STATUS));
}

/* `may_exit` allows the program's exit handlers to run, as a global exit should. */
static _Noreturn void end(uint32_t abort_status, bool may_exit)
{
    const int status = (int)(abort_status & FS_ABORT_STATUS);
    fs_waits_record();
    if (is_recoverable(abort_status))
        recover(abort_status);
    if (!is_ending_thread && atomic_exchange(&failure.ending, true))
        await_exit(abort_status);
    may_exit = may_exit && !is_ending_thread && !failure.is_exiting && abort_status & FS_ABORT_EXIT;
    is_ending_thread = true;
    if (fs_in_job() && !fs_recovery_has_failed())
        wind_down(abort_status,
                  !(abort_status & FS_ABORT_EXIT)); /* exit handlers may need the threads' locks */
    /* Launchers blame the first PE to exit, so let the reporting PE go first. */
    if (fs_in_job() && fs_rt.node->reporter != (uint32_t)fs_host_view.pe + 1)
        fs_clock_sleep_us(REPORTER_HEAD_START_MS * 1000L);
    flush(stdout), flush(stderr);
    if (may_exit)
        exit(status);
    if (fs_in_job() && abort_status & FS_ABORT_STUCK) /* a stopped PE cannot end itself */
        fs_bootstrap_abort(status);
    else if (fs_in_job())
        fs_bootstrap_leave();
    _exit(status);
}

/* Prints `text`, if any, unless another PE is already ending the job. */
static _Noreturn void report_and_end(uint32_t abort_status, const char *call, const char *text, bool may_exit)
{
    uint32_t no_reporter = 0;
    /* In the error state the job is already over, so a further failure is not reported. */
    const bool is_over = fs_recovery_has_failed(), shared = fs_in_job() && !is_over;
    if (is_over && is_recoverable(abort_status))
        recover(fs_in_job() && fs_rt.node->abort_status & FS_ABORT_FAILED ? fs_rt.node->abort_status
                                                                          : abort_status);
    if (shared &&
        !atomic_compare_exchange_strong(&fs_rt.node->reporter, &no_reporter, (uint32_t)fs_host_view.pe + 1)) {
        for (int waited = 0; waited < REPORTER_TIMEOUT_MS && !fs_rt.node->abort_status; waited++)
            fs_clock_sleep_us(1000);
        /* An error must not be lost behind another PE's global exit. */
        if (fs_rt.node->abort_status & FS_ABORT_FAILED || (fs_rt.node->abort_status && !text))
            end(fs_rt.node->abort_status, may_exit);
    }
    if (text) {
        fs_log(FS_LOG_WARN, call, "%s", text);
        failure.reported_call = call;
    }
    if (is_recoverable(abort_status))
        record(abort_status, call, text);
    if (shared && abort_status & FS_ABORT_EXIT) { /* an exit must not hide a far PE's failure */
        fs_failure_adopt(abort_status);
        abort_status = fs_rt.node->abort_status;
    } else if (shared) {
        fs_rt.node->abort_status = abort_status;
        fs_watchdog_wake();
    }
    end(abort_status, may_exit);
}

#define FORMAT(error, format)                                           \
    do {                                                                \
        va_list arguments;                                              \
        va_start(arguments, format);                                    \
        vsnprintf((error).text, sizeof(error).text, format, arguments); \
        va_end(arguments);                                              \
    } while (0)

static uint32_t failure_of(int culprit)
{
    return (uint32_t)(culprit + 1) << FS_ABORT_PE_SHIFT | FS_ABORT_FAILED | EXIT_FAILURE;
}

void fs_fatal(const char *call, const char *format, ...)
{
    fs_error error;
    FORMAT(error, format);
    if (fs_rt.timeouts.has_run_out) /* the late PE may be stopped, and unable to end itself */
        fs_fatal_late(call, -1, "%s", error.text);
    report_and_end(failure_of(fs_in_job() ? fs_host_view.pe : -1), call, error.text, false);
}

void fs_fatal_stuck(const char *call, int culprit, const char *format, ...)
{
    fs_error error;
    FORMAT(error, format);
    report_and_end(failure_of(culprit) | FS_ABORT_STUCK, call, error.text, false);
}

void fs_fatal_late(const char *call, int culprit, const char *format, ...)
{
    fs_error error;
    FORMAT(error, format);
    report_and_end(failure_of(culprit) | FS_ABORT_STUCK | FS_ABORT_LATE, call, error.text, false);
}

void fs_failure_abort(const char *call, const char *reason)
{
    fs_error error;
    fs_error_format(&error, "The program has aborted the job%s%s", reason ? ": " : ".", reason ? reason : "");
    report_and_end(failure_of(fs_host_view.pe) | FS_ABORT_STUCK | FS_ABORT_REQUESTED, call, error.text,
                   false);
}

void fs_fatal_deferring(const char *call, bool speaks, const fs_error *error)
{
    const uint64_t deadline = fs_clock_ns() + REPORTER_TIMEOUT_MS * UINT64_C(1000000);
    for (unsigned polls = 0; !speaks && fs_clock_ns() < deadline;)
        fs_wait_step(call, &polls);
    fs_fatal(call, "%s", error->text);
}

void fs_fatal_together(const char *call, const char *format, ...)
{
    fs_error error;
    FORMAT(error, format);
    /* Each group of near PEs picks its own reporting PE, so only PE 0's group reports at once. */
    fs_fatal_deferring(call, fs_group_of(fs_host_view.pe) == 0, &error);
}

void *fs_allocate(const char *call, size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        fs_fatal(call, "Out of host memory.");
    return memory;
}

void fs_failure_adopt(uint32_t abort_status)
{
    uint32_t none = 0;
    if (atomic_compare_exchange_strong(&fs_rt.node->abort_status, &none, abort_status))
        fs_watchdog_wake();
}

void fs_host_global_exit(fs_call by, int status)
{
    report_and_end(FS_ABORT_EXIT | ((uint32_t)status & FS_ABORT_STATUS), by.name, NULL, true);
}

static _Noreturn void report_kernel_fault(const fs_fault *fault, bool may_exit)
{
    fs_error error;
    if (fault->kind == FS_FAULT_EXIT)
        report_and_end(FS_ABORT_EXIT | ((uint32_t)fault->value[0] & FS_ABORT_STATUS), fault->call, NULL,
                       may_exit);
    fs_fault_explain(fault, true, &error);
    if (fs_fault_is_of_host(fault))
        fs_fatal(fs_fault_call(fault), "%s", error.text);
    fs_fatal(fault->call, "%s (In a kernel: block %u, thread %u.)", error.text, fault->block, fault->thread);
}

static void end_if_over(bool may_exit)
{
    const fs_status *kernels = fs_watchdog_kernels();
    if (fs_rt.node->abort_status)
        end(fs_rt.node->abort_status, may_exit);
    if (kernels && fs_load_acquire(&kernels->fault.kind, 4)) /* pairs with the release in fs_report */
        report_kernel_fault(&kernels->fault, may_exit);
}

bool fs_has_abort_status(void)
{
    return fs_rt.node->abort_status != 0;
}

bool fs_is_ending(void)
{
    return failure.ending;
}

void fs_end_if_over(void)
{
    if (failure.process && !is_ending_thread)
        end_if_over(true);
}

void fs_end_if_failed(void)
{
    if (failure.process && fs_rt.node->abort_status & FS_ABORT_FAILED)
        fs_end_if_over();
}

void fs_end_even_in_handler(void)
{
    if (failure.process)
        end_if_over(true);
}

static void end_at_exit(void *unused)
{
    (void)unused;
    end_if_over(false);
}

static void teardown(void *unused)
{
    (void)unused;
    fs_far_teardown();
}

/* A program that reaches its end during the grace period must not report success, unless it handles
 * errors. */
static void at_exit(int status, void *unused)
{
    (void)unused;
    failure.exit_status = status;
    if (fs_in_job() && !is_ending_thread)
        fs_recovery_try(end_at_exit, NULL);
}

/* A destructor, because it runs after the program's exit handlers, any of which may still finalize. */
__attribute__((destructor)) static void at_unload(void)
{
    const bool is_over = !fs_in_job() || fs_recovery_has_failed();
    if (fs_recovery_has_failed() && failure.exit_status) { /* the others may be in their next init */
        flush(stdout), flush(stderr);
        fs_bootstrap_abort(failure.exit_status);
    } else if (is_over || failure.ending || failure.exit_status) { /* they end by themselves, and say why */
        fs_bootstrap_leave();
    }
    if (is_over)
        return;
    fs_rt.control_block->exit_status = failure.exit_status & FS_ABORT_STATUS;
    fs_rt.control_block->has_left = true; /* releases exit_status to the liveness threads */
    if (!fs_host_view.networked)
        fs_query_mark_left(fs_rt.control_block);
    if (failure.ending)
        return;
    failure.is_exiting = true;
    if (fs_host_view.networked && failure.exit_status == 0)
        fs_recovery_try(teardown, NULL);
    abort_kernels(); /* some may still wait, as when the program's own signal handler calls exit */
    /* After a failure, the other PEs report the loss, unless the launcher ends them first. */
    if (fs_host_view.networked)
        fs_proxy_abandon(0);
}

void fs_failure_open(void)
{
    static bool registered;
    if (!registered)
        registered = on_exit(at_exit, NULL) == 0;
    failure.has_wound_down = false;
    failure.process = getpid();
    failure.reported_call = "";
}

void fs_failure_close(void)
{
    failure.process = 0;
}
