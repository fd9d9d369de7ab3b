/* The proxy thread, which makes network progress while the program computes, and the lock around the net.
 *
 * A program thread that is waiting makes progress itself, which saves two thread switches per message; the
 * proxy then backs off and polls only occasionally. With no such thread, the proxy spins briefly and then
 * sleeps on the network's descriptors. Kernels cannot wake it, so with a GPU each sleep is short. */
#include "host/remote/proxy.h"
#include "host/core/failure.h"
#include "util/clock.h"
#include "util/thread.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    SPIN_NS = 50000,
    KERNEL_SPIN_NS = 2000000,
    /* The proxy's sleep while program threads make progress. A batched put may wait for the whole sleep. */
    BACK_OFF_NS = 200000,
    /* That sleep grows to this while every poll finds a waiting thread, since a poll takes its core. */
    MOST_BACK_OFF_NS = 3200000,
    WAITING_NS = 50000,
    /* With a GPU, its sleeps are short until it has been idle for some seconds. Each takes the core for a few
     * microseconds, so they are less short if the program has no other. */
    KERNEL_SLEEP_NS = 10000,
    ONE_CORE_SLEEP_NS = 50000,
    IDLE_SLEEP_NS = 4000000,
    IDLE_SECONDS = 5,
    /* A yield that takes this long has met a thread that spins. Only a sleep gets the core back promptly. */
    SLOW_YIELD_NS = 500000,
    CROWDED_SLEEP_NS = 5000,
    CROWDED_NS = 100000000
};

static const char proxy_call[] = "the network";

typedef struct fs_proxy {
    LIST_ENTRY(fs_proxy) link;
    pthread_mutex_t lock;
    fs_net *net; /* NULL once the proxy has stopped */
    pthread_t thread;
    int wake_fd;
    bool is_sleeping, has_one_core;
    _Atomic bool stop, has_kernels, was_helped, is_abandoned;
    _Atomic unsigned waiters;   /* threads waiting for the lock; pollers give way to them */
    _Atomic uint64_t last_wait; /* a time, in nanoseconds */
} fs_proxy;

/* Those of all the process's jobs, for a fork. */
static LIST_HEAD(, fs_proxy) proxies;
static pthread_mutex_t proxies_lock = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local bool is_proxy, has_abandoned;

static void wake_proxy(fs_proxy *proxy)
{
    if (proxy->is_sleeping)
        eventfd_write(proxy->wake_fd, 1);
    proxy->is_sleeping = false;
}

static void lock(fs_proxy *proxy)
{
    if (pthread_mutex_trylock(&proxy->lock) == 0)
        return;
    proxy->waiters++;
    /* Spin first: a progress call is shorter than a sleep and a wake-up, unless its thread has lost its
     * core. */
    for (int tries = 0; pthread_mutex_trylock(&proxy->lock); tries++) {
        if (tries == 100) {
            pthread_mutex_lock(&proxy->lock);
            break;
        }
        sched_yield();
    }
    proxy->waiters--;
}

static void unlock(fs_proxy *proxy)
{
    pthread_mutex_unlock(&proxy->lock);
}

static bool try_lock(fs_proxy *proxy)
{
    return proxy->waiters == 0 && pthread_mutex_trylock(&proxy->lock) == 0;
}

fs_net *fs_proxy_enter(fs_job *job)
{
    fs_proxy *proxy = job->proxy;
    if (!proxy)
        return NULL;
    lock(proxy);
    /* Either the process is exiting, and its libraries are being torn down, or the net has halted. */
    while (proxy->net && proxy->is_abandoned && !has_abandoned) {
        unlock(proxy);
        if (!fs_check_job_in_wait(job))
            return NULL;
        usleep(1000000);
        lock(proxy);
    }
    fs_net *net = proxy->net;
    if (!net)
        unlock(proxy);
    return net;
}

/* Wakes the proxy, since this thread may have consumed the event that it sleeps on, or left it work. */
void fs_proxy_leave(fs_job *job)
{
    fs_proxy *proxy = job->proxy;
    if (!is_proxy)
        atomic_store_explicit(&proxy->was_helped, true, memory_order_relaxed);
    wake_proxy(proxy);
    unlock(proxy);
}

/* Polls the net once. Called with the lock, which it releases. Returns whether anything happened. */
static bool progress(fs_job *job, const char *call)
{
    fs_proxy *proxy = job->proxy;
    fs_error error;
    const int result = fs_net_progress(proxy->net);
    if (result < 0)
        fs_error_format(&error, "%s", fs_net_error(proxy->net));
    const fs_abort_notice *notice = fs_net_abort_notice(proxy->net);
    const uint32_t abort_status = notice ? notice->status : 0;
    if (notice)
        fs_failure_share_cause(job, notice->cause.text);
    const int lost = fs_net_lost(proxy->net);
    fs_tagged_message *message = fs_net_take_service(proxy->net);
    fs_proxy_leave(job);

    if (abort_status)
        fs_failure_adopt(job, abort_status);
    else if (result < 0 && lost >= 0)
        fs_fatal_blaming(job, call, FS_LOST, lost, "%s", error.text);
    else if (result < 0)
        fs_fatal(job, call, "%s", error.text);
    const bool worked = result > 0 || message;
    if (message)
        fs_process.handlers.serve(job, message);
    free(message);
    if (worked)
        atomic_store_explicit(&job->far.last_work, fs_clock_ns(), memory_order_relaxed);
    return worked;
}

static bool try_progress(fs_job *job, const char *call)
{
    fs_proxy *proxy = job->proxy;
    if (!proxy || !try_lock(proxy))
        return false;
    if (proxy->net && !proxy->is_abandoned)
        return progress(job, call);
    unlock(proxy);
    return false;
}

bool fs_proxy_help(fs_job *job, const char *call)
{
    fs_proxy *proxy = job->proxy;
    if (proxy)
        atomic_store_explicit(&proxy->last_wait, fs_clock_ns(), memory_order_relaxed);
    return try_progress(job, call ? call : proxy_call);
}

fs_net *fs_proxy_try_enter(fs_job *job)
{
    fs_proxy *proxy = job->proxy;
    for (int tries = 0; proxy && tries < 20; tries++, usleep(100)) {
        if (pthread_mutex_trylock(&proxy->lock))
            continue;
        if (proxy->net && !proxy->is_abandoned)
            return proxy->net;
        unlock(proxy);
        break;
    }
    return NULL;
}

void fs_proxy_leave_idle(fs_job *job)
{
    unlock(job->proxy);
}

/* `most` is in nanoseconds, or negative for no limit. */
static void sleep_on_events(fs_job *job, int64_t most)
{
    fs_proxy *proxy = job->proxy;
    int fds[2] = {-1, -1};
    eventfd_t wakeups;
    lock(proxy);
    const int limit = proxy->is_abandoned ? -1 : fs_net_arm(proxy->net, fds);
    /* Another thread may have left work since this one last polled. */
    proxy->is_sleeping = limit != 0 && !proxy->stop && !atomic_exchange(&proxy->was_helped, false);
    const bool sleeps = proxy->is_sleeping;
    unlock(proxy);
    if (!sleeps) {
        sched_yield();
        return;
    }
    if (limit > 0 && (most < 0 || limit * INT64_C(1000000) < most))
        most = limit * INT64_C(1000000);
    struct pollfd watched[] = {{proxy->wake_fd, POLLIN, 0}, {fds[0], POLLIN, 0}, {fds[1], POLLIN, 0}};
    ppoll(watched, 3, most < 0 ? NULL : &(struct timespec){most / 1000000000, most % 1000000000}, NULL);
    if (watched[0].revents)
        eventfd_read(proxy->wake_fd, &wakeups);
    lock(proxy);
    proxy->is_sleeping = false;
    unlock(proxy);
}

/* For a proxy that serves kernels, and has found no work. Returns until when its core counts as crowded. */
static uint64_t wait_for_kernels(fs_job *job, unsigned spins, uint64_t crowded_until)
{
    const uint64_t last = job->far.last_work, now = fs_clock_ns(), idle = now - last;
    if (idle > KERNEL_SPIN_NS) {
        sleep_on_events(job, idle > IDLE_SECONDS * UINT64_C(1000000000) ? IDLE_SLEEP_NS
                             : job->proxy->has_one_core                 ? ONE_CORE_SLEEP_NS
                                                                        : KERNEL_SLEEP_NS);
    } else if (now < crowded_until) {
        sleep_on_events(job, CROWDED_SLEEP_NS);
    } else if (spins % 16 == 0) {
        sched_yield();
        return fs_clock_ns() - now > SLOW_YIELD_NS ? now + CROWDED_NS : 0;
    }
    return crowded_until;
}

static void *proxy_main(void *argument)
{
    fs_job *job = fs_current_job = argument;
    fs_proxy *proxy = job->proxy;
    size_t back_off = BACK_OFF_NS / 2;
    uint64_t crowded_until = 0;
    is_proxy = true, proxy->has_one_core = fs_thread_has_one_core();
    prctl(PR_SET_TIMERSLACK, 1000); /* the default would add 50 us to each sleep */
    for (unsigned spins = 0; !proxy->stop; spins++) {
        /* Read before polling, since the waiter has no core during the poll. */
        const uint64_t last_wait = proxy->last_wait;
        const bool finds_waiter = !proxy->has_kernels && fs_clock_ns() - last_wait < WAITING_NS;
        const bool worked = try_progress(job, proxy_call);
        if (!proxy->has_kernels && atomic_exchange(&proxy->was_helped, false)) {
            back_off = finds_waiter ? fs_min(2 * back_off, MOST_BACK_OFF_NS) : BACK_OFF_NS;
            usleep((useconds_t)(back_off / 1000));
            continue;
        }
        back_off = BACK_OFF_NS / 2;
        if (worked)
            continue;
        const uint64_t last = job->far.last_work; /* read before the clock, which must be later */
        if (proxy->has_kernels)
            crowded_until = wait_for_kernels(job, spins, crowded_until);
        else if (fs_clock_ns() - last > SPIN_NS)
            sleep_on_events(job, -1);
        else
            sched_yield();
    }
    return NULL;
}

static void close_net(fs_proxy *proxy)
{
    lock(proxy);
    fs_net *net = proxy->net;
    proxy->net = NULL;
    unlock(proxy);
    if (proxy->wake_fd >= 0)
        close(proxy->wake_fd);
    fs_net_close(net);
}

static void before_fork(void)
{
    pthread_mutex_lock(&proxies_lock);
    for (fs_proxy *proxy = LIST_FIRST(&proxies); proxy; proxy = LIST_NEXT(proxy, link))
        lock(proxy);
}

static void after_fork(void)
{
    for (fs_proxy *proxy = LIST_FIRST(&proxies); proxy; proxy = LIST_NEXT(proxy, link))
        unlock(proxy);
    pthread_mutex_unlock(&proxies_lock);
}

/* Connections that a child held open would hide its parent's death. */
static void in_child(void)
{
    for (fs_proxy *proxy = LIST_FIRST(&proxies); proxy; proxy = LIST_NEXT(proxy, link)) {
        if (proxy->net)
            fs_net_disown(proxy->net);
        proxy->net = NULL;
    }
    after_fork();
}

int fs_proxy_start(fs_job *job, fs_net *net, fs_error *error)
{
    static bool has_fork_handlers;
    fs_proxy *proxy = malloc(sizeof *proxy);
    if (!proxy) {
        fs_net_close(net);
        return fs_error_set(error, "Out of host memory.");
    }
    pthread_mutex_lock(&proxies_lock);
    has_fork_handlers = has_fork_handlers || pthread_atfork(before_fork, after_fork, in_child) == 0;
    *proxy = (fs_proxy){
        .lock = PTHREAD_MUTEX_INITIALIZER, .net = net, .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    const int cause = errno;
    LIST_INSERT_HEAD(&proxies, proxy, link);
    job->proxy = proxy;
    pthread_mutex_unlock(&proxies_lock);
    if (proxy->wake_fd < 0)
        fs_error_format(error, "Cannot make an eventfd: %s. Raise ulimit -n.", strerror(cause));
    else if (fs_thread_start(&proxy->thread, proxy_main, job, error) == 0)
        return 0;
    close_net(proxy);
    return -1;
}

/* A failed job's net is abandoned, and must be closed all the same. */
void fs_proxy_stop(fs_job *job)
{
    fs_proxy *proxy = job->proxy;
    if (!fs_proxy_enter(job)) {
        if (!proxy || !proxy->net)
            return;
        lock(proxy);
    }
    proxy->stop = true;
    fs_proxy_leave(job);
    pthread_join(proxy->thread, NULL);
    close_net(proxy);
}

void fs_proxy_free(fs_job *job)
{
    fs_proxy *proxy = job->proxy;
    pthread_mutex_lock(&proxies_lock);
    if (proxy)
        LIST_REMOVE(proxy, link);
    pthread_mutex_unlock(&proxies_lock);
    free(proxy);
}

void fs_proxy_watch_kernels(fs_job *job)
{
    fs_proxy *proxy = job->proxy;
    proxy->has_kernels = true;
    if (fs_proxy_enter(job))
        fs_proxy_leave(job);
}

void fs_proxy_expect_kernel(fs_job *job)
{
    const uint64_t now = fs_clock_ns();
    if (now - atomic_exchange(&job->far.last_work, now) > KERNEL_SPIN_NS / 2 && fs_proxy_enter(job))
        fs_proxy_leave(job);
}

bool fs_proxy_ignore_gpu_errors(fs_job *job)
{
    fs_net *net = fs_job_is_running(job) && !fs_process.is_ending ? fs_proxy_enter(job) : NULL;
    if (net) {
        fs_net_ignore_gpu_errors(net);
        fs_proxy_leave(job);
    }
    return net != NULL;
}

static void send_abort(fs_job *job, uint32_t abort_status)
{
    fs_abort_notice notice = {abort_status, {""}};
    fs_error_format(&notice.cause, "%s", fs_failure_shared_cause(job));
    fs_net_send_abort(job->proxy->net, &notice);
}

void fs_proxy_abandon(fs_job *job, uint32_t abort_status)
{
    fs_proxy *proxy = job->proxy;
    if (!proxy)
        return;
    has_abandoned = true;
    /* The lock's holder may be stuck in a driver, and the job must end all the same. */
    proxy->waiters++;
    for (int tries = 0; !proxy->is_abandoned && tries < 500; tries++, usleep(1000)) {
        if (pthread_mutex_trylock(&proxy->lock))
            continue;
        if (proxy->net && !proxy->is_abandoned && abort_status)
            send_abort(job, abort_status);
        proxy->is_abandoned = true;
        unlock(proxy);
        break;
    }
    proxy->waiters--;
}

void fs_proxy_halt(fs_job *job, uint32_t abort_status)
{
    fs_proxy *proxy = job->proxy;
    if (!proxy)
        return;
    lock(proxy);
    if (proxy->net && !proxy->is_abandoned)
        send_abort(job, abort_status);
    if (proxy->net)
        fs_net_halt(proxy->net);
    proxy->is_abandoned = true;
    has_abandoned = false;
    unlock(proxy);
}
