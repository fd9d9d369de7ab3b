/* Runs each PE's watchdog thread, which counts the ticks. It also ends the job when the node's wake word
 * announces an abort status, which the program would miss outside a wait, and when a kernel has left a fault
 * in pinned memory. */
#include "host/watchdog/watchdog.h"
#include "host/core/failure.h"
#include "host/core/platform.h"
#include "host/watchdog/hang_detector.h"
#include "host/watchdog/liveness.h"
#include "host/watchdog/signals.h"
#include "host/watchdog/status_query.h"
#include "util/clock.h"
#include "util/thread.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { TICK_NS = FS_TICK_MS * 1000000, EXIT_GRACE_MS = 20 };

_Atomic uint32_t fs_tick = 1; /* tick 0 marks a wait record that was never used */

static struct {
    pthread_t thread;
    _Atomic bool is_running, stop, is_asked;
    fs_status *_Atomic kernels;
} watchdog;

void fs_watchdog_wake(void)
{
    atomic_fetch_add(&fs_rt.node->wake_word, 1);
    syscall(SYS_futex, &fs_rt.node->wake_word, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

fs_status *fs_watchdog_kernels(void)
{
    return watchdog.kernels;
}

bool fs_watchdog_is_asked(void)
{
    return atomic_exchange(&watchdog.is_asked, false);
}

void fs_watchdog_next_tick(void)
{
    fs_status *kernels = watchdog.kernels;
    const uint32_t tick = ++fs_tick;
    if (kernels)
        fs_store(&kernels->tick, tick, 4);
}

static void tick_loop(void *unused)
{
    (void)unused;
    for (uint64_t due = fs_clock_ns() + TICK_NS;;) {
        const uint32_t seen = fs_rt.node->wake_word;
        /* Give one of the program's own threads time to notice a global exit and run the exit handlers. */
        if (fs_rt.node->abort_status & FS_ABORT_EXIT)
            fs_clock_sleep_us(EXIT_GRACE_MS * 1000L);
        fs_end_if_over();
        if (watchdog.stop)
            break;
        const uint64_t now = fs_clock_ns();
        if (now < due) {
            syscall(SYS_futex, &fs_rt.node->wake_word, FUTEX_WAIT, seen,
                    &(struct timespec){0, (long)(due - now)}, NULL, 0);
            continue;
        }
        due = now - due < TICK_NS / 2 ? due + TICK_NS : now + TICK_NS;
        fs_liveness_check();
        fs_hang_check(fs_watchdog_is_asked());
        fs_watchdog_next_tick();
    }
}

static void *watchdog_main(void *unused)
{
    fs_liveness_heartbeat(true);
    watchdog.is_running = true;
    fs_recovery_try(tick_loop, NULL);
    fs_liveness_heartbeat(false);
    for (uint32_t seen = fs_rt.node->wake_word; !watchdog.stop;
         seen = fs_rt.node->wake_word) /* in the error state */
        syscall(SYS_futex, &fs_rt.node->wake_word, FUTEX_WAIT, seen, NULL, NULL, 0);
    return unused;
}

static void on_sigusr2(int number)
{
    (void)number;
    watchdog.is_asked = true;
}

/* The handler stays after finalize, so that a signal meant for a stuck PE does not kill one that has
 * finished. */
void fs_watchdog_listen(void)
{
    struct sigaction action;
    watchdog.is_asked = false;
    if (sigaction(SIGUSR2, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_sigusr2, .sa_flags = SA_RESTART}, NULL);
}

int fs_watchdog_start(fs_error *error)
{
    fs_rt.node = (fs_control_block *)((char *)fs_rt.control_block -
                                      (size_t)fs_rt.layout.near.place * fs_host_view.stride);
    watchdog.stop = watchdog.is_running = false;
    fs_liveness_prepare();
    fs_query_publish(NULL, 0, 0);
    fs_failure_open();
    if (fs_thread_start(&watchdog.thread, watchdog_main, NULL, error)) {
        fs_failure_close();
        return -1;
    }
    while (!watchdog.is_running) /* other PEs' liveness threads must find the heartbeat locked */
        sched_yield();
    return 0;
}

void fs_watchdog_watch_kernels(fs_status *status)
{
    status->tick = fs_tick;
    watchdog.kernels = status;
    fs_signals_open(&status->abort);
}

void fs_watchdog_stop(void)
{
    if (!fs_in_job())
        return;
    watchdog.stop = true;
    fs_watchdog_wake();
    pthread_join(watchdog.thread, NULL);
    fs_liveness_stop();
    fs_hang_close();
    fs_failure_close();
    fs_signals_close();
    watchdog.kernels = NULL;
}
