/* How bytes move between PEs that do not share memory. engine/ builds everything else on these operations.
 *
 * A link carries one PE's operations to one other; answers come back over that PE's own link. A transport is
 * called by one thread at a time, though not always the same one, and never blocks on a peer. It queues what
 * the hardware has no room for, so no operation is refused as busy. Functions that return int give 0, or -1
 * with the error filled in, unless they say otherwise. */
#ifndef FS_TRANSPORTS_TRANSPORT_H
#define FS_TRANSPORTS_TRANSPORT_H

#include "util/connector.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FS_MESSAGE_BYTES = 512 << 10, /* the longest message, and the size of every receive buffer */
    FS_RECEIVES = 32,             /* the most receive buffers that are posted at once */
    FS_TRANSFER_BYTES = 1 << 30,  /* the longest write or read */
    FS_BLOB_BYTES = 4096
};

typedef struct fs_transport fs_transport;
typedef struct fs_link fs_link;
typedef struct fs_region fs_region; /* registered memory of this PE */
typedef struct fs_key fs_key;       /* the right to reach a peer's region over one link */

/* Bytes that the caller carries to a peer's transport. */
typedef struct fs_blob {
    size_t bytes;
    unsigned char data[FS_BLOB_BYTES];
} fs_blob;

/* Where a PE is on its host, which decides its NIC. */
typedef struct fs_locality {
    int index, count; /* among the host's PEs */
    char gpu[16];     /* its GPU's PCI address, as in 0000:3b:00.0, or "" while that is not known */
    bool ignores_gpu; /* FARSIDE_ENABLE_NIC_PE_MAPPING: the index alone decides */
} fs_locality;

typedef struct fs_transport_options {
    const char *hcas;      /* FARSIDE_HCA_LIST, or "" */
    int gid_index;         /* FARSIDE_IB_GID_INDEX, or -1 to choose */
    const char *interface; /* FARSIDE_INTERFACE, or "" */
    bool one_host;         /* all PEs share one network stack, so TCP need not leave loopback */
    unsigned ports[2];     /* FARSIDE_PORTS: the first and last TCP port to listen on, or 0 for any */
    fs_locality locality;
    uint8_t service_level, traffic_class; /* FARSIDE_IB_SL and FARSIDE_IB_TRAFFIC_CLASS, for verbs */
    fs_connector *connector;              /* for tcp, as is the next; both outlive the transport */
    const fs_contact *contacts;           /* of all PEs */
} fs_transport_options;

typedef struct fs_memory {
    void *address;
    size_t bytes;
    bool on_gpu;
    int dma_buf; /* GPU memory: a descriptor for exactly this range, which stays the caller's; or -1 */
} fs_memory;

/* A write or a read. */
typedef struct fs_transfer {
    void *local;
    fs_region *region; /* holds `local`; NULL is allowed for host memory if `any_memory` */
    uint64_t remote;   /* an address in the peer's process */
    fs_key *key;
    size_t bytes; /* at least 1 */
} fs_transfer;

typedef enum fs_event_kind {
    FS_EVENT_DONE,     /* `token` is the operation's. Its local buffer is free, or for a read, filled. */
    FS_EVENT_RECEIVED, /* `token` is a posted buffer, now the caller's again, with a message of `bytes` */
    FS_EVENT_BROKEN /* `token` is the link's owner. Once a link. Its unfinished operations give no event. */
} fs_event_kind;

typedef struct fs_event {
    fs_event_kind kind;
    void *token;
    size_t bytes;
    const char *why; /* FS_EVENT_BROKEN: a phrase, valid as long as the link */
} fs_event;

struct fs_transport {
    const char *name; /* "verbs", "ucx" or "tcp" */
    char device[128]; /* for the log, such as "mlx5_0:1, GID 3" or "10.0.0.7" */
    bool has_rdma;    /* or it runs over sockets, where each send costs microseconds */
    bool ordered;     /* a link's writes land before its later writes, reads and messages take effect */
    bool any_memory;  /* the local side of a transfer needs no region */
    bool takes_gpu;   /* it is worth trying to register GPU memory */
    int fd;           /* readable after `arm` when `progress` may have something to do */

    /* One turn of setting a link up. The side that dials begins, with *link NULL and nothing heard; the other
     * side's *link is NULL at its first turn. What one says, the other hears. The dialler's link is ready
     * once it has nothing to say; the other side always answers. `heard` comes from the wire, and must be
     * checked. Links live until `close`. */
    int (*shake)(fs_transport *self, fs_link **link, bool dials, void *owner, const fs_blob *heard,
                 fs_blob *say, fs_error *error);
    /* The PE's GPU is now known. Returns whether links that are made from here on take a different NIC. */
    bool (*reseat)(fs_transport *self, const fs_locality *locality);

    /* Regions live until `close`, or `deregister` if nothing has used them. An error gives the size, and for
     * host memory the memlock limit. */
    int (*register_memory)(fs_transport *self, fs_memory memory, fs_region **region, fs_error *error);
    void (*deregister)(fs_transport *self, fs_region *region);
    /* `accepted` is this side of the link that the peer will use the key on. */
    int (*pack_key)(fs_transport *self, fs_region *region, fs_link *accepted, fs_blob *packed,
                    fs_error *error);
    /* Keys live until `close`. */
    int (*unpack_key)(fs_transport *self, fs_link *link, const fs_blob *packed, fs_key **key,
                      fs_error *error);

    /* Lends a buffer of FS_MESSAGE_BYTES to messages from any link. Those of one link come in order. While no
     * buffer is posted, messages wait. */
    int (*receive)(fs_transport *self, void *buffer, fs_region *region, fs_error *error);

    /* These four may be held back until the next `progress`, to be posted together. Each gives one event. */
    int (*send)(fs_link *link, const void *message, size_t bytes, fs_region *region, void *token,
                fs_error *error);
    /* The next three are NULL in a transport that has only messages. An aligned write of up to 8 bytes lands
     * whole. */
    int (*write)(fs_link *link, fs_transfer transfer, void *token, fs_error *error);
    int (*read)(fs_link *link, fs_transfer transfer, void *token, fs_error *error);
    /* Done once the link's earlier writes are in the peer's memory. */
    int (*flush)(fs_link *link, void *token, fs_error *error);

    /* Posts what was held back, and returns the number of events, or -1. `most` may be 0, to post only. */
    int (*progress)(fs_transport *self, fs_event *events, int most, fs_error *error);
    /* Returns whether it is safe to sleep until `fd` is readable. */
    bool (*arm)(fs_transport *self);
    /* Local, and prompt even if peers have gone or operations are unfinished. Frees everything. */
    void (*close)(fs_transport *self);
};

/* An error says why the transport cannot run here, and lists what exists. All but the last load a library. */
typedef int fs_transport_opener(fs_transport **out, const fs_transport_options *options, fs_error *error);
fs_transport_opener fs_verbs_open;
fs_transport_opener fs_ucx_open;          /* over RDMA alone: it listens on no TCP port */
fs_transport_opener fs_ucx_over_tcp_open; /* its port lets in anyone, so this is never a default */
fs_transport_opener fs_tcp_open;

#endif
