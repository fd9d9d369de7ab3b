/* One-sided operations and notes between PEs, over any transport. Operations to one peer take effect in the
 * order of their submission.
 *
 * One thread calls at a time, and nothing waits for a peer: the caller repeats fs_net_progress. The first
 * failure stops all work, and fs_net_progress reports it. */
#ifndef FS_TRANSPORTS_ENGINE_NET_H
#define FS_TRANSPORTS_ENGINE_NET_H

#include "device/requests.h"
#include "transports/engine/oob.h"
#include "transports/gpu/staging.h"

typedef struct fs_net fs_net;

typedef enum fs_segment { FS_GLOBALS, FS_HOST_HEAP, FS_GPU_HEAP, FS_SEGMENTS } fs_segment;

/* Work that ends when the last of its parts does. */
typedef struct fs_task {
    unsigned parts;
    void (*finish)(fs_net *net, struct fs_task *task);
} fs_task;

typedef enum fs_op_kind {
    FS_OP_PUT,
    FS_OP_GET,
    FS_OP_ATOMIC,
    FS_OP_TAGGED, /* `offset` is its tag */
    FS_OP_QUIET,
    FS_OP_FLUSH, /* the rest are the engine's own */
    FS_OP_RELINK,
    FS_OP_ANSWER,
    FS_OP_ASK_KEY,
    FS_OP_KEY
} fs_op_kind;

typedef struct fs_op {
    fs_op_kind kind;
    fs_segment segment;
    int pe;
    bool on_gpu; /* `local` is in the GPU heap; otherwise it is any host memory */
    uint64_t offset;
    char *local;
    size_t bytes;
    fs_atomic_request atomic;
    uint64_t value; /* what an atomic fetched */
    /* Called, perhaps at once, when the local buffer is free or filled. The op is the caller's again. */
    void (*done)(struct fs_op *op);

    fs_task task; /* from here on, the engine's own */
    struct fs_op *next;
    size_t moved;
} fs_op;

/* A message for the peer's runtime. Those of one sender and tag are taken in order. */
typedef struct fs_tagged_message {
    struct fs_tagged_message *next;
    uint64_t tag;
    size_t bytes;
    int from;
    _Alignas(16) char data[];
} fs_tagged_message;

enum { FS_TAGGED_BYTES = FS_MESSAGE_BYTES - 64 };
/* Marks the tag of a note that no call of the program's waits for. */
#define FS_SERVICE_TAG ((uint64_t)1 << 63)

typedef struct fs_net_job {
    int pe, n_pes;
    uint64_t token;       /* random, and in every message, so that a transport's strays are dropped */
    fs_contact *contacts; /* of all PEs, from malloc */
    fs_connector *connector;
    fs_transport *transport;
    const char *(*host_of)(int pe); /* for messages, or NULL */
} fs_net_job;

/* net.c. Takes over all that the job holds, even if it fails. */
int fs_net_open(fs_net **out, fs_net_job job, fs_error *error);
void fs_net_close(fs_net *net);
/* Hangs up, as the process's end would. No op or buffer is touched from here on, and only close may follow.
 */
void fs_net_halt(fs_net *net);
void fs_net_disown(fs_net *net); /* see fs_oob_disown */
fs_transport *fs_net_transport(const fs_net *net);
uint64_t fs_net_count_messages(const fs_net *net); /* that it has sent */

/* Whether anything happened, or -1 after a failure, which fs_net_error describes. */
int fs_net_progress(fs_net *net);
const char *fs_net_error(const fs_net *net);
/* Sends what has been held back to travel together, as fs_net_progress does too. */
void fs_net_push(fs_net *net);
/* After progress has found nothing to do: how many milliseconds the caller may wait for one of the two
 * descriptors, with -1 for no limit. It does not account for kernels. */
int fs_net_rest(fs_net *net, int fds[2]);

/* memory.c. A segment grows by pieces. The GPU's are registered by the caller, or not at all, as on every PE.
 */
int fs_net_add_host_memory(fs_net *net, fs_segment segment, char *address, size_t bytes, fs_error *error);
int fs_net_add_gpu_memory(fs_net *net, char *address, size_t bytes, fs_region *region, fs_error *error);
/* `needs_flush` is as in fs_gpudirect. The net takes over the staging, even if it fails. */
int fs_net_use_gpu(fs_net *net, fs_staging *staging, bool needs_flush, fs_error *error);
/* The process is exiting, and CUDA with it. A write to the GPU that fails from here on loses only what nobody
 * would read, and is no error. */
void fs_net_ignore_gpu_errors(fs_net *net);

/* issue.c. An op of kind FS_OP_QUIET is done when all earlier ones have taken effect. Only atomics and notes
 * may go to this PE itself. */
void fs_net_submit(fs_net *net, fs_op *op);

/* serve.c. These give NULL if there is none; the caller frees it. A tag's upper half need not match. */
fs_tagged_message *fs_net_take_tagged(fs_net *net, int from, uint32_t tag);
fs_tagged_message *fs_net_take_service(fs_net *net);

/* peers.c */
int fs_net_count_peers(const fs_net *net); /* with a connection in either direction */
void fs_net_rebind(fs_net *net, const fs_locality *locality);
/* Tells the peers that this PE has spoken to that the job is over. */
void fs_net_announce(fs_net *net, uint32_t abort_status);
uint32_t fs_net_abort_status(const fs_net *net); /* what a peer has announced, or 0 */
int fs_net_lost(const fs_net *net);              /* the peer whose connection has ended, or -1 */
typedef struct fs_stalled_peer {
    int pe;
    bool moves_data;
    uint64_t progress; /* changes when it answers */
} fs_stalled_peer;
bool fs_net_find_stalled_peer(const fs_net *net,
                              fs_stalled_peer *stalled_peer); /* a peer that owes an answer */
/* After the job's last barrier: returns whether the net can be closed without troubling a peer. */
bool fs_net_depart(fs_net *net);

/* request_fifo.c. From here on, progress serves kernels. `tickets` is their counter, in GPU memory. */
int fs_net_use_fifo(fs_net *net, fs_fifo *fifo, const uint64_t *tickets, fs_error *error);
/* Submits the requests that are in the ring now. */
void fs_net_catch_up(fs_net *net);
/* For what kernels have asked so far, a number for which fs_net_has_taken will hold once it is all submitted.
 */
uint64_t fs_net_count_requests(fs_net *net);
bool fs_net_has_taken(const fs_net *net, uint64_t requests);
/* A collective that a kernel waits for: FS_FAR_SYNC, FS_FAR_BARRIER or FS_FAR_COLLECTIVE. False if none. */
bool fs_net_take_collective(fs_net *net, int *team, unsigned *kind);
bool fs_net_has_collective(const fs_net *net);

#endif
