/* The life of a line, from its dialling or its hello to its end. door_wire.h draws the protocol.
 * One epoll descriptor holds the listeners, the lines, and a timer that is set only while a limit runs. */
#include "net/door.h"
#include "net/door_card.h"
#include "net/door_wire.h"
#include "util/clock.h"
#include "util/interface.h"
#include "util/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <sys/timerfd.h>
#include <unistd.h>

#ifndef FS_DOOR_HASTE
#define FS_DOOR_HASTE 1 /* a test shortens the time limits */
#endif

enum {
    SPARE_STRANGERS = 64, /* on top of one for each PE, so that the job's own never put each other out */
    DIALS = 5,
    STEPS = 64, /* in one call, so that a flood cannot keep the caller */
    HELLO_MS = 10000 / FS_DOOR_HASTE,
    CONNECT_MS = 20000 / FS_DOOR_HASTE,
    LINGER_MS = 1000
};

/* The first three have deadlines. A line is ENDING until the caller has been told. */
typedef enum stage { STRANGER, CONNECTING, ENDING, OPEN, CLOSED, STAGES } stage;

struct fs_line {
    TAILQ_ENTRY(fs_line) link;
    fs_door *door;
    fs_door_wire wire; /* `keeps` means that the welcome is still to come */
    fs_contact contact;
    uint64_t deadline;
    stage stage;
    uint32_t watched;
    int pe, dials;
    char *why;
};

struct fs_door {
    int epoll, timer, listeners[FS_DOOR_ADDRESSES], n_listeners;
    int pe, n_pes, strangers;
    unsigned char secret[FS_SECRET_BYTES];
    uint64_t alarm;                      /* what the timer is set to, or 0 */
    TAILQ_HEAD(, fs_line) lines[STAGES]; /* oldest first */
};

/* In epoll's data, a listener is its index, the timer is this, and a line is its address. */
enum { TIMER = FS_DOOR_ADDRESSES };

static int watch(const fs_door *self, int change, int fd, uint32_t events, uint64_t what)
{
    return epoll_ctl(self->epoll, change, fd, &(struct epoll_event){.events = events, .data.u64 = what});
}

static void set_timer(fs_door *self)
{
    uint64_t alarm = 0;
    for (int i = STRANGER; i <= ENDING; i++) {
        const fs_line *oldest = TAILQ_FIRST(&self->lines[i]);
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misreads TAILQ_REMOVE */
        const uint64_t deadline = oldest ? oldest->deadline : 0;
        if (deadline && (!alarm || deadline < alarm))
            alarm = deadline;
    }
    const struct itimerspec when = {.it_value = {(time_t)(alarm / 1000000000), (long)(alarm % 1000000000)}};
    if (alarm != self->alarm)
        timerfd_settime(self->timer, TFD_TIMER_ABSTIME, &when, NULL);
    self->alarm = alarm;
}

static void enter(fs_door *self, fs_line *line, stage next)
{
    const uint64_t limit_ms = next == STRANGER ? HELLO_MS : next == CONNECTING ? CONNECT_MS : 0;
    line->stage = next;
    line->deadline = fs_clock_ns() + limit_ms * 1000000;
    self->strangers += next == STRANGER;
    TAILQ_INSERT_TAIL(&self->lines[next], line, link);
}

static void leave(fs_door *self, fs_line *line)
{
    self->strangers -= line->stage == STRANGER;
    TAILQ_REMOVE(&self->lines[line->stage], line, link);
}

static void move(fs_line *line, stage next)
{
    leave(line->door, line);
    enter(line->door, line, next);
}

static void hang_up(fs_line *line)
{
    if (line->wire.fd >= 0) /* a forked child's copy would keep it in epoll */
        watch(line->door, EPOLL_CTL_DEL, line->wire.fd, 0, 0);
    fs_door_hang_up(&line->wire);
}

static void discard(fs_door *self, fs_line *line)
{
    leave(self, line);
    line->wire.keeps = false;
    hang_up(line);
    free(line->why);
    free(line);
}

static bool put_out_a_stranger(fs_door *self)
{
    fs_line *oldest = TAILQ_FIRST(&self->lines[STRANGER]);
    if (!oldest)
        return false;
    discard(self, oldest); /* NOLINT(clang-analyzer-unix.Malloc): it misreads TAILQ_REMOVE */
    return true;
}

static void end(fs_line *line)
{
    line->why = fs_door_explain(&line->wire, &line->contact, line->stage != CONNECTING);
    line->wire.keeps = false;
    hang_up(line);
    move(line, ENDING);
}

static void flush(fs_line *line)
{
    fs_door_wire *wire = &line->wire;
    fs_door_flush(wire);
    if (line->stage == CONNECTING && wire->cause) {
        end(line);
        return;
    }
    if (line->stage == CONNECTING && wire->sent > 0) {
        fs_socket_tune(wire->fd);
        move(line, OPEN);
    }
    const uint32_t wanted = wire->sent < wire->queued && !wire->cause ? EPOLLIN | EPOLLOUT : EPOLLIN;
    if (wanted != line->watched)
        watch(line->door, EPOLL_CTL_MOD, wire->fd, wanted, (uintptr_t)line);
    line->watched = wanted;
}

/* Returns an errno if this host lacks something. If the peer is out of reach, the line ends. */
static int connect_line(fs_door *self, fs_line *line)
{
    const fs_address address = fs_address_make(line->contact.address, line->contact.port);
    fs_door_wire *wire = &line->wire;
    do
        wire->fd = fs_door_socket(address.any.sa_family);
    while (wire->fd < 0 && errno == EMFILE && put_out_a_stranger(self));
    if (wire->fd < 0 && errno != EAFNOSUPPORT)
        return errno;
    line->dials++;
    line->watched = EPOLLIN;
    if (wire->fd < 0 ||
        (connect(wire->fd, &address.any, fs_address_bytes(&address)) && errno != EINPROGRESS)) {
        wire->cause = errno;
        end(line);
        return 0;
    }
    if (watch(self, EPOLL_CTL_ADD, wire->fd, line->watched, (uintptr_t)line))
        return errno;
    flush(line);
    return 0;
}

static void dial_again_or_end(fs_line *line)
{
    fs_door_wire *wire = &line->wire;
    if (wire->keeps && line->dials < DIALS &&
        (!wire->cause || wire->cause == ECONNRESET || wire->cause == EPIPE)) {
        hang_up(line);
        move(line, CONNECTING);
        wire->cause = 0;
        const int cause = connect_line(line->door, line);
        if (!cause)
            return;
        wire->cause = cause;
    }
    end(line);
}

static int tell(fs_line *line, fs_door_news news, fs_door_event *event)
{
    event->news = news;
    event->line = line;
    event->pe = line->pe;
    event->dialled = line->dials > 0;
    event->why = news != FS_LINE_CLOSED ? NULL : line->why ? line->why : "the connection ended";
    return 1;
}

static int serve_stranger(fs_door *self, fs_line *line, fs_door_event *event)
{
    fs_door_hello hello;
    const int result = fs_door_read_hello(&line->wire, &hello);
    if (result == 0)
        return 0;
    line->pe = result < 0 ? -1 : fs_door_sender(&hello, self->secret, self->pe, self->n_pes);
    if (line->pe < 0) {
        discard(self, line);
        return 0;
    }
    fs_socket_tune(line->wire.fd);
    move(line, OPEN);
    fs_door_say(line, FS_DOOR_WELCOME, NULL, 0);
    return tell(line, FS_LINE_ACCEPTED, event);
}

static int serve_line(fs_line *line, fs_door_event *event)
{
    flush(line);
    if (line->stage != OPEN)
        return 0;
    const int result = fs_door_read_word(&line->wire, &event->kind, &event->word);
    if (result > 0 && !line->wire.keeps)
        return tell(line, FS_LINE_WORD, event);
    if (result < 0) {
        dial_again_or_end(line);
    } else if (result > 0 && event->kind == FS_DOOR_WELCOME && event->word.bytes == 0) {
        line->wire.keeps = false;
        flush(line);
    } else if (result > 0) {
        line->wire.cause = EPROTO;
        end(line);
    }
    return 0;
}

static int accept_stranger(fs_door *self, int listener, fs_door_event *event, fs_error *error)
{
    fs_address from = {0};
    const int fd = accept4(listener, &from.any, &(socklen_t){sizeof from}, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        /* Other errors belong to the one connection. */
        const bool is_short = errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM;
        if (!is_short || (errno == EMFILE && fs_door_raise_limit()) || put_out_a_stranger(self))
            return 0;
        return fs_door_system_error(error, "accept a connection", errno);
    }
    fs_line *line = calloc(1, sizeof *line);
    if (!line || watch(self, EPOLL_CTL_ADD, fd, EPOLLIN, (uintptr_t)line)) {
        const int cause = errno;
        close(fd);
        free(line);
        return fs_door_system_error(error, "accept a connection", cause);
    }
    *line = (fs_line){.door = self, .wire.fd = fd, .watched = EPOLLIN};
    fs_address_unpack(&from.any, line->contact.address);
    if (self->strangers >= SPARE_STRANGERS + self->n_pes)
        put_out_a_stranger(self);
    enter(self, line, STRANGER);
    return serve_stranger(self, line, event);
}

/* One at a time: the timer stays readable while more are due. */
static int serve_timer(fs_door *self, fs_door_event *event)
{
    const uint64_t now = fs_clock_ns();
    fs_line *ending = TAILQ_FIRST(&self->lines[ENDING]), *slow = TAILQ_FIRST(&self->lines[CONNECTING]);
    const fs_line *stranger = TAILQ_FIRST(&self->lines[STRANGER]);
    if (ending) {
        move(ending, CLOSED);
        return tell(ending, FS_LINE_CLOSED, event);
    }
    if (slow && slow->deadline <= now) {
        flush(slow); /* it may be this process that was slow */
        if (slow->stage == CONNECTING) {
            slow->wire.cause = ETIMEDOUT;
            end(slow);
        }
    } else if (stranger && stranger->deadline <= now) {
        put_out_a_stranger(self);
    }
    return 0;
}

int fs_door_next(fs_door *self, fs_door_event *event, fs_error *error)
{
    struct epoll_event ready = {.data.u64 = TIMER};
    int result = 0;
    /* Epoll hands out ready descriptors in turn, so none starves. */
    for (int step = 0; step < STEPS && result == 0; step++) {
        if (TAILQ_EMPTY(&self->lines[ENDING]) && epoll_wait(self->epoll, &ready, 1, 0) != 1)
            break;
        fs_line *line = (fs_line *)(uintptr_t)ready.data.u64;
        if (!TAILQ_EMPTY(&self->lines[ENDING]) || ready.data.u64 == TIMER)
            result = serve_timer(self, event);
        else if (ready.data.u64 < TIMER)
            result = accept_stranger(self, self->listeners[ready.data.u64], event, error);
        else
            result = line->stage == STRANGER ? serve_stranger(self, line, event) : serve_line(line, event);
        set_timer(self);
    }
    return result;
}

int fs_door_dial(fs_door *self, int pe, fs_contact contact, fs_line **line, fs_error *error)
{
    fs_door_hello hello = {.from = htonl((uint32_t)self->pe), .to = htonl((uint32_t)pe)};
    memcpy(hello.secret, self->secret, sizeof hello.secret);
    fs_line *made = malloc(sizeof *made);
    if (!made)
        return fs_door_system_error(error, "connect to another PE", ENOMEM);
    *made = (fs_line){.door = self, .wire = {.fd = -1, .keeps = true}, .contact = contact, .pe = pe};
    enter(self, made, CONNECTING);
    fs_door_queue(&made->wire, &hello, sizeof hello);
    const int cause = connect_line(self, made);
    if (cause)
        discard(self, made);
    else
        *line = made;
    set_timer(self);
    return cause ? fs_door_system_error(error, "connect to another PE", cause) : 0;
}

void fs_door_say(fs_line *line, uint32_t kind, const void *data, size_t bytes)
{
    const fs_door_header header = {htonl(kind), htonl((uint32_t)bytes)};
    if (line->stage != CONNECTING && line->stage != OPEN)
        return;
    if (bytes > FS_BLOB_BYTES) {
        fs_door_break(&line->wire, EMSGSIZE);
    } else {
        fs_door_queue(&line->wire, &header, sizeof header);
        fs_door_queue(&line->wire, data, bytes);
    }
    flush(line);
    set_timer(line->door);
}

int fs_door_fd(const fs_door *self)
{
    return self->epoll;
}

void fs_door_join(fs_door *self, int pe, int n_pes, const unsigned char secret[FS_SECRET_BYTES])
{
    self->pe = pe;
    self->n_pes = n_pes;
    memcpy(self->secret, secret, sizeof self->secret);
    /* Peers that were quicker have waited in the kernel's queue. */
    for (int i = 0; i < self->n_listeners; i++)
        watch(self, EPOLL_CTL_MOD, self->listeners[i], EPOLLIN, (uint64_t)i);
}

/* Returns 0 or an errno. */
static int start_watching(fs_door *self)
{
    do
        self->epoll = epoll_create1(EPOLL_CLOEXEC);
    while (self->epoll < 0 && errno == EMFILE && fs_door_raise_limit());
    do
        self->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    while (self->timer < 0 && errno == EMFILE && fs_door_raise_limit());
    bool failed =
        self->epoll < 0 || self->timer < 0 || watch(self, EPOLL_CTL_ADD, self->timer, EPOLLIN, TIMER);
    for (int i = 0; i < self->n_listeners && !failed; i++)
        failed = watch(self, EPOLL_CTL_ADD, self->listeners[i], 0, (uint64_t)i);
    return failed ? errno : 0;
}

int fs_door_open(fs_door **out, const fs_transport_options *options, fs_door_card *card, fs_error *error)
{
    fs_door *self = calloc(1, sizeof *self);
    if (!self)
        return fs_door_system_error(error, "listen for other PEs", ENOMEM);
    if (fs_door_listen(options, card, self->listeners, error)) {
        free(self);
        return -1;
    }
    self->n_listeners = card->count;
    for (int i = 0; i < STAGES; i++)
        TAILQ_INIT(&self->lines[i]);
    const int cause = start_watching(self);
    if (cause) {
        fs_door_close(self);
        return fs_door_system_error(error, "listen for other PEs", cause);
    }
    *out = self;
    return 0;
}

/* A socket that is closed with bytes unread, or gets some later, is reset, and drops what it had still to
 * deliver. So closing waits a little for the peers' hosts to acknowledge all words. */
static bool has_words_under_way(fs_door *self)
{
    bool found = false;
    for (fs_line *line = TAILQ_FIRST(&self->lines[CONNECTING]); line; line = TAILQ_NEXT(line, link)) {
        fs_door_flush(&line->wire);
        found |= fs_door_drain(&line->wire) && line->wire.queued > sizeof(fs_door_hello);
    }
    for (fs_line *line = TAILQ_FIRST(&self->lines[OPEN]); line; line = TAILQ_NEXT(line, link)) {
        fs_door_flush(&line->wire);
        found |= fs_door_drain(&line->wire);
    }
    return found;
}

void fs_door_close(fs_door *self)
{
    if (!self)
        return;
    const uint64_t deadline = fs_clock_ns() + LINGER_MS * UINT64_C(1000000);
    while (has_words_under_way(self) && fs_clock_ns() < deadline)
        fs_clock_sleep_us(1000);
    for (int i = 0; i < self->n_listeners; i++)
        fs_door_hang_up(&(fs_door_wire){.fd = self->listeners[i]});
    for (int i = 0; i < STAGES; i++)
        for (fs_line *line = TAILQ_FIRST(&self->lines[i]), *next; line; line = next) {
            next = TAILQ_NEXT(line, link);
            discard(self, line);
        }
    if (self->timer >= 0)
        close(self->timer);
    if (self->epoll >= 0)
        close(self->epoll);
    free(self);
}

void fs_door_disown(fs_door *self)
{
    for (int i = 0; i < self->n_listeners; i++)
        close(self->listeners[i]);
    for (int i = 0; i < STAGES; i++)
        for (const fs_line *line = TAILQ_FIRST(&self->lines[i]); line; line = TAILQ_NEXT(line, link))
            if (line->wire.fd >= 0)
                close(line->wire.fd);
}
