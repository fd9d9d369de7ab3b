/* The thread that keeps the network moving while the program computes, and the lock around the net.
 *
 * A thread of the program's that waits does that work itself, which spares two hand-overs a message; the
 * proxy then only looks in now and then. Left alone, it spins for a moment and sleeps on the network's
 * descriptors. Kernels cannot wake it, so with a GPU it sleeps for a small part of the time that it has been
 * idle.
 *
 * The proxy conducts a kernel's collective itself. One that comes meanwhile, of another team, goes to a
 * deputy. */
#include "host/remote/proxy.h"
#include "host/coll/conduct.h"
#include "host/remote/remote_rma.h"
#include "host/watchdog/failure.h"
#include "transports/engine/net.h"
#include "util/clock.h"
#include "util/thread.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    SPIN_NS = 50000,
    KERNEL_SPIN_NS = 2000000,
    NAP_NS = 200000, /* while the program's threads do the work, so also how long a put may be held back */
    LONG_NAP_NS = 3200000, /* what that grows to while each look finds one waiting, whose core a look takes */
    WAITING_NS = 50000,
    IDLE_SHARE = 32, /* so a kernel's first request after a pause is late by 3% of that pause */
    LONGEST_REST_NS = 20000000,
    LIVELY_NS = 2000000
};

static const char proxy_call[] = "the network";

typedef struct deputy {
    struct deputy *next;
    pthread_t thread;
    pthread_cond_t wake;
    int team; /* -1 while it has no work */
    unsigned kind;
} deputy;

static struct {
    pthread_mutex_t lock;
    fs_net *net;
    pthread_t thread;
    int wake_word;
    bool is_resting, is_conducting;
    deputy *deputies;
    _Atomic bool stop, has_kernels, was_helped, is_abandoned;
    _Atomic unsigned waiters;              /* for the lock, to whom pollers give way */
    _Atomic uint64_t last_work, last_wait; /* their times */
} proxy = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local bool is_proxy, has_abandoned;

static void rouse(void)
{
    if (proxy.is_resting)
        eventfd_write(proxy.wake_word, 1);
    proxy.is_resting = false;
}

static void lock(void)
{
    if (pthread_mutex_trylock(&proxy.lock) == 0)
        return;
    proxy.waiters++;
    for (int tries = 0; pthread_mutex_trylock(&proxy.lock); tries++) {
        if (tries ==
            100) { /* a turn is shorter than a sleep and a wake-up, unless its thread has lost its core */
            pthread_mutex_lock(&proxy.lock);
            break;
        }
        sched_yield();
    }
    proxy.waiters--;
}

static void unlock(void)
{
    pthread_mutex_unlock(&proxy.lock);
}

static bool try_lock(void)
{
    return proxy.waiters == 0 && pthread_mutex_trylock(&proxy.lock) == 0;
}

fs_net *fs_proxy_enter(void)
{
    lock();
    /* The process is on its way out, and its libraries with it; or the net has halted. */
    while (proxy.net && proxy.is_abandoned && !has_abandoned) {
        unlock();
        fs_end_even_in_handler();
        fs_clock_sleep_us(1000000);
        lock();
    }
    return proxy.net;
}

/* This thread may have taken the event that the proxy's sleep was to end on, or left it work. */
void fs_proxy_leave(void)
{
    if (!is_proxy)
        atomic_store_explicit(&proxy.was_helped, true, memory_order_relaxed);
    rouse();
    unlock();
}

static void stand_in(void *argument)
{
    deputy *self = argument;
    pthread_mutex_lock(&proxy.lock);
    while (!proxy.stop) {
        if (self->team < 0) {
            pthread_cond_wait(&self->wake, &proxy.lock);
            continue;
        }
        unlock();
        fs_conduct_for_kernel(self->team, self->kind);
        pthread_mutex_lock(&proxy.lock);
        self->team = -1;
    }
    unlock();
}

static void *deputise(void *self)
{
    fs_recovery_try(stand_in, self);
    return NULL;
}

static int delegate(int team, unsigned kind, fs_error *error)
{
    deputy *d = proxy.deputies;
    while (d && d->team >= 0)
        d = d->next;
    if (!d) {
        if (!(d = malloc(sizeof *d)))
            return fs_error_set(error, "Out of host memory.");
        *d = (deputy){.next = proxy.deputies, .wake = PTHREAD_COND_INITIALIZER};
        if (fs_thread_start(&d->thread, deputise, d, error)) {
            free(d);
            return -1;
        }
        proxy.deputies = d;
    }
    d->team = team, d->kind = kind;
    pthread_cond_signal(&d->wake);
    return 0;
}

/* Called with the lock, which it gives up. Returns whether anything happened. */
static bool turn(const char *call)
{
    fs_error error;
    int team, result = fs_net_progress(proxy.net);
    unsigned kind;
    if (result < 0)
        fs_error_format(&error, "%s", fs_net_error(proxy.net));
    while (result >= 0 && proxy.is_conducting && fs_net_take_collective(proxy.net, &team, &kind))
        result = delegate(team, kind, &error) ? -1 : 1;
    const uint32_t abort_status = fs_net_abort_status(proxy.net);
    const int lost = fs_net_lost(proxy.net);
    fs_tagged_message *note = fs_net_take_service(proxy.net);
    fs_proxy_leave();
    if (note)
        fs_hold(note);
    if (abort_status)
        fs_failure_adopt(abort_status);
    else if (result < 0 && lost >= 0)
        fs_fatal_stuck(call, lost, "%s", error.text);
    else if (result < 0)
        fs_fatal(call, "%s", error.text);
    const bool worked = result > 0 || note;
    if (note) {
        fs_far_serve(note);
        fs_free_held(note);
    }
    if (worked)
        atomic_store_explicit(&proxy.last_work, fs_clock_ns(), memory_order_relaxed);
    return worked;
}

static bool try_turn(const char *call)
{
    if (!try_lock())
        return false;
    if (proxy.net && !proxy.is_abandoned)
        return turn(call);
    unlock();
    return false;
}

bool fs_proxy_help(const char *call)
{
    atomic_store_explicit(&proxy.last_wait, fs_clock_ns(), memory_order_relaxed);
    return try_turn(call ? call : proxy_call);
}

bool fs_proxy_is_lively(void)
{
    const uint64_t last = proxy.last_work;
    return fs_clock_ns() - last < LIVELY_NS;
}

bool fs_proxy_find_stalled_peer(fs_stalled_peer *stalled_peer)
{
    int tries = 0;
    for (; tries < 20 && pthread_mutex_trylock(&proxy.lock); tries++)
        fs_clock_sleep_us(100);
    if (tries == 20)
        return false;
    const bool found = proxy.net && !proxy.is_abandoned && fs_net_find_stalled_peer(proxy.net, stalled_peer);
    unlock();
    return found;
}

static bool conduct(void)
{
    int team;
    unsigned kind;
    if (!proxy.has_kernels || !try_lock())
        return false;
    const bool found = proxy.is_conducting =
        !proxy.is_abandoned && fs_net_take_collective(proxy.net, &team, &kind);
    unlock();
    if (!found)
        return false;
    fs_conduct_for_kernel(team, kind);
    lock();
    proxy.is_conducting = false;
    unlock();
    proxy.last_work = fs_clock_ns();
    return true;
}

/* `most` is in nanoseconds, or negative for no limit. */
static void rest(int64_t most)
{
    int fds[2] = {-1, -1};
    eventfd_t rings;
    lock();
    const int limit = proxy.is_abandoned ? -1 : fs_net_rest(proxy.net, fds);
    /* Another thread may have left work since this one's last turn. */
    proxy.is_resting = limit != 0 && !proxy.stop && !atomic_exchange(&proxy.was_helped, false) &&
                       (proxy.is_abandoned || !fs_net_has_collective(proxy.net));
    const bool rests = proxy.is_resting;
    unlock();
    if (!rests) {
        sched_yield();
        return;
    }
    if (limit > 0 && (most < 0 || limit * INT64_C(1000000) < most))
        most = limit * INT64_C(1000000);
    struct pollfd watched[] = {{proxy.wake_word, POLLIN, 0}, {fds[0], POLLIN, 0}, {fds[1], POLLIN, 0}};
    ppoll(watched, 3, most < 0 ? NULL : &(struct timespec){most / 1000000000, most % 1000000000}, NULL);
    if (watched[0].revents)
        eventfd_read(proxy.wake_word, &rings);
    lock();
    proxy.is_resting = false;
    unlock();
}

static void keep_moving(void *unused)
{
    (void)unused;
    size_t nap = NAP_NS / 2;
    is_proxy = true;
    for (unsigned spins = 0; !proxy.stop; spins++) {
        const uint64_t last_wait = proxy.last_wait; /* before a turn, during which the waiter has no core */
        const bool finds_waiter = !proxy.has_kernels && fs_clock_ns() - last_wait < WAITING_NS;
        const bool worked = try_turn(proxy_call);
        if (conduct())
            continue;
        if (!proxy.has_kernels && atomic_exchange(&proxy.was_helped, false)) {
            nap = finds_waiter ? fs_min(2 * nap, LONG_NAP_NS) : NAP_NS;
            fs_clock_sleep_us((long)nap / 1000);
            continue;
        }
        nap = NAP_NS / 2;
        if (worked)
            continue;
        const uint64_t last = proxy.last_work, idle = fs_clock_ns() - last;
        if (idle > (proxy.has_kernels ? KERNEL_SPIN_NS : SPIN_NS))
            rest(proxy.has_kernels ? (int64_t)fs_min(idle / IDLE_SHARE, LONGEST_REST_NS) : -1);
        else if (!proxy.has_kernels || spins % 16 == 0)
            sched_yield();
    }
}

static void *serve(void *unused)
{
    while (!fs_recovery_try(keep_moving, NULL)) /* once the net has halted, it only rests */
        continue;
    return unused;
}

/* Connections that a child held open would hide its parent's death. */
static void in_child(void)
{
    if (proxy.net)
        fs_net_disown(proxy.net);
    proxy.net = NULL;
    unlock();
}

int fs_proxy_start(fs_net *net, fs_error *error)
{
    static bool registered;
    if (!registered)
        registered = pthread_atfork(lock, unlock, in_child) == 0;
    lock(); /* the watcher runs already */
    proxy.stop = false;
    proxy.has_kernels = false;
    proxy.is_abandoned = false;
    proxy.is_conducting = proxy.is_resting = false;
    proxy.net = net;
    unlock();
    proxy.wake_word = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (proxy.wake_word < 0)
        fs_error_format(error, "Cannot make an eventfd: %s. Raise ulimit -n.", strerror(errno));
    else if (fs_thread_start(&proxy.thread, serve, NULL, error) == 0)
        return 0;
    else
        close(proxy.wake_word);
    proxy.net = NULL;
    fs_net_close(net);
    return -1;
}

/* In the error state the net is abandoned, and must be closed all the same. */
static fs_net *enter_to_stop(void)
{
    if (!fs_recovery_is_on() || fs_is_ending())
        return fs_proxy_enter();
    lock();
    return proxy.net;
}

void fs_proxy_stop(void)
{
    fs_net *net = enter_to_stop();
    deputy *deputies = proxy.deputies;
    proxy.stop = true;
    proxy.deputies = NULL;
    for (deputy *d = deputies; d; d = d->next)
        pthread_cond_signal(&d->wake);
    fs_proxy_leave();
    if (!net)
        return;
    pthread_join(proxy.thread, NULL);
    for (deputy *next; deputies; deputies = next) {
        next = deputies->next;
        pthread_join(deputies->thread, NULL);
        free(deputies);
    }
    enter_to_stop();
    proxy.net = NULL;
    fs_proxy_leave();
    close(proxy.wake_word);
    fs_net_close(net);
}

void fs_proxy_watch_kernels(void)
{
    proxy.has_kernels = true;
    fs_proxy_expect_kernel();
}

void fs_proxy_expect_kernel(void)
{
    const uint64_t now = fs_clock_ns();
    if (now - atomic_exchange(&proxy.last_work, now) > KERNEL_SPIN_NS / 2) {
        fs_proxy_enter();
        fs_proxy_leave();
    }
}

void fs_proxy_ignore_gpu_errors(void)
{
    if (!fs_in_job() || fs_is_ending() || fs_recovery_has_failed())
        return;
    fs_net *net = fs_proxy_enter();
    if (net)
        fs_net_ignore_gpu_errors(net);
    fs_proxy_leave();
}

void fs_proxy_abandon(uint32_t abort_status)
{
    has_abandoned = true;
    /* The holder may be stuck in a driver, and the job must end all the same. */
    proxy.waiters++;
    for (int tries = 0; !proxy.is_abandoned && tries < 500; tries++, fs_clock_sleep_us(1000)) {
        if (pthread_mutex_trylock(&proxy.lock))
            continue;
        if (proxy.net && !proxy.is_abandoned && abort_status)
            fs_net_announce(proxy.net, abort_status);
        proxy.is_abandoned = true;
        unlock();
        break;
    }
    proxy.waiters--;
}

void fs_proxy_halt(uint32_t abort_status)
{
    lock();
    if (proxy.net && !proxy.is_abandoned)
        fs_net_announce(proxy.net, abort_status);
    if (proxy.net)
        fs_net_halt(proxy.net);
    proxy.is_abandoned = true;
    has_abandoned = false;
    unlock();
}
