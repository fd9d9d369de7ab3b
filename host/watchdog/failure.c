/* Ends a job that has failed, on every PE, with one message.
 *
 *   the failing PE:  become the node's speaker;  print;  publish the verdict;  ring the bell;  end
 *   a host wait:     sees the verdict on its retry path, and ends
 *   the watcher:     is woken by the bell, for when the program is in no wait
 *   each PE:         as it ends, tells the far PEs that it has spoken to, which publish it on their nodes
 *
 * Ending sets the abort word that waiting kernels poll, and gives them a moment to leave, since killing a
 * process with live kernels can upset the other clients of an MPS server. A program that has asked for
 * the error state gets the same but for the exit; see recovery.c. */
#include "host/watchdog/failure.h"
#include "bootstrap/bootstrap.h"
#include "farside.h"
#include "host/core/fault.h"
#include "host/core/locality.h"
#include "host/core/log.h"
#include "host/core/platform.h"
#include "host/remote/proxy.h"
#include "host/remote/remote_rma.h"
#include "host/watchdog/freeze.h"
#include "host/watchdog/long_waits.h"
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
    BYSTANDER_MS = 20,
    REPORTER_TIMEOUT_MS = 2000,
    HANDLER_TIMEOUT_MS = 30000
};

static struct {
    _Atomic pid_t process; /* 0 outside a job; a forked child is in none */
    _Atomic bool ending, is_exiting;
    int exit_status;
    const char *_Atomic spoken_for; /* the call that this PE's own message was about */
    pthread_mutex_t lock;           /* for the next */
    bool has_wound_down;
} life = {.spoken_for = "", .lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local bool is_ending_thread;

bool fs_in_job(void)
{
    return life.process == getpid();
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
    fs_store_release(&kernels->abort, 1, 2); /* kernels poll this with no ordering of their own to keep */
    fs_clock_sleep_us(FS_KERNEL_GRACE_MS * 1000L);
}

/* Tells the far PEs, lets the waits say what they were for, and sends the kernels home. */
static void wind_down(uint32_t abort_status, bool stops_program)
{
    fs_status *kernels = fs_watchdog_kernels();
    if (fs_host_view.networked)
        fs_proxy_abandon(abort_status);
    if (abort_status & FS_ABORT_STUCK) {
        fs_watchdog_next_tick(); /* which frees the witnesses */
        const uint32_t round = fs_tick;
        if (kernels)
            fs_store_release(&kernels->summons, 1, 2); /* kernels read it in one word with the round */
        fs_clock_sleep_us((kernels ? WAIT_RECORD_GRACE_MS : THREAD_GRACE_MS) * 1000L);
        fs_waits_read_kernels(round - 1), fs_waits_read_kernels(round);
        fs_waits_report("Was waiting", fs_tick - round + 1, life.spoken_for);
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
    return abort_status & FS_ABORT_FAILED && fs_recovery_can_unwind() && !life.ending;
}

/* Without `text`, the verdict is all that this PE knows. */
static void record(uint32_t abort_status, const char *call, const char *text)
{
    static const char *const accounts[] = {[FARSIDE_ERROR_OTHER] = "has met an error",
                                           [FARSIDE_ERROR_PE_LOST] = "has been lost",
                                           [FARSIDE_ERROR_TIMEOUT] = "has not arrived within FARSIDE_TIMEOUT",
                                           [FARSIDE_ERROR_ABORTED] = "has aborted the job"};
    const int culprit = (int)(abort_status >> FS_ABORT_PE_SHIFT) - 1;
    const farside_error_code_t code = abort_status & FS_ABORT_REQUESTED ? FARSIDE_ERROR_ABORTED
                                      : abort_status & FS_ABORT_LATE    ? FARSIDE_ERROR_TIMEOUT
                                      : abort_status & FS_ABORT_STUCK   ? FARSIDE_ERROR_PE_LOST
                                                                        : FARSIDE_ERROR_OTHER;
    fs_error account;
    if (!text)
        fs_error_format(&account, "%s %s. The job's output says more.",
                        culprit >= 0 && culprit < fs_host_view.n_pes ? fs_pe_name(culprit).text : "Some PE",
                        accounts[code]);
    fs_recovery_record((int)code, culprit, call, text ? text : account.text);
}

/* The error comes first, for a program that sees its kernels end. No thread may leave before the network has
 * halted, since that points into their stacks and buffers. */
static _Noreturn void recover(uint32_t abort_status)
{
    record(abort_status, NULL, NULL);
    if (fs_in_job()) {
        pthread_mutex_lock(&life.lock);
        if (!life.has_wound_down)
            wind_down(abort_status, false);
        life.has_wound_down = true;
        fs_proxy_halt(abort_status);
        pthread_mutex_unlock(&life.lock);
    }
    fs_waits_leave();
    fs_in_collective = (fs_current_collective){0};
    fs_recovery_unwind();
}

/* Another thread is ending the process, and may get stuck. */
static _Noreturn void back_up(uint32_t abort_status)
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
    if (!is_ending_thread && atomic_exchange(&life.ending, true))
        back_up(abort_status);
    may_exit = may_exit && !is_ending_thread && !life.is_exiting && abort_status & FS_ABORT_EXIT;
    is_ending_thread = true;
    if (fs_in_job() && !fs_recovery_has_failed())
        wind_down(abort_status,
                  !(abort_status & FS_ABORT_EXIT)); /* exit handlers may need the threads' locks */
    /* Launchers blame the first PE to go. */
    if (fs_in_job() && fs_rt.node->reporter != (uint32_t)fs_host_view.pe + 1)
        fs_clock_sleep_us(BYSTANDER_MS * 1000L);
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
static _Noreturn void conclude(uint32_t abort_status, const char *call, const char *text, bool may_exit)
{
    uint32_t nobody = 0;
    /* In the error state the job is over already, and a further failure is no news. */
    const bool is_over = fs_recovery_has_failed(), shared = fs_in_job() && !is_over;
    if (is_over && is_recoverable(abort_status))
        recover(fs_in_job() && fs_rt.node->abort_status & FS_ABORT_FAILED ? fs_rt.node->abort_status
                                                                          : abort_status);
    if (shared &&
        !atomic_compare_exchange_strong(&fs_rt.node->reporter, &nobody, (uint32_t)fs_host_view.pe + 1)) {
        for (int waited = 0; waited < REPORTER_TIMEOUT_MS && !fs_rt.node->abort_status; waited++)
            fs_clock_sleep_us(1000);
        /* An error must not be lost behind another PE's global exit. */
        if (fs_rt.node->abort_status & FS_ABORT_FAILED || (fs_rt.node->abort_status && !text))
            end(fs_rt.node->abort_status, may_exit);
    }
    if (text) {
        fs_log(FS_LOG_WARN, call, "%s", text);
        life.spoken_for = call;
    }
    if (is_recoverable(abort_status))
        record(abort_status, call, text);
    if (shared && abort_status & FS_ABORT_EXIT) { /* which must not hide a far PE's failure */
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
    if (fs_rt.timeouts.has_run_out) /* on a PE that may be stopped, and so cannot end itself */
        fs_fatal_late(call, -1, "%s", error.text);
    conclude(failure_of(fs_in_job() ? fs_host_view.pe : -1), call, error.text, false);
}

void fs_fatal_stuck(const char *call, int culprit, const char *format, ...)
{
    fs_error error;
    FORMAT(error, format);
    conclude(failure_of(culprit) | FS_ABORT_STUCK, call, error.text, false);
}

void fs_fatal_late(const char *call, int culprit, const char *format, ...)
{
    fs_error error;
    FORMAT(error, format);
    conclude(failure_of(culprit) | FS_ABORT_STUCK | FS_ABORT_LATE, call, error.text, false);
}

void fs_failure_abort(const char *call, const char *reason)
{
    fs_error error;
    fs_error_format(&error, "The program has aborted the job%s%s", reason ? ": " : ".", reason ? reason : "");
    conclude(failure_of(fs_host_view.pe) | FS_ABORT_STUCK | FS_ABORT_REQUESTED, call, error.text, false);
}

void fs_fatal_deferring(const char *call, bool speaks, const fs_error *error)
{
    const uint64_t deadline = fs_clock_ns() + REPORTER_TIMEOUT_MS * UINT64_C(1000000);
    for (unsigned polls = 0; !speaks && fs_clock_ns() < deadline;)
        fs_wait_turn(call, &polls);
    fs_fatal(call, "%s", error->text);
}

void fs_fatal_together(const char *call, const char *format, ...)
{
    fs_error error;
    FORMAT(error, format);
    /* Near PEs elect a speaker among themselves, so this leaves it to those of PE 0. */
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
    conclude(FS_ABORT_EXIT | ((uint32_t)status & FS_ABORT_STATUS), by.name, NULL, true);
}

static _Noreturn void speak_for_kernel(const fs_fault *fault, bool may_exit)
{
    fs_error error;
    if (fault->kind == FS_FAULT_EXIT)
        conclude(FS_ABORT_EXIT | ((uint32_t)fault->value[0] & FS_ABORT_STATUS), fault->call, NULL, may_exit);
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
        speak_for_kernel(&kernels->fault, may_exit);
}

bool fs_has_abort_status(void)
{
    return fs_rt.node->abort_status != 0;
}

bool fs_is_ending(void)
{
    return life.ending;
}

void fs_end_if_over(void)
{
    if (life.process && !is_ending_thread)
        end_if_over(true);
}

void fs_end_if_failed(void)
{
    if (life.process && fs_rt.node->abort_status & FS_ABORT_FAILED)
        fs_end_if_over();
}

void fs_end_even_in_handler(void)
{
    if (life.process)
        end_if_over(true);
}

static void end_at_exit(void *unused)
{
    (void)unused;
    end_if_over(false);
}

static void linger(void *unused)
{
    (void)unused;
    fs_far_teardown();
}

/* A program that runs on to its end during the grace must not report success, unless it handles errors. */
static void at_exit(int status, void *unused)
{
    (void)unused;
    life.exit_status = status;
    if (fs_in_job() && !is_ending_thread)
        fs_recovery_try(end_at_exit, NULL);
}

/* A destructor, because it runs after the program's exit handlers, any of which may still finalize. */
__attribute__((destructor)) static void leave(void)
{
    const bool is_over = !fs_in_job() || fs_recovery_has_failed();
    if (fs_recovery_has_failed() && life.exit_status) { /* the others may be in their next init */
        flush(stdout), flush(stderr);
        fs_bootstrap_abort(life.exit_status);
    } else if (is_over || life.ending || life.exit_status) { /* they end by themselves, and say why */
        fs_bootstrap_leave();
    }
    if (is_over)
        return;
    fs_rt.control_block->exit_status = life.exit_status & FS_ABORT_STATUS;
    fs_rt.control_block->has_left = true; /* releases the status to the sentries */
    if (!fs_host_view.networked)
        fs_query_mark_left(fs_rt.control_block);
    if (life.ending)
        return;
    life.is_exiting = true;
    if (fs_host_view.networked && life.exit_status == 0)
        fs_recovery_try(linger, NULL);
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
    life.has_wound_down = false;
    life.process = getpid();
    life.spoken_for = "";
}

void fs_failure_close(void)
{
    life.process = 0;
}
