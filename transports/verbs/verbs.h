/* What the files of the verbs transport share. An endpoint is a reliable-connected queue pair, on which only
 * the initiator posts. The endpoints of a device share its completion queue and its receive queue. */
#pragma once

#include "transports/verbs/wire.h"

#include <infiniband/verbs.h>

enum {
    FS_VERBS_DEPTH = 128,        /* of an initiator's send queue */
    FS_VERBS_COMPLETIONS = 4096, /* the depth of a completion queue */
    /* Longer transfers are cut up. Soft-RoCE takes at most 8 MiB, and renews its retries only between
     * requests, so that a long one runs out of them on a lossy link. */
    FS_VERBS_CHUNK_BYTES = 64 << 10
};

/* Posting, polling and arming are not here: the header's inline functions call the provider directly. */
/* clang-format off */
#define FS_VERBS_FUNCTIONS(X)                                                                         \
    X(get_device_list) X(free_device_list) X(open_device) X(close_device) X(query_device)             \
    X(query_port) X(query_gid) X(alloc_pd) X(dealloc_pd) X(reg_mr) X(dereg_mr) X(create_comp_channel) \
    X(destroy_comp_channel) X(create_cq) X(destroy_cq) X(get_cq_event) X(ack_cq_events) X(create_srq) \
    X(destroy_srq) X(create_qp) X(modify_qp) X(destroy_qp) X(get_async_event) X(ack_async_event)      \
    X(wc_status_str) X(event_type_str) X(port_state_str)
/* clang-format on */

typedef struct fs_verbs_library {
#define FS_VERBS_POINTER(name) __typeof__(ibv_##name) *name;
    FS_VERBS_FUNCTIONS(FS_VERBS_POINTER)
    /* NULL before rdma-core 34, whose header lacks it too. */
    struct ibv_mr *(*reg_dmabuf_mr)(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                                    int access);
} fs_verbs_library;

typedef struct fs_verbs_device {
    struct ibv_device *handle;
    int index, most_completions;
    struct ibv_context *context; /* NULL until the device is needed, as is the rest */
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    void *sink; /* where the reads of flushes land */
    struct ibv_mr *sink_mr;
    bool has_endpoints, accepts;
    int receives; /* posted to `srq` */
    int requests; /* posted by its endpoints, and not yet known to be complete */
} fs_verbs_device;

typedef struct fs_verbs_port {
    fs_verbs_device *device;
    uint8_t number, gid_index;
    fs_verbs_address address;
} fs_verbs_port;

/* A queue that grows. Its counters wrap, and an item keeps its number. */
typedef struct fs_verbs_fifo {
    char *items;
    uint32_t head, tail, capacity;
} fs_verbs_fifo;

typedef struct fs_verbs_buffer {
    void *address; /* NULL in a free slot */
    fs_region *region;
    bool is_posted;
} fs_verbs_buffer;

typedef struct fs_verbs {
    fs_transport base;
    fs_verbs_library ibv;
    struct ibv_device **list;
    fs_verbs_device devices[FS_MOST_PORTS]; /* those with a port below */
    fs_verbs_port ports[FS_MOST_PORTS];
    int order[FS_MOST_PORTS]; /* of the ports, best first */
    int device_count, port_count;
    uint8_t service_level, traffic_class;

    fs_pool endpoints, regions, keys;
    fs_verbs_buffer buffers[FS_RECEIVES];
    int spare_buffers; /* provided, but not posted */

    fs_endpoint *waiting; /* the endpoints with requests to post */
    fs_verbs_fifo events;
    unsigned progress_calls;
    fs_error failure; /* for `progress` to return; "" until there is one */
} fs_verbs;

struct fs_region {
    fs_memory memory;                  /* with a descriptor of its own */
    struct ibv_mr *mrs[FS_MOST_PORTS]; /* by device */
};

struct fs_key {
    uint32_t rkey;
    bool on_gpu;
};

/* The last byte that an endpoint wrote to one kind of memory. */
typedef struct fs_verbs_mark {
    uint64_t remote;
    uint32_t rkey;
    bool is_unflushed;
} fs_verbs_mark;

struct fs_endpoint {
    fs_verbs *verbs;
    void *owner;
    uint32_t index;
    bool connects, is_ready, is_broken, is_waiting;
    fs_verbs_kind expected; /* the next message of the handshake, or 0 for none */
    const fs_verbs_port *port;
    fs_verbs_address peer;
    struct ibv_qp *qp;
    uint32_t psn, inline_bytes;

    fs_verbs_fifo requests; /* from `head` to `posted` they are with the device; the rest wait */
    uint32_t posted;
    fs_endpoint *next_waiting;
    fs_verbs_mark marks[2];         /* in host and in GPU memory */
    const fs_verbs_mark *last_mark; /* NULL until the first write */
    char why[192];
};

static inline fs_verbs *fs_verbs_of(fs_transport *transport)
{
    return (fs_verbs *)transport;
}

static inline int fs_verbs_no_memory(fs_error *error)
{
    return fs_error_set(error, "The verbs transport is out of host memory.");
}

/* library.c */
int fs_verbs_load(fs_verbs_library *ibv, fs_error *error);

/* ports.c */
int fs_verbs_find_ports(fs_verbs *self, const fs_transport_options *options, fs_error *error);
/* How good a RoCE GID is for reaching other hosts: more is better. */
int fs_verbs_gid_merit(const uint8_t gid[16], bool is_version_2);

/* device.c */
/* Does nothing to an open device. */
int fs_verbs_device_open(fs_verbs *self, fs_verbs_device *device, fs_error *error);
void fs_verbs_device_close(fs_verbs *self, fs_verbs_device *device);
/* The error for a call that pins memory, from errno. */
int fs_verbs_cannot(const fs_verbs_device *device, const char *action, fs_error *error);
int fs_verbs_receive(fs_transport *transport, void *buffer, fs_region *region, fs_error *error);
int fs_verbs_share_buffers(fs_verbs *self, fs_error *error);

/* memory.c */
int fs_verbs_register(fs_transport *transport, fs_memory memory, fs_region **out, fs_error *error);
void fs_verbs_deregister(fs_transport *transport, fs_region *region);
/* Registers the region with the device, the first time. NULL is an error. */
struct ibv_mr *fs_verbs_mr(fs_verbs *self, fs_region *region, fs_verbs_device *device, fs_error *error);
void fs_verbs_release_mr(fs_verbs *self, fs_region *region, const fs_verbs_device *device);
int fs_verbs_pack_key(fs_transport *transport, fs_region *region, fs_endpoint *accepted, fs_blob *packed,
                      fs_error *error);
int fs_verbs_unpack_key(fs_transport *transport, fs_endpoint *endpoint, const fs_blob *packed, fs_key **out,
                        fs_error *error);

/* endpoint.c */
int fs_verbs_wire_up(fs_transport *transport, fs_endpoint **endpoint, bool connects, void *owner,
                     const fs_blob *incoming, fs_blob *outgoing, fs_error *error);

/* queue.c */
int fs_verbs_post(fs_endpoint *endpoint, fs_post_kind kind, fs_transfer transfer, void *token,
                  fs_error *error);
int fs_verbs_progress(fs_transport *transport, fs_event *events, int most, fs_error *error);
bool fs_verbs_arm(fs_transport *transport);
