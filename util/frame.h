/* Sends and receives frames over a socket. A frame is a header and a payload; only short payloads are copied.
 * Numbers are little-endian, as all supported hosts are. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct fs_frame_header {
    uint32_t kind;  /* defined by the protocol, as is `argument` */
    uint32_t bytes; /* of the payload */
    uint64_t argument;
} fs_frame_header;

/* Lets one system call fetch several frames. */
typedef struct fs_read_ahead {
    unsigned calls; /* reads left; the caller grants more when the socket is readable */
    size_t start, end;
    unsigned char bytes[4096];
} fs_read_ahead;

/* Initialise to zero. Without `ahead`, it reads no byte from the socket before it is asked to. */
typedef struct fs_frame_reader {
    fs_frame_header header;
    size_t header_received, payload_received;
    fs_read_ahead *ahead;
} fs_frame_reader;

/* Both return as fs_socket_receive does. Reading the header keeps returning 1 until the payload has been
 * read. In between, the caller validates `header`, which comes from the wire, and finds room for the
 * payload. */
int fs_frame_read_header(fs_frame_reader *reader, int fd);
int fs_frame_read_payload(fs_frame_reader *reader, int fd, void *payload);

typedef struct fs_frame {
    struct fs_frame *next;
    fs_frame_header header;
    const void *payload;
} fs_frame;

/* Initialise to zero. */
typedef struct fs_frame_queue {
    fs_frame *first, *last;
    size_t sent; /* bytes of the first */
} fs_frame_queue;

void fs_frame_push(fs_frame_queue *queue, fs_frame *frame);
fs_frame *fs_frame_pop(fs_frame_queue *queue); /* NULL if it is empty */
void fs_frame_free_all(fs_frame_queue *queue); /* for frames from malloc */

/* Sends as much as the socket takes, and moves each fully sent frame to `sent`. Returns as fs_socket_send
 * does. */
int fs_frame_send(fs_frame_queue *queue, int fd, fs_frame_queue *sent);
