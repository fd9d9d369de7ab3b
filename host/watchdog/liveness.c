/* Notices at once that a near PE's process has ended, and finds out how. Each PE's watcher holds a robust
 * mutex, its pulse, and each sentry sleeps on the pulse of the next PE that lives.
 *
 * Only a known failure ends the job from here. A PE that ends in another way has left, and hang_detector.c
 * judges whether the others still need it: programs end without finalize, and Python's child processes even
 * by _exit. */
#include "host/watchdog/liveness.h"
#include "host/core/locality.h"
#include "host/core/platform.h"
#include "host/watchdog/failure.h"
#include "host/watchdog/status_query.h"
#include "host/watchdog/watchdog.h"
#include "util/file.h"
#include "util/thread.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* For an end that the others may be about to meet too, as after a usage error or Ctrl-C. */
enum { GRACE_ROUNDS = 5 };
enum { UNKNOWN = -1 }; /* as a status */

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434 /* on every architecture */
#endif

static struct {
    pthread_t thread;
    bool runs;
    int pidfd; /* of the PE that it watches, or -1 */
    _Atomic bool stop;
    sem_t released;
} sentry;

static uint64_t own_pid_space(void)
{
    struct stat space;
    return stat("/proc/self/ns/pid", &space) == 0 ? space.st_ino : 0;
}

void fs_liveness_prepare(void)
{
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&fs_rt.control_block->heartbeat, &robust);
    pthread_mutexattr_destroy(&robust);
    fs_rt.control_block->pid = getpid(), fs_rt.control_block->pid_space = own_pid_space();
}

void fs_liveness_heartbeat(bool alive)
{
    (alive ? pthread_mutex_lock : pthread_mutex_unlock)(&fs_rt.control_block->heartbeat);
}

/* Takes the result of an attempt on a pulse. It is mended, since glibc's trylock leaves a broken one locked.
 */
static bool felt_end(fs_control_block *theirs, int result)
{
    if (result == EOWNERDEAD) {
        theirs->has_ended = true;
        pthread_mutex_consistent(&theirs->heartbeat);
    }
    if (result == 0 || result == EOWNERDEAD)
        pthread_mutex_unlock(&theirs->heartbeat);
    return theirs->has_ended;
}

bool fs_has_ended(int alias)
{
    fs_control_block *theirs = fs_control_block_of(alias);
    return theirs->has_ended || felt_end(theirs, pthread_mutex_trylock(&theirs->heartbeat));
}

/* Linux 6.15 and later keep it for whoever holds a pidfd, even once the process has been reaped. */
static int status_by_pidfd(int pidfd)
{
    enum { WANTS_EXIT = 1 << 3 };
    struct {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t exit_code;
    } info = {.mask = WANTS_EXIT}; /* the first version of struct pidfd_info */
    return ioctl(pidfd, _IOWR(0xff, 11, info), &info) == 0 && info.mask & WANTS_EXIT ? info.exit_code
                                                                                     : UNKNOWN;
}

static bool shares_pid_space(const fs_control_block *theirs)
{
    return theirs->pid_space == fs_rt.control_block->pid_space;
}

/* As waitpid would give it. /proc shows it until the parent has reaped the process. */
static int status_of(const fs_control_block *theirs)
{
    char path[32], line[2048];
    if (theirs->has_left)
        return W_EXITCODE(theirs->exit_status, 0);
    snprintf(path, sizeof path, "/proc/%d/stat", theirs->pid);
    fs_read_line(path, line, sizeof line);
    const char *field = shares_pid_space(theirs) ? strrchr(line, ')') : NULL;
    for (int number = 2; field && number < 52; number++) /* exit_code, in proc(5) */
        field = strchr(field + 1, ' ');
    return field ? (int)strtol(field, NULL, 10) : status_by_pidfd(sentry.pidfd);
}

static void drop_pidfd(void)
{
    if (sentry.pidfd >= 0)
        close(sentry.pidfd);
    sentry.pidfd = -1;
}

static void take_pidfd(int place)
{
    const fs_control_block *theirs = fs_control_block_of(fs_host_view.pe + place - fs_rt.layout.near.place);
    drop_pidfd();
    if (shares_pid_space(theirs))
        sentry.pidfd = (int)syscall(SYS_pidfd_open, theirs->pid, 0);
}

static _Noreturn void report(int pe, int status)
{
    static const char call[] = "watching the job";
    if (status == UNKNOWN)
        fs_fatal_stuck(call, pe, "%s was killed or has called _exit. Look for the cause in its output.",
                       fs_pe_name(pe).text);
    if (WIFSIGNALED(status))
        fs_fatal_stuck(call, pe, "%s was killed by signal %d (%s). %s", fs_pe_name(pe).text, WTERMSIG(status),
                       strsignal(WTERMSIG(status)),
                       WTERMSIG(status) == SIGKILL
                           ? "If nobody sent that, look in dmesg for a lack of memory."
                           : "Look for the cause in its output.");
    fs_fatal_stuck(call, pe, "%s exited with status %d. Look for the cause in its output.",
                   fs_pe_name(pe).text, WEXITSTATUS(status));
}

static bool may_be_shared(int status)
{
    const int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return !number || number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT ||
           number == SIGPIPE;
}

static void mourn(int pe, fs_control_block *theirs)
{
    const int status = status_of(theirs);
    uint64_t none = 0;
    if (status > 0 && !may_be_shared(status) && !fs_has_abort_status())
        report(pe, status);
    /* In shared memory, since this PE may be the next to go. */
    if (status > 0)
        fs_rt.node->dead_peer = (uint64_t)pe << 32 | (uint32_t)status;
    else if (status == UNKNOWN)
        atomic_compare_exchange_strong(&fs_rt.node->dead_peer, &none, (uint64_t)pe << 32 | (uint32_t)status);
    fs_query_mark_left(theirs);
}

static void guard(void *unused)
{
    (void)unused;
    const fs_neighbours *near = &fs_rt.layout.near;
    for (int place = (near->place + 1) % near->count; place != near->place && !sentry.stop;) {
        fs_control_block *theirs = fs_control_block_of(fs_host_view.pe + place - near->place);
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += FS_TICK_MS * 1000000L;
        until.tv_sec += until.tv_nsec / 1000000000, until.tv_nsec %= 1000000000;
        const int result = pthread_mutex_timedlock(&theirs->heartbeat, &until);
        if (felt_end(theirs, result))
            mourn(near->pes[place], theirs);
        else if (result != ETIMEDOUT) /* it has finalized, and so will all */
            break;
        if (theirs->has_ended)
            take_pidfd(place = (place + 1) % near->count);
    }
}

static void *stand_guard(void *unused)
{
    fs_recovery_try(guard, NULL);
    while (sem_wait(&sentry.released)) /* or TSan would tell a program that never finalizes of a leak */
        continue;
    return unused;
}

void fs_liveness_start(const char *call)
{
    fs_error error;
    sentry.stop = false;
    if (fs_rt.layout.near.count == 1)
        return;
    sem_init(&sentry.released, 0, 0);
    sentry.pidfd = -1;
    take_pidfd((fs_rt.layout.near.place + 1) % fs_rt.layout.near.count);
    if (fs_thread_start(&sentry.thread, stand_guard, NULL, &error))
        fs_fatal(call, "%s", error.text);
    sentry.runs = true;
}

void fs_liveness_stop(void)
{
    sentry.stop = true;
    if (sentry.runs) {
        sem_post(&sentry.released);
        pthread_join(sentry.thread, NULL);
        drop_pidfd();
    }
    sentry.runs = false;
}

/* An end whose status is unknown may be a clean one, so it counts only for a PE that waits, or that can
 * recover. */
void fs_liveness_check(void)
{
    const uint64_t dead_peer = fs_rt.node->dead_peer;
    const int status = (int)(uint32_t)dead_peer;
    if (dead_peer && ++fs_rt.rounds_of_grace > GRACE_ROUNDS &&
        (status != UNKNOWN || fs_recovery_is_on() || fs_rt.control_block->oldest_wait > GRACE_ROUNDS))
        report((int)(dead_peer >> 32), status);
}
