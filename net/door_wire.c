/* Moves a line's bytes through its socket, and never waits. */
#include "net/door_wire.h"
#include "util/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { DRAIN_READS = 64 };

bool fs_door_raise_limit(void)
{
    const int cause = errno;
    struct rlimit limit;
    const bool raised = getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max &&
                        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0;
    errno = cause;
    return raised;
}

int fs_door_system_error(fs_error *error, const char *what, int cause)
{
    const char *remedy =
        cause == EMFILE   ? "A PE needs three descriptors for each peer that it speaks to: raise ulimit -n."
        : cause == ENFILE ? "Raise the host's fs.file-max."
        : cause == ENOSPC ? "Raise the host's fs.epoll.max_user_watches."
                          : "Check that the host has free memory and allows TCP.";
    return fs_error_set(error, "Cannot %s: %s. %s", what, strerror(cause), remedy);
}

int fs_door_socket(int family)
{
    const int type = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, fd = socket(family, type, 0);
    return fd < 0 && errno == EMFILE && fs_door_raise_limit() ? socket(family, type, 0) : fd;
}

static int ended(fs_door_wire *wire, int cause)
{
    if (!wire->cause)
        wire->cause = cause;
    return -1;
}

static int fill(fs_door_wire *wire, void *data, size_t bytes, size_t *done)
{
    if (*done == bytes)
        return 1;
    const ssize_t got = recv(wire->fd, (char *)data + *done, bytes - *done, 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (got <= 0)
        return ended(wire, got < 0 ? errno : 0);
    *done += (size_t)got;
    return *done == bytes;
}

static void forget_input(fs_door_wire *wire)
{
    free(wire->body);
    wire->body = NULL;
    wire->head_received = wire->body_received = 0;
}

static void forget_output(fs_door_wire *wire)
{
    free(wire->out);
    wire->out = NULL;
    wire->sent = wire->queued = wire->capacity = 0;
}

int fs_door_read_hello(fs_door_wire *wire, fs_door_hello *hello)
{
    const int result = fill(wire, &wire->head.hello, sizeof *hello, &wire->head_received);
    if (result == 1) {
        *hello = wire->head.hello;
        forget_input(wire);
    }
    return result;
}

int fs_door_sender(const fs_door_hello *hello, const unsigned char *secret, int pe, int n_pes)
{
    const bool is_ours = fs_socket_secrets_match(secret, hello->secret, sizeof hello->secret);
    const uint32_t from = ntohl(hello->from);
    return is_ours && ntohl(hello->to) == (uint32_t)pe && from < (uint32_t)n_pes ? (int)from : -1;
}

int fs_door_read_word(fs_door_wire *wire, uint32_t *kind, fs_blob *word)
{
    int result = fill(wire, &wire->head.header, sizeof wire->head.header, &wire->head_received);
    if (result != 1)
        return result;
    const size_t bytes = ntohl(wire->head.header.bytes);
    if (bytes > FS_BLOB_BYTES)
        return ended(wire, EPROTO);
    if (bytes > 0) {
        wire->body = wire->body ? wire->body : malloc(bytes);
        result = wire->body ? fill(wire, wire->body, bytes, &wire->body_received) : ended(wire, ENOMEM);
        if (result != 1)
            return result;
        memcpy(word->data, wire->body, bytes);
    }
    *kind = ntohl(wire->head.header.kind);
    word->bytes = bytes;
    forget_input(wire);
    return 1;
}

void fs_door_break(fs_door_wire *wire, int cause)
{
    ended(wire, cause);
    shutdown(wire->fd, SHUT_RDWR);
}

void fs_door_queue(fs_door_wire *wire, const void *data, size_t bytes)
{
    if (bytes == 0 || wire->cause == ENOMEM)
        return;
    if (wire->queued + bytes > wire->capacity) {
        const size_t capacity = 2 * (wire->queued + bytes);
        unsigned char *out = realloc(wire->out, capacity);
        if (!out) {
            wire->cause = ENOMEM; /* outranks the others, as it rules out dialling again */
            fs_door_break(wire, ENOMEM);
            return;
        }
        wire->out = out;
        wire->capacity = capacity;
    }
    memcpy(wire->out + wire->queued, data, bytes);
    wire->queued += bytes;
}

void fs_door_flush(fs_door_wire *wire)
{
    if (wire->sent < wire->queued && !wire->cause) {
        const ssize_t sent = send(wire->fd, wire->out + wire->sent, wire->queued - wire->sent, MSG_NOSIGNAL);
        if (sent >= 0)
            wire->sent += (size_t)sent;
        else if (errno != EAGAIN && errno != EINTR)
            fs_door_break(wire, errno);
    }
    if (wire->keeps)
        return;
    if (wire->sent == wire->queued || wire->cause) {
        forget_output(wire);
    } else if (wire->sent > wire->queued / 2) {
        wire->queued -= wire->sent;
        memmove(wire->out, wire->out + wire->sent, wire->queued);
        wire->sent = 0;
    }
}

bool fs_door_drain(fs_door_wire *wire)
{
    char bin[4096];
    int result = 1, unacknowledged = 0;
    for (int i = 0; i < DRAIN_READS && result == 1; i++)
        result = fill(wire, bin, sizeof bin, &(size_t){0});
    if (result < 0 || wire->cause)
        return false;
    return wire->sent < wire->queued ||
           (ioctl(wire->fd, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged > 0);
}

char *fs_door_explain(const fs_door_wire *wire, const fs_contact *peer, bool connected)
{
    const bool is_ipv4 = fs_subnet_is_ipv4(peer->address);
    const char *cause = strerror(wire->cause);
    char host[INET6_ADDRSTRLEN], why[256];
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, peer->address + (is_ipv4 ? 12 : 0), host, sizeof host);
    if (!connected)
        snprintf(why, sizeof why, "cannot connect to %s port %u: %s", host, peer->port, cause);
    else if (wire->keeps)
        snprintf(why, sizeof why, "%s port %u did not answer as that PE: %s", host, peer->port,
                 wire->cause ? cause : "it hung up");
    else if (wire->cause)
        snprintf(why, sizeof why, "the connection to %s failed: %s", host, cause);
    else
        snprintf(why, sizeof why, "%s closed the connection", host);
    return strdup(why);
}

void fs_door_hang_up(fs_door_wire *wire)
{
    if (wire->fd >= 0) {
        shutdown(wire->fd, SHUT_RDWR);
        close(wire->fd);
    }
    wire->fd = -1;
    wire->sent = 0;
    forget_input(wire);
    if (!wire->keeps)
        forget_output(wire);
}
