/* Sends and serves the frames of tcp.h, and keeps the events that they give. */
#include "transports/tcp/tcp.h"
#include "util/clock.h"
#include "util/words.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum {
    READY_SOCKETS = 32,
    READS_A_TURN = 8, /* of one socket, so that it cannot starve the others */
    LONG_STREAK = 8,
    DIRECT_NS = 10000 /* how much later another peer is read, after such a streak */
};

static fs_tcp_request *pop(fs_frame_queue *queue)
{
    return (fs_tcp_request *)fs_frame_pop(queue);
}

static void post_buffer(fs_tcp *tcp, fs_tcp_request *buffer)
{
    buffer->frame.next = tcp->buffers;
    tcp->buffers = &buffer->frame;
}

static int watch(fs_tcp_connection *connection, int change, uint32_t events)
{
    return fs_socket_watch(connection->tcp->base.fd, change, connection->fd, events, connection);
}

static void await_room(fs_tcp_connection *connection, bool awaits)
{
    if (awaits == connection->awaits_room)
        return;
    connection->awaits_room = awaits, connection->tcp->stalled += awaits ? 1 : -1;
    watch(connection, EPOLL_CTL_MOD, awaits ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

static void note_output(fs_tcp_connection *connection)
{
    if (connection->has_output || connection->awaits_room)
        return;
    connection->has_output = true, connection->next_with_output = connection->tcp->with_output;
    connection->tcp->with_output = connection;
}

static void detach(fs_tcp_connection *connection)
{
    if (connection->fd < 0)
        return;
    await_room(connection, false);
    watch(connection, EPOLL_CTL_DEL, 0); /* a forked child's copy would keep it there */
    fs_socket_close(connection->fd);
    connection->fd = -1;
}

void fs_tcp_attach(fs_tcp_connection *connection, int fd, fs_contact peer, bool may_send)
{
    detach(connection);
    connection->fd = fd, connection->peer = peer, connection->may_send = may_send;
    connection->reader = (fs_frame_reader){.ahead = &connection->ahead};
    fs_socket_allow_stalls(fd); /* a peer may be stopped; the out-of-band connection tells of a cut link */
    if (watch(connection, EPOLL_CTL_ADD, EPOLLIN))
        fs_tcp_break(connection, errno, NULL);
    else
        note_output(connection);
}

void fs_tcp_report_failure(fs_endpoint *endpoint)
{
    endpoint->failure_event.event.why = endpoint->connection->why;
    fs_frame_push(&endpoint->tcp->events, &endpoint->failure_event.frame);
}

void fs_tcp_break(fs_tcp_connection *connection, int cause, const char *why)
{
    if (connection->is_broken)
        return;
    if (why)
        snprintf(connection->why, sizeof connection->why, "%s", why);
    else
        fs_socket_explain(&connection->peer, connection->cause ? connection->cause : cause, connection->why,
                          sizeof connection->why);
    detach(connection);
    connection->is_broken = true;
    fs_frame_free_all(&connection->output);
    fs_frame_free_all(&connection->unanswered);
    if (connection->buffer)
        post_buffer(connection->tcp, connection->buffer);
    connection->buffer = NULL;
    for (fs_endpoint *endpoint = connection->endpoints; endpoint; endpoint = endpoint->next_of_connection)
        fs_tcp_report_failure(endpoint);
}

fs_tcp_request *fs_tcp_queue(fs_tcp_connection *connection, fs_tcp_kind kind, const void *payload,
                             size_t bytes)
{
    fs_tcp_request *request = malloc(sizeof *request);
    if (!request) {
        connection->tcp->cause = ENOMEM;
        return NULL;
    }
    *request = (fs_tcp_request){.frame = {.header = {kind, (uint32_t)bytes, 0}, .payload = payload}};
    fs_frame_push(&connection->output, &request->frame);
    note_output(connection);
    return request;
}

static void send_output(fs_tcp_connection *connection)
{
    fs_frame_queue sent = {0};
    if (connection->fd < 0 || !connection->may_send || connection->cause)
        return;
    const int result = fs_frame_send(&connection->output, connection->fd, &sent);
    if (result < 0) {
        connection->cause = errno;
        shutdown(connection->fd, SHUT_RDWR);
    }
    await_room(connection, result == 0);
    for (fs_tcp_request *request; (request = pop(&sent));) {
        const uint32_t kind = request->frame.header.kind;
        if (kind == FS_TCP_MESSAGE || kind == FS_TCP_WRITE)
            fs_frame_push(&connection->tcp->events, &request->frame);
        else if (kind == FS_TCP_READ || kind == FS_TCP_FLUSH)
            fs_frame_push(&connection->unanswered, &request->frame);
        else
            free(request);
    }
}

static void send_all_output(fs_tcp *tcp)
{
    for (fs_tcp_connection *connection; (connection = tcp->with_output);) {
        tcp->with_output = connection->next_with_output, connection->has_output = false;
        send_output(connection);
    }
}

static bool is_registered(const fs_tcp *tcp, uint64_t address, uint64_t bytes)
{
    for (uint32_t i = tcp->regions.count; i-- > 0;) {
        const fs_region *region = tcp->regions.items[i];
        const uint64_t offset = address - (uintptr_t)region->memory.address;
        if (offset <= region->memory.bytes && bytes <= region->memory.bytes - offset)
            return true;
    }
    return false;
}

static const char malformed[] = "it sent a malformed frame";
static const char out_of_bounds[] = "it reached for memory that is not registered";

static void take_buffer(fs_tcp_connection *connection)
{
    fs_tcp *tcp = connection->tcp;
    if (tcp->buffers) {
        connection->buffer = (fs_tcp_request *)tcp->buffers;
        tcp->buffers = tcp->buffers->next;
        connection->payload_dest = connection->buffer->event.token;
        return;
    }
    connection->lacks_buffer = true, connection->next_without_buffer = NULL;
    *(tcp->first_without_buffer ? &tcp->last_without_buffer->next_without_buffer
                                : &tcp->first_without_buffer) = connection;
    tcp->last_without_buffer = connection;
}

/* Checks a header and finds the place for its payload. This and the next return NULL, or what is wrong. */
static const char *begin_frame(fs_tcp_connection *connection, const fs_frame_header *header)
{
    const fs_tcp_request *asked = (const fs_tcp_request *)connection->unanswered.first;
    if (!connection->may_send)
        connection->may_send = true, note_output(connection);
    switch (header->kind) {
    case FS_TCP_MESSAGE:
        if (header->bytes > FS_MESSAGE_BYTES)
            return malformed;
        take_buffer(connection);
        return NULL;
    case FS_TCP_WRITE:
        if (!is_registered(connection->tcp, header->argument, header->bytes))
            return out_of_bounds;
        /* As in fs_word_deliver: releases earlier writes to whoever waits for a part of this one. */
        atomic_thread_fence(memory_order_release);
        connection->payload_dest = header->bytes <= sizeof connection->word
                                       ? &connection->word
                                       : (void *)(uintptr_t)header->argument;
        return NULL;
    case FS_TCP_ANSWER:
        if (!asked || header->bytes != asked->length)
            return malformed;
        connection->payload_dest = asked->length ? asked->destination : &connection->word;
        return NULL;
    case FS_TCP_READ:
    case FS_TCP_FLUSH:
    case FS_TCP_READY:
        connection->payload_dest = &connection->word;
        return header->bytes == (header->kind == FS_TCP_READ ? sizeof connection->word : 0) ? NULL
                                                                                            : malformed;
    default:
        return malformed;
    }
}

static const char *end_frame(fs_tcp_connection *connection, const fs_frame_header *header)
{
    fs_tcp *tcp = connection->tcp;
    void *address = (void *)(uintptr_t)header->argument;
    connection->payload_dest = NULL;
    if (header->kind == FS_TCP_MESSAGE) {
        connection->buffer->event.bytes = header->bytes;
        fs_frame_push(&tcp->events, &connection->buffer->frame);
        connection->buffer = NULL;
    } else if (header->kind == FS_TCP_WRITE && header->bytes <= sizeof connection->word) {
        fs_word_deliver(address, &connection->word, header->bytes);
    } else if (header->kind == FS_TCP_READ) {
        if (connection->word > FS_TRANSFER_BYTES || !is_registered(tcp, header->argument, connection->word))
            return out_of_bounds;
        fs_tcp_queue(connection, FS_TCP_ANSWER, address, connection->word);
    } else if (header->kind == FS_TCP_FLUSH) {
        fs_tcp_queue(connection, FS_TCP_ANSWER, NULL, 0);
    } else if (header->kind == FS_TCP_ANSWER) {
        fs_frame_push(&tcp->events, fs_frame_pop(&connection->unanswered));
    }
    return NULL;
}

/* Reads until the socket and the read-ahead are empty, the turn is used up, or a message lacks a buffer. */
static void read_frames(fs_tcp_connection *connection)
{
    fs_frame_reader *reader = &connection->reader;
    connection->ahead.calls = READS_A_TURN;
    while (connection->fd >= 0 && !connection->lacks_buffer) {
        const char *wrong = NULL;
        int result = fs_frame_read_header(reader, connection->fd);
        if (result == 1 && !connection->payload_dest)
            wrong = begin_frame(connection, &reader->header);
        else if (result == 1 &&
                 (result = fs_frame_read_payload(reader, connection->fd, connection->payload_dest)) == 1)
            wrong = end_frame(connection, &reader->header);
        if (result < 0 || wrong)
            fs_tcp_break(connection, errno, wrong);
        if (result == 0)
            return;
    }
}

static void poll_sockets(fs_tcp *tcp)
{
    struct epoll_event ready[READY_SOCKETS];
    while (tcp->first_without_buffer && tcp->buffers) {
        fs_tcp_connection *connection = tcp->first_without_buffer;
        tcp->first_without_buffer = connection->next_without_buffer, connection->lacks_buffer = false;
        read_frames(connection);
    }
    /* While one peer does all the talking, reading its socket at once saves a system call a message. */
    if (tcp->epoll_time && !tcp->stalled && fs_clock_ns() < tcp->epoll_time) {
        read_frames(tcp->latest);
        return;
    }
    const int count = epoll_wait(tcp->base.fd, ready, READY_SOCKETS, 0);
    for (const struct epoll_event *one = ready; one < ready + count; one++) {
        const int cause = one->data.ptr ? 0 : fs_connector_progress(tcp->connector);
        tcp->cause = cause ? cause : tcp->cause;
        if (one->data.ptr && one->events & EPOLLOUT)
            send_output(one->data.ptr);
        if (one->data.ptr && one->events & ~(uint32_t)EPOLLOUT) {
            tcp->streak = one->data.ptr == tcp->latest ? tcp->streak + (tcp->streak < LONG_STREAK) : 0;
            tcp->latest = one->data.ptr;
            read_frames(tcp->latest);
        }
    }
    tcp->epoll_time = tcp->streak == LONG_STREAK ? fs_clock_ns() + DIRECT_NS : 0;
}

static int tcp_progress(fs_transport *self, fs_event *events, int most, fs_error *error)
{
    fs_tcp *tcp = (fs_tcp *)self;
    int count = 0;
    send_all_output(tcp);
    if (most > 0 || tcp->stalled > 0) {
        poll_sockets(tcp);
        send_all_output(tcp);
    }
    if (tcp->cause)
        return fs_socket_error(error, "serve other PEs over TCP", tcp->cause);
    for (fs_tcp_request *request; count < most && (request = pop(&tcp->events));) {
        events[count++] = request->event;
        if (request->event.kind != FS_EVENT_BROKEN)
            free(request);
    }
    return count;
}

static bool tcp_arm(fs_transport *self)
{
    fs_tcp *tcp = (fs_tcp *)self;
    tcp->epoll_time = 0; /* any socket may end the sleep */
    return !tcp->events.first && !tcp->with_output && !tcp->cause &&
           !(tcp->first_without_buffer && tcp->buffers);
}

static int tcp_post(fs_endpoint *endpoint, fs_post_kind kind, fs_transfer what, void *token, fs_error *error)
{
    static const fs_tcp_kind frames[] = {FS_TCP_MESSAGE, FS_TCP_WRITE, FS_TCP_READ, FS_TCP_FLUSH};
    if (kind == FS_POST_SEND && what.bytes > FS_MESSAGE_BYTES)
        return fs_error_set(error, "A message of %zu bytes is over the limit of %d.", what.bytes,
                            FS_MESSAGE_BYTES);
    if (!endpoint->connects || !endpoint->connection)
        return fs_error_set(
            error, "An endpoint carries operations only from the side that connected, once it is ready.");
    if (endpoint->connection->is_broken)
        return 0;
    fs_tcp_request *request = fs_tcp_queue(endpoint->connection, frames[kind], what.local, what.bytes);
    if (!request)
        return fs_error_set(error, "Out of memory for a network operation.");
    request->event = (fs_event){.kind = FS_EVENT_DONE, .token = token};
    request->frame.header.argument = what.remote;
    if (kind == FS_POST_READ) {
        request->destination = what.local, request->length = what.bytes;
        request->frame.payload = &request->length, request->frame.header.bytes = sizeof request->length;
    }
    return 0;
}

static int tcp_receive(fs_transport *self, void *buffer, fs_region *region, fs_error *error)
{
    (void)region;
    fs_tcp_request *request = malloc(sizeof *request);
    if (!request)
        return fs_error_set(error, "Out of memory for a receive buffer.");
    *request = (fs_tcp_request){.event = {.kind = FS_EVENT_RECEIVED, .token = buffer}};
    post_buffer((fs_tcp *)self, request);
    return 0;
}

void fs_tcp_traffic_open(fs_tcp *tcp)
{
    tcp->base.receive = tcp_receive;
    tcp->base.post = tcp_post;
    tcp->base.progress = tcp_progress;
    tcp->base.arm = tcp_arm;
}

void fs_tcp_traffic_close(fs_tcp *tcp)
{
    for (uint32_t i = 0; i < tcp->connections.count; i++)
        fs_tcp_break(tcp->connections.items[i], 0, "closed");
    for (fs_tcp_request *request; (request = pop(&tcp->events));)
        if (request->event.kind != FS_EVENT_BROKEN)
            free(request);
    fs_frame_free_all(&(fs_frame_queue){.first = tcp->buffers});
}
