/* What the files of this folder share. An operation's way:
 *
 *   issue.c    waits in its peer's queue for its turn; then is an RDMA transfer, or a record in a parcel
 *   send_buffers.c  sends the parcel as a message, or as RDMA writes if it holds only puts
 *   serve.c    at the peer: checks and applies each record, answers, and acknowledges
 *
 * Nothing can deadlock. A receive buffer is held only while the GPU copies from it. A parcel is held only
 * until the GPU has filled it and the transport has sent it. Answers and acknowledgements pass queued
 * operations. */
#ifndef FS_TRANSPORTS_ENGINE_ENGINE_H
#define FS_TRANSPORTS_ENGINE_ENGINE_H

#include "transports/engine/records.h"
#include "util/words.h"

#define FS_OWNER(type, member, pointer) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

enum { FS_SMALL_SEND_BUFFER = 8 << 10, FS_SMALL_SEND_BUFFERS = 256, FS_LARGE_SEND_BUFFERS = 16 };

typedef struct fs_queue {
    fs_op *first, *last;
} fs_queue;

static inline void fs_queue_push(fs_queue *queue, fs_op *op)
{
    op->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = op;
    queue->last = op;
}

static inline fs_op *fs_queue_pop(fs_queue *queue)
{
    fs_op *op = queue->first;
    queue->first = op->next;
    return op;
}

/* A registered part of a segment: this PE's own, with a region, or a peer's, with a key. */
typedef struct fs_piece {
    struct fs_piece *next;
    uint64_t first, bytes, address;
    fs_region *region;
    fs_key *key;
    bool needs_flush;
} fs_piece;

static inline fs_piece *fs_piece_holding(fs_piece *piece, uint64_t offset)
{
    while (piece && offset - piece->first >= piece->bytes)
        piece = piece->next;
    return piece;
}

/* A message in the making, or the landing place of an RDMA read. */
typedef struct fs_send_buffer {
    struct fs_send_buffer *next;
    struct fs_peer *peer;
    char *data;
    size_t used, capacity;
    bool has_effects; /* puts or atomics, which the peer must acknowledge */
    bool only_puts;
    fs_task filling, sending;
    fs_op *reader;
    char *destination; /* within the reader's buffer */
} fs_send_buffer;

/* A receive buffer. */
typedef struct fs_receive {
    fs_task landing;
    struct fs_peer *peer;
    uint64_t number;
    bool wants_ack;
} fs_receive;

typedef struct fs_peer {
    int pe;
    fs_oob_connection *dialled, *accepted;
    fs_link *link, *accepted_link;
    bool shaking, linked, has_departed;
    bool is_busy, is_dirty; /* on the net's lists */
    struct fs_peer *next, *next_busy, *next_dirty;

    fs_queue ops, answers, unanswered;
    fs_op flush, relink;
    unsigned gets;
    fs_piece *keys[FS_SEGMENTS];
    bool asks_key;
    bool has_written, wrote_gpu; /* by RDMA: since the last flush, and since the last message */
    fs_task flushing;

    fs_send_buffer *first_send_buffer, *last_send_buffer;
    unsigned send_buffers, unsent_effects;
    uint64_t sent, last_effect, asked, acked; /* numbers of this PE's messages */
    bool needs_ack;

    uint64_t received, applied; /* numbers of the peer's */
    unsigned landings;
    bool owes_ack;
    fs_tagged_message *first_note, *last_note;
} fs_peer;

/* Tasks that wait for a staging lane, oldest first. A mark of 0 is yet to be made. */
typedef struct fs_pending_copy {
    struct fs_pending_copy *next;
    uint64_t mark;
    fs_task *task;
} fs_pending_copy;

typedef struct fs_pending_copies {
    fs_pending_copy *first, *last, *unmarked;
} fs_pending_copies;

typedef struct fs_net_gpu {
    fs_staging *staging;
    bool needs_flush, is_excused, is_gone;
    bool is_writing; /* the inbound lane may hold unfinished writes */
    fs_pending_copies pending[FS_LANES];
    uint64_t *words; /* pinned: one to read into, and one to write from */
    char *held;      /* the word of the latest atomics, which is not written back yet */
    unsigned held_bytes;
    uint64_t held_value;
} fs_net_gpu;

struct fs_net {
    fs_net_job job;
    fs_transport *transport;
    fs_oob *oob;
    bool failed;
    fs_error error;

    char *bases[FS_SEGMENTS];
    uint64_t sizes[FS_SEGMENTS];
    fs_piece *pieces[FS_SEGMENTS];
    fs_net_gpu gpu;
    struct fs_drain *drain;

    char *buffers; /* receive buffers, parcels and the GPU's words */
    fs_region *region;
    fs_receive arrivals[FS_RECEIVES];
    fs_send_buffer send_buffers[FS_SMALL_SEND_BUFFERS + FS_LARGE_SEND_BUFFERS], *small_send_buffers,
        *large_send_buffers;

    fs_peer **peers; /* by PE; NULL until spoken to */
    fs_peer *known, *busy, *dirty;
    fs_queue quiets, later_quiets;
    fs_task wave;
    fs_tagged_message *first_service, *last_service;

    unsigned turns, shakes;
    uint64_t activity; /* counts whatever happens */
    uint64_t messages; /* sent */
    bool departs;
    uint32_t abort_status;
    uint64_t loss_deadline; /* 0 unless a peer is lost */
    fs_peer *lost;
    fs_error loss;
};

enum {
    FS_RECEIVE_AREA = FS_RECEIVES * FS_MESSAGE_BYTES,
    FS_SEND_BUFFER_AREA =
        FS_SMALL_SEND_BUFFERS * FS_SMALL_SEND_BUFFER + FS_LARGE_SEND_BUFFERS * FS_MESSAGE_BYTES,
    FS_BUFFER_BYTES = FS_RECEIVE_AREA + FS_SEND_BUFFER_AREA + (64 << 10)
};

static inline void fs_task_drop(fs_net *net, fs_task *task)
{
    net->activity++;
    if (--task->parts == 0)
        task->finish(net, task);
}

static inline void fs_peer_wake(fs_net *net, fs_peer *peer)
{
    if (!peer->is_busy)
        peer->is_busy = true, peer->next_busy = net->busy, net->busy = peer;
}

/* net.c */
__attribute__((format(printf, 2, 3))) void fs_net_fail(fs_net *net, const char *format, ...);
void *fs_net_allocate(fs_net *net, size_t bytes); /* zeroed, or NULL after failing the net */
/* Makes a call that takes an error as its last argument, and fails the net if it does. Yields whether it
 * worked. */
#define FS_TRY(net, function, ...) \
    (!(net)->failed && !((net)->failed = (function)(__VA_ARGS__, &(net)->error) < 0))

/* peers.c */
fs_peer *fs_peer_of(fs_net *net, int pe);           /* NULL after failing the net */
bool fs_peer_is_linked(fs_net *net, fs_peer *peer); /* begins to link if not */
void fs_peer_unlink(fs_peer *peer);
void fs_peer_lose(fs_net *net, fs_peer *peer, const char *why);
void fs_peers_attend(fs_net *net);
void fs_peers_free(fs_net *net);

/* issue.c */
void fs_issue(fs_net *net, fs_peer *peer);
/* Queues an op from malloc that may pass the program's: an answer, a key, or the request for one. */
void fs_issue_answer(fs_net *net, fs_peer *peer, fs_op *answer);
void fs_issue_ask_key(fs_net *net, fs_peer *peer, fs_segment segment, uint64_t offset);

/* send_buffers.c */
void fs_send_buffers_open(fs_net *net);
fs_send_buffer *fs_send_buffer_take(fs_net *net, fs_peer *peer, size_t bytes); /* NULL if there is none now */
void fs_send_buffer_free(fs_net *net, fs_send_buffer *send_buffer);
/* Appends to the peer's last parcel. Returns the place for the payload, or NULL if there is no room now. */
void *fs_send_buffers_add(fs_net *net, fs_peer *peer, fs_record record);
bool fs_send_buffers_add_empty(fs_net *net, fs_peer *peer);
void fs_send_buffers_send(fs_net *net, fs_peer *peer, bool even_the_last);
/* These two say whether all earlier messages have taken effect, or RDMA writes. If not, they see to it. */
bool fs_messages_landed(fs_peer *peer);
bool fs_writes_landed(fs_net *net, fs_peer *peer);

/* serve.c */
void fs_serve_open(fs_net *net);
void fs_serve(fs_net *net, char *buffer, size_t bytes);
void fs_serve_tagged(fs_net *net, fs_peer *from, uint64_t tag, const void *data, size_t bytes);

/* memory.c: host memory at once, and GPU memory in the order of a lane. `host` must be pinned for the GPU's.
 */
void fs_memory_write(fs_net *net, bool on_gpu, char *at, const void *host, size_t bytes);
void fs_memory_read(fs_net *net, bool on_gpu, fs_lane lane, void *host, const char *at, size_t bytes);
uint64_t fs_memory_modify(fs_net *net, fs_segment segment, uint64_t offset, fs_atomic_request r);
uint64_t fs_memory_peek_gpu(fs_net *net, const void *at, unsigned bytes); /* waits; 0 if the GPU is gone */
void fs_memory_flush_rdma(fs_net *net);
/* Adds a part to the task, which ends when the lane has done what it holds now. */
void fs_memory_await(fs_net *net, fs_lane lane, fs_task *task);
void fs_memory_progress(fs_net *net);
void fs_memory_close(fs_net *net);
void fs_pieces_free(fs_piece **pieces);

/* request_fifo.c. Returns whether a request is about to come that should travel with the last. */
bool fs_drain_progress(fs_net *net);

#endif
