/* Detects at once that a near PE's process has ended, and finds out how. Each PE's watchdog holds a robust
 * mutex, its heartbeat. Each PE's liveness thread blocks on the heartbeat of the next live PE.
 *
 * Only a known failure ends the job from here. A PE that ends in any other way is marked as having left, and
 * hang_detector.c decides whether the others still need it: programs exit without finalize, and Python's
 * child processes even call _exit. */
#include "host/watchdog/liveness.h"
#include "host/core/failure.h"
#include "host/core/locality.h"
#include "host/core/platform.h"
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

/* The delay before reporting an exit that the other PEs may be about to make too, as after a usage error or
 * Ctrl-C. */
enum { GRACE_TICKS = 5 };
enum { UNKNOWN = -1 }; /* an exit status that could not be found */

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434 /* on every architecture */
#endif

static struct {
    pthread_t thread;
    bool is_running;
    int pidfd; /* of the PE that it watches, or -1 */
    _Atomic bool stop;
    sem_t released;
} liveness;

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

/* `result` is that of an attempt to lock the heartbeat. A dead owner's mutex is made consistent, since
 * glibc's trylock leaves an unrecoverable one locked. */
static bool found_dead(fs_control_block *theirs, int result)
{
    if (result == EOWNERDEAD) {
        theirs->has_ended = true;
        pthread_mutex_consistent(&theirs->heartbeat);
    }
    if (result == 0 || result == EOWNERDEAD)
        pthread_mutex_unlock(&theirs->heartbeat);
    return theirs->has_ended;
}

bool fs_has_ended(int local_index)
{
    fs_control_block *theirs = fs_control_block_of(local_index);
    return theirs->has_ended || found_dead(theirs, pthread_mutex_trylock(&theirs->heartbeat));
}

/* Linux 6.15 and later keep the exit status for any holder of a pidfd, even once the process has been
 * reaped. */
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

/* The exit status, as waitpid would give it. /proc shows it until the parent has reaped the process. */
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
    return field ? (int)strtol(field, NULL, 10) : status_by_pidfd(liveness.pidfd);
}

static void drop_pidfd(void)
{
    if (liveness.pidfd >= 0)
        close(liveness.pidfd);
    liveness.pidfd = -1;
}

static void take_pidfd(int place)
{
    const fs_control_block *theirs = fs_control_block_of(fs_host_view.pe + place - fs_rt.layout.near.place);
    drop_pidfd();
    if (shares_pid_space(theirs))
        liveness.pidfd = (int)syscall(SYS_pidfd_open, theirs->pid, 0);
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

static bool may_end_all_pes(int status)
{
    const int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return !number || number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT ||
           number == SIGPIPE;
}

static void handle_dead_peer(int pe, fs_control_block *theirs)
{
    const int status = status_of(theirs);
    uint64_t none = 0;
    if (status > 0 && !may_end_all_pes(status) && !fs_has_abort_status())
        report(pe, status);
    /* Kept in shared memory, since this PE may be the next to die. */
    if (status > 0)
        fs_rt.node->dead_peer = (uint64_t)pe << 32 | (uint32_t)status;
    else if (status == UNKNOWN)
        atomic_compare_exchange_strong(&fs_rt.node->dead_peer, &none, (uint64_t)pe << 32 | (uint32_t)status);
    fs_query_mark_left(theirs);
}

static void watch_peers(void *unused)
{
    (void)unused;
    const fs_neighbours *near = &fs_rt.layout.near;
    for (int place = (near->place + 1) % near->count; place != near->place && !liveness.stop;) {
        fs_control_block *theirs = fs_control_block_of(fs_host_view.pe + place - near->place);
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += FS_TICK_MS * 1000000L;
        until.tv_sec += until.tv_nsec / 1000000000, until.tv_nsec %= 1000000000;
        const int result = pthread_mutex_timedlock(&theirs->heartbeat, &until);
        if (found_dead(theirs, result))
            handle_dead_peer(near->pes[place], theirs);
        else if (result != ETIMEDOUT) /* it has finalized, so all PEs will */
            break;
        if (theirs->has_ended)
            take_pidfd(place = (place + 1) % near->count);
    }
}

static void *liveness_main(void *unused)
{
    fs_recovery_try(watch_peers, NULL);
    while (sem_wait(&liveness.released)) /* or TSan reports a thread leak if there is no finalize */
        continue;
    return unused;
}

void fs_liveness_start(const char *call)
{
    fs_error error;
    liveness.stop = false;
    if (fs_rt.layout.near.count == 1)
        return;
    sem_init(&liveness.released, 0, 0);
    liveness.pidfd = -1;
    take_pidfd((fs_rt.layout.near.place + 1) % fs_rt.layout.near.count);
    if (fs_thread_start(&liveness.thread, liveness_main, NULL, &error))
        fs_fatal(call, "%s", error.text);
    liveness.is_running = true;
}

void fs_liveness_stop(void)
{
    liveness.stop = true;
    if (liveness.is_running) {
        sem_post(&liveness.released);
        pthread_join(liveness.thread, NULL);
        drop_pidfd();
    }
    liveness.is_running = false;
}

/* An exit with an unknown status may be a clean one, so it is reported only if this PE is waiting or can
 * recover. */
void fs_liveness_check(void)
{
    const uint64_t dead_peer = fs_rt.node->dead_peer;
    const int status = (int)(uint32_t)dead_peer;
    if (dead_peer && ++fs_rt.grace_ticks > GRACE_TICKS &&
        (status != UNKNOWN || fs_recovery_is_on() || fs_rt.control_block->oldest_wait > GRACE_TICKS))
        report((int)(dead_peer >> 32), status);
}
