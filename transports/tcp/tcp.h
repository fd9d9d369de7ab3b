/* What the files of the TCP transport share. Two PEs have one connection, from util/connector.h, for the
 * endpoints of both: with one for each direction, every message would cost a bare acknowledgement too. It
 * carries frames:
 *
 *   MESSAGE                       ->   fills a posted buffer; until there is one, the connection is not read
 *   WRITE    address, data        ->   goes from the socket straight to registered memory
 *   READ     address, length      ->
 *   FLUSH                         ->
 *   ANSWER   data, or none        <-   to the oldest READ or FLUSH that has none
 *   READY                         <-   the lower PE will use the connection that the higher has made
 *
 * If both connect at once, the lower PE's connection wins. So the higher sends nothing on its own until it
 * has received something there. */
#pragma once

#include "transports/transport.h"
#include "util/frame.h"

typedef enum fs_tcp_kind {
    FS_TCP_MESSAGE = 1,
    FS_TCP_WRITE,
    FS_TCP_READ,
    FS_TCP_FLUSH,
    FS_TCP_ANSWER,
    FS_TCP_READY
} fs_tcp_kind;

typedef struct fs_tcp fs_tcp;

/* A frame to send or a posted buffer, and then its event. */
typedef struct fs_tcp_request {
    fs_frame frame; /* first, as requests wait in frame queues */
    fs_event event;
    void *destination; /* of a read */
    uint64_t length;   /* of a read, and its frame's payload */
} fs_tcp_request;

typedef struct fs_tcp_connection {
    struct fs_tcp_connection *next_with_output, *next_without_buffer;
    fs_tcp *tcp;
    int pe; /* -1 if no endpoint may use it: the losing one of two, or the far end of one to this PE itself */
    int fd; /* -1 before the handshake's end, and once it is broken */
    fs_contact peer;
    bool is_connecting, may_send, is_broken;
    bool has_output, lacks_buffer; /* it is on those lists */
    bool awaits_room;
    int cause; /* an errno, once sending has failed; reading then gives what had come, and the end */
    fs_endpoint *endpoints;
    fs_frame_queue output, unanswered;

    fs_frame_reader reader;
    void *payload_dest;     /* for the payload of the frame that is being read, or NULL before it is known */
    fs_tcp_request *buffer; /* that a message is filling */
    uint64_t word;          /* holds a payload that must be stored at once */
    char why[160];
    fs_read_ahead ahead;
} fs_tcp_connection;

struct fs_endpoint {
    fs_tcp *tcp;
    fs_tcp_connection *connection; /* NULL until the peer has said who it is */
    fs_endpoint *next_of_connection;
    bool connects;
    fs_tcp_request failure_event;
};

struct fs_region {
    fs_memory memory;
};

struct fs_tcp {
    fs_transport base; /* `fd` is an epoll descriptor, with the connections and the connector */
    fs_connector *connector;
    const fs_contact *contacts;
    fs_pool endpoints, regions, connections;
    fs_tcp_connection *with_output, *first_without_buffer, *last_without_buffer;
    fs_tcp_connection *latest; /* that epoll found readable, */
    unsigned streak;           /* and how often in a row */
    uint64_t epoll_time;       /* until which only that one is read; or 0 */
    int stalled;               /* connections that wait for their handshake, or for room to send */
    fs_frame *buffers;         /* posted; the latest first, as it is the likeliest to be in the cache */
    fs_frame_queue events;
    int cause; /* an errno that fails the transport */
};

/* traffic.c */
void fs_tcp_traffic_open(fs_tcp *tcp);
void fs_tcp_traffic_close(fs_tcp *tcp);
/* Gives the connection a socket, in place of any that it has. */
void fs_tcp_attach(fs_tcp_connection *connection, int fd, fs_contact peer, bool may_send);
/* Queues a frame. NULL if memory is short, which fails the transport. */
fs_tcp_request *fs_tcp_queue(fs_tcp_connection *connection, fs_tcp_kind kind, const void *payload,
                             size_t bytes);
/* Closes the socket, and tells the endpoints. `why` may be NULL, to explain `cause`. */
void fs_tcp_break(fs_tcp_connection *connection, int cause, const char *why);
void fs_tcp_report_failure(fs_endpoint *endpoint);
