/* What passes over a line, and the socket calls that move it.
 *
 *     dialler                                  the PE that was dialled
 *      | -- hello: secret, from, to ---------> |   a wrong one, or none in time: closed in silence
 *      | -- (words) -------------------------> |
 *      | <------------------------- welcome -- |
 *      | <--------- words: kind, length, bytes |   both ways
 *
 * Until its hello comes, a PE looks like a stranger, and may be put out to make room. So the dialler keeps
 * all that it has sent until it is welcomed, and can dial again. Numbers are big-endian. */
#ifndef FS_NET_DOOR_WIRE_H
#define FS_NET_DOOR_WIRE_H

#include "net/door.h"

enum { FS_DOOR_WELCOME = 0x46534431 }; /* "FSD1" */

typedef struct fs_door_hello {
    unsigned char secret[FS_SECRET_BYTES];
    uint32_t from, to;
} fs_door_hello;

/* Begins a word. The welcome is a header alone. */
typedef struct fs_door_header {
    uint32_t kind, bytes;
} fs_door_header;

/* One end of a connection. It holds memory only while bytes are under way. */
typedef struct fs_door_wire {
    int fd;
    int cause;  /* why it ended: an errno, EPROTO for nonsense, or 0 if the peer hung up */
    bool keeps; /* what it has sent */
    union {
        fs_door_hello hello;
        fs_door_header header;
    } head;
    size_t head_received, body_received;
    unsigned char *body, *out;
    size_t sent, queued, capacity; /* of `out` */
} fs_door_wire;

/* Lifts the soft limit on descriptors to the hard one. Returns whether that changed it, and keeps errno. */
bool fs_door_raise_limit(void);
/* "Cannot `what`", with the cause and its remedy. Returns -1. */
int fs_door_system_error(fs_error *error, const char *what, int cause);

/* Returns -1 and sets errno on failure. */
int fs_door_socket(int family);

/* These return 1 once the whole has come, 0 until then, and -1 if the connection has ended. */
int fs_door_read_hello(fs_door_wire *wire, fs_door_hello *hello);
int fs_door_read_word(fs_door_wire *wire, uint32_t *kind, fs_blob *word);

/* The PE that sent a hello, or -1 unless it is from this job and meant for `pe`. */
int fs_door_sender(const fs_door_hello *hello, const unsigned char *secret, int pe, int n_pes);

/* After a failure in these, reading gives what had come, and then the end. */
void fs_door_queue(fs_door_wire *wire, const void *data, size_t bytes);
void fs_door_flush(fs_door_wire *wire);
void fs_door_break(fs_door_wire *wire, int cause);

/* Throws away what has come. Returns whether the peer's host is still to get something that was queued. */
bool fs_door_drain(fs_door_wire *wire);
/* Why the connection ended, as a phrase from malloc; or NULL. */
char *fs_door_explain(const fs_door_wire *wire, const fs_contact *peer, bool connected);
/* Closes the socket even if a forked child holds a copy. Leaves `cause`, and `out` if the wire keeps it. */
void fs_door_hang_up(fs_door_wire *wire);

#endif
