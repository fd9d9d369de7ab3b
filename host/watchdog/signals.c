/* Handles terminating signals, because under MPS a process that dies with live kernels can fault the GPU's
 * other clients. As after a failure, the handler stops the program's threads, sets the abort word and waits.
 * It then dies of the same signal. It does all this itself, with async-signal-safe calls, since the watchdog
 * may be blocked by the program. */
#include "host/watchdog/signals.h"
#include "host/watchdog/freeze.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

enum { SIGNALS = 6 };

static struct {
    void (*_Atomic abort_kernels)(void);
    _Atomic pid_t process; /* a forked child has the handler, but not the kernels */
    atomic_bool is_dying;
} signals;

static int signal_at(int index)
{
    const int numbers[SIGNALS] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, FS_SIGNAL_BEFORE_KILL};
    return numbers[index];
}

static bool has_action(int number, void (*handler)(int))
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == handler;
}

static void set_action(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler};
    sigfillset(&action.sa_mask); /* a failure's freeze must not stop the handler */
    sigaction(number, &action, NULL);
}

static void stop_kernels(void)
{
    while (atomic_exchange(&signals.is_dying, true)) /* another thread's handler will end the process */
        pause();
    fs_freeze_program();
    (*signals.abort_kernels)(); /* after the freeze, so that finalize cannot free what it writes to */
}

static void terminate(int number)
{
    sigset_t only;
    if (!has_action(number, terminate)) /* chained from a handler that the program installed later */
        return;
    if (signals.process == getpid())
        stop_kernels();
    set_action(number, SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    _exit(128 + number); /* PID 1 of a container survives the raise */
}

void fs_signals_open(void (*abort_kernels)(void))
{
    signals.abort_kernels = abort_kernels;
    signals.process = getpid();
    for (int i = 0; i < SIGNALS; i++)
        if (has_action(signal_at(i), SIG_DFL))
            set_action(signal_at(i), terminate);
}

void fs_signals_close(void)
{
    for (int i = 0; i < SIGNALS; i++)
        if (has_action(signal_at(i), terminate))
            set_action(signal_at(i), SIG_DFL);
}
