/* The thread that watches over a PE. It ends the job when the node's bell rings, for when the program is in
 * no wait, and when a kernel has left a fault in pinned memory. It also counts the rounds. */
#include "host/watchdog/watchdog.h"
#include "host/core/platform.h"
#include "host/watchdog/failure.h"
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

enum { ROUND_NS = FS_TICK_MS * 1000000, BYSTANDER_MS = 20 };

_Atomic uint32_t fs_tick = 1; /* 0 is that of a witness that was never taken */

static struct {
    pthread_t thread;
    _Atomic bool runs, stop, is_asked;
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
    const uint32_t round = ++fs_tick;
    if (kernels)
        fs_store(&kernels->round, round, 4);
}

static void go_rounds(void *unused)
{
    (void)unused;
    for (uint64_t due = fs_clock_ns() + ROUND_NS;;) {
        const uint32_t rung = fs_rt.node->wake_word;
        /* A global exit is better left to a thread of the program's own, if one is about to notice. */
        if (fs_rt.node->abort_status & FS_ABORT_EXIT)
            fs_clock_sleep_us(BYSTANDER_MS * 1000L);
        fs_end_if_over();
        if (watchdog.stop)
            break;
        const uint64_t now = fs_clock_ns();
        if (now < due) {
            syscall(SYS_futex, &fs_rt.node->wake_word, FUTEX_WAIT, rung,
                    &(struct timespec){0, (long)(due - now)}, NULL, 0);
            continue;
        }
        due = now - due < ROUND_NS / 2 ? due + ROUND_NS : now + ROUND_NS;
        fs_liveness_check();
        fs_hang_check(fs_watchdog_is_asked());
        fs_watchdog_next_tick();
    }
}

static void *watch(void *unused)
{
    fs_liveness_heartbeat(true);
    watchdog.runs = true;
    fs_recovery_try(go_rounds, NULL);
    fs_liveness_heartbeat(false);
    for (uint32_t rung = fs_rt.node->wake_word; !watchdog.stop;
         rung = fs_rt.node->wake_word) /* in the error state */
        syscall(SYS_futex, &fs_rt.node->wake_word, FUTEX_WAIT, rung, NULL, NULL, 0);
    return unused;
}

static void ask(int number)
{
    (void)number;
    watchdog.is_asked = true;
}

/* The handler stays after finalize, so that a signal meant for a stuck PE does not kill one that is through.
 */
void fs_watchdog_listen(void)
{
    struct sigaction action;
    watchdog.is_asked = false;
    if (sigaction(SIGUSR2, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        sigaction(SIGUSR2, &(struct sigaction){.sa_handler = ask, .sa_flags = SA_RESTART}, NULL);
}

int fs_watchdog_start(fs_error *error)
{
    fs_rt.node = (fs_control_block *)((char *)fs_rt.control_block -
                                      (size_t)fs_rt.layout.near.place * fs_host_view.stride);
    watchdog.stop = watchdog.runs = false;
    fs_liveness_prepare();
    fs_query_publish(NULL, 0, 0);
    fs_failure_open();
    if (fs_thread_start(&watchdog.thread, watch, NULL, error)) {
        fs_failure_close();
        return -1;
    }
    while (!watchdog.runs) /* another PE's sentry must find the pulse held */
        sched_yield();
    return 0;
}

void fs_watchdog_watch_kernels(fs_status *status)
{
    status->round = fs_tick;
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
