/* Serves one unique id from a detached thread: accepts connections, and hands those that show the secret to
 * the job. The thread ends with the job. */
#include "bootstrap/uid_listener.h"
#include "bootstrap/uid_job.h"
#include "util/clock.h"
#include "util/socket.h"
#include "util/thread.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MAX_STRANGERS = 256, /* beyond this, the oldest makes room */
    ACCEPT_BATCH = 32,   /* well below that, so that each is read several times before it is the oldest */
    HELLO_MS = 30000,
    RETRY_MS = 100,
};

/* A connection that has not yet shown the secret. */
typedef struct stranger {
    int fd;
    uint64_t deadline;
    fs_uid_hello hello;
    size_t received;
} stranger;

typedef struct listener {
    int fd;
    unsigned char secret[FS_UID_SECRET_BYTES];
    int patience_ms;
    size_t slot;           /* in process.unused */
    uint64_t accept_after; /* a pause while descriptors are short */
    fs_uid_job *job;       /* NULL until the first rank comes */
    struct pollfd *watched;
    size_t stranger_count;
    stranger strangers[MAX_STRANGERS]; /* oldest first */
} listener;

static struct {
    pthread_mutex_t lock;
    uint64_t token; /* random, as process ids repeat across hosts and containers; 0 until the first id */
    size_t made;
    listener *unused[FS_UID_MAX_UNUSED];
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_process(void)
{
    pthread_mutex_lock(&process.lock);
}

static void unlock_process(void)
{
    pthread_mutex_unlock(&process.lock);
}

/* A child has none of its parent's threads, and must not expire its parent's ids. */
static void reset_in_child(void)
{
    process.token = 0;
    memset(process.unused, 0, sizeof process.unused);
    unlock_process();
}

static void watch_forks(void)
{
    pthread_atfork(lock_process, unlock_process, reset_in_child);
}

static void prepare_process(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
}

/* Returns the process's token, which is `candidate` if it had none. */
static uint64_t mark_unused(listener *self, uint64_t candidate)
{
    prepare_process();
    lock_process();
    self->slot = process.made++ % FS_UID_MAX_UNUSED;
    if (process.unused[self->slot])
        shutdown(process.unused[self->slot]->fd, SHUT_RDWR); /* its thread sees POLLHUP and ends */
    process.unused[self->slot] = self;
    if (!process.token)
        process.token = candidate | 1;
    uint64_t token = process.token;
    unlock_process();
    return token;
}

static void unmark_unused(const listener *self)
{
    lock_process();
    if (process.unused[self->slot] == self)
        process.unused[self->slot] = NULL;
    unlock_process();
}

bool fs_uid_was_made_here(const fs_uid *uid)
{
    prepare_process();
    lock_process();
    bool here = uid->maker == process.token;
    unlock_process();
    return here;
}

/* Each rank takes a descriptor, and the usual soft limit is 1,024. Small jobs leave the limit alone. */
static void allow_descriptors(int size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) || (rlim_t)size <= limit.rlim_cur / 4)
        return;
    rlim_t wanted = limit.rlim_cur + 2 * (rlim_t)size;
    limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static int start_job(listener *self, int size)
{
    self->job = fs_uid_job_create(size, self->patience_ms);
    if (!self->job)
        return -1;
    unmark_unused(self);
    allow_descriptors(size);
    return 0;
}

static int make_room_to_watch(listener *self, size_t ranks)
{
    struct pollfd *watched = realloc(self->watched, (1 + MAX_STRANGERS + ranks) * sizeof *watched);
    if (!watched)
        return -1;
    self->watched = watched;
    return 0;
}

static void judge_hello(listener *self, const stranger *peer)
{
    uint32_t rank = ntohl(peer->hello.rank), size = ntohl(peer->hello.size);
    char host[FS_HOST_BYTES] = "";
    memcpy(host, peer->hello.host, sizeof peer->hello.host);
    if (!fs_socket_secrets_match(self->secret, peer->hello.secret, sizeof self->secret) || rank >= size ||
        size > FS_UID_MAX_RANKS ||
        (!self->job && (make_room_to_watch(self, size) || start_job(self, (int)size))))
        fs_uid_hang_up(peer->fd);
    else
        fs_uid_job_admit(self->job, peer->fd, (int)rank, (int)size, peer->hello.in_maker != 0, host);
}

static void serve_strangers(listener *self)
{
    uint64_t now = fs_clock_ns();
    size_t kept = 0;
    for (size_t i = 0; i < self->stranger_count; i++) {
        stranger peer = self->strangers[i];
        bool gone = self->watched[1 + i].revents &&
                    fs_uid_receive_some(peer.fd, &peer.hello, sizeof peer.hello, &peer.received);
        if (peer.received == sizeof peer.hello)
            judge_hello(self, &peer);
        else if (gone || now >= peer.deadline)
            fs_uid_hang_up(peer.fd);
        else
            self->strangers[kept++] = peer;
    }
    self->stranger_count = kept;
}

static void pause_accepting(listener *self, int cause)
{
    self->accept_after = fs_uid_deadline(RETRY_MS);
    if (!self->job || self->stranger_count) /* a stranger will join or free a descriptor */
        return;
    fs_error why;
    fs_error_format(&why,
                    "The process that made the unique id cannot accept more PEs (%s). It needs a descriptor "
                    "for each: raise its limit (ulimit -n).",
                    strerror(cause));
    fs_uid_job_cannot_admit(self->job, &why);
}

static void accept_strangers(listener *self)
{
    for (int i = 0; i < ACCEPT_BATCH; i++) {
        int fd = accept4(self->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0) {
            if (!i && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM))
                pause_accepting(self, errno);
            return;
        }
        fs_socket_tune(fd);
        if (self->stranger_count == MAX_STRANGERS) {
            fs_uid_hang_up(self->strangers[0].fd);
            memmove(self->strangers, self->strangers + 1, --self->stranger_count * sizeof(stranger));
        }
        self->strangers[self->stranger_count++] = (stranger){.fd = fd, .deadline = fs_uid_deadline(HELLO_MS)};
    }
}

/* Waits for something to happen and acts on it. Returns whether to go on. */
static bool serve_once(listener *self)
{
    bool paused = fs_clock_ns() < self->accept_after;
    uint64_t deadline = paused ? self->accept_after : FS_UID_NEVER;
    size_t count = 0;
    self->watched[count++] = (struct pollfd){.fd = self->fd, .events = paused ? 0 : POLLIN};
    for (size_t i = 0; i < self->stranger_count; i++)
        self->watched[count++] = (struct pollfd){.fd = self->strangers[i].fd, .events = POLLIN};
    if (self->stranger_count && self->strangers[0].deadline < deadline)
        deadline = self->strangers[0].deadline;
    struct pollfd *ranks = self->watched + count;
    if (self->job)
        count += fs_uid_job_watch(self->job, ranks, &deadline);

    if (poll(self->watched, count, fs_uid_poll_timeout(deadline)) < 0)
        return errno == EINTR;
    if (self->watched[0].revents & ~POLLIN)
        return false;
    if (self->job)
        fs_uid_job_serve(self->job, ranks);
    serve_strangers(self);
    if (self->watched[0].revents)
        accept_strangers(self);
    return !self->job || !fs_uid_job_is_over(self->job);
}

static void destroy(listener *self)
{
    unmark_unused(self); /* before the descriptor's number can be used again */
    if (self->fd >= 0)
        fs_uid_hang_up(self->fd);
    for (size_t i = 0; i < self->stranger_count; i++)
        fs_uid_hang_up(self->strangers[i].fd);
    if (self->job)
        fs_uid_job_destroy(self->job);
    free(self->watched);
    free(self);
}

static void *serve(void *self)
{
    pthread_setname_np(pthread_self(), "farside-uid");
    while (serve_once(self)) {
    }
    destroy(self);
    return NULL;
}

static int start(listener *self, fs_uid *uid, fs_error *error)
{
    uint64_t token;
    if (getentropy(uid->secret, sizeof uid->secret) || getentropy(&token, sizeof token))
        return fs_error_set(error, "The kernel gave no random bytes for a unique id (%s). Allow getrandom.",
                            strerror(errno));
    memcpy(self->secret, uid->secret, sizeof self->secret);
    if (make_room_to_watch(self, 0))
        return fs_error_set(error, "Out of memory.");

    socklen_t bytes = fs_address_bytes(&uid->address);
    self->fd = socket(uid->address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (self->fd < 0 || bind(self->fd, &uid->address.any, bytes) || listen(self->fd, FS_UID_MAX_RANKS) ||
        getsockname(self->fd, &uid->address.any, &bytes))
        return fs_error_set(
            error,
            "Cannot listen for the PEs of a unique id (%s). Check ulimit -n, or choose another "
            "interface with " FS_INTERFACE_SETTING ".",
            strerror(errno));
    uid->maker = mark_unused(self, token);
    pthread_t thread;
    if (fs_thread_start(&thread, serve, self, error))
        return -1;
    pthread_detach(thread);
    return 0;
}

int fs_uid_listen(fs_uid *uid, const fs_address *address, int patience_ms, fs_error *error)
{
    listener *self = calloc(1, sizeof *self);
    if (!self)
        return fs_error_set(error, "Out of memory.");
    self->fd = -1;
    self->patience_ms = patience_ms;
    uid->address = *address;
    if (start(self, uid, error)) {
        destroy(self);
        return -1;
    }
    return 0;
}
