/* Lays out the pinned host memory through which kernels send requests to the proxy. It holds the request
 * FIFO, which request_fifo.h fills and transports/engine/request_fifo.c drains, and the counters of the
 * channels to far PEs. */
#ifndef FS_DEVICE_REQUESTS_H
#define FS_DEVICE_REQUESTS_H

#include "abi.h"

enum {
    FS_FIFO_SLOTS = 1 << 14,
    FS_SLOT_INLINE_BYTES = 128,     /* bytes of data that come with each slot */
    FS_MOST_INLINE_BYTES = 16 << 10 /* of one request, which then takes that many slots */
};

/* A request's code: one of these kinds, and its flags. `a` and `b` are the request's two arguments. */
enum {
    FS_FAR_WORD,       /* store the low `b` bytes of `a` */
    FS_FAR_FETCH,      /* answer with `b` bytes */
    FS_FAR_PUT_INLINE, /* `b` bytes */
    FS_FAR_GET_INLINE,
    FS_FAR_PUT, /* `b` bytes, at the local address `a` */
    FS_FAR_GET,
    FS_FAR_ATOMIC, /* operand `a`, expected `b` */
    FS_FAR_QUIET,
    FS_FAR_SLOT, /* an fs_slot_request: its address, its check as `a`, and the rest packed in `b` */
    FS_FAR_KIND = 0xf,

    FS_FAR_WAIT = 0x10,    /* the caller waits for an answer */
    FS_FAR_MORE = 0x20,    /* a signal comes next, which should travel with this */
    FS_FAR_FOLLOWS = 0x40, /* made at the same time as the one before, so the two have no order */
    FS_FAR_ON_HOST = 0x80, /* the local address is not in the GPU heap, but in host memory */
    FS_FAR_SIZE_SHIFT = 8, /* four bits hold an atomic's size */
    FS_FAR_OP_SHIFT = 12   /* the rest is the fs_atomic_op */
};

FS_INLINE unsigned fs_atomic_code(fs_atomic_request r)
{
    return FS_FAR_ATOMIC | (r.fetch ? FS_FAR_WAIT : 0) | r.bytes << FS_FAR_SIZE_SHIFT |
           (unsigned)r.op << FS_FAR_OP_SHIFT;
}

/* Each word has FS_SLOT_FULL set, so the words can arrive in any order, with no fence:
 *
 *   | FULL, a's top bit, b's top bit, code, PE | FULL, heap offset | FULL, a | FULL, b |
 *
 * To answer, the proxy puts the value in word 1 and FS_SLOT_ANSWERED in word 0. The caller then zeroes that.
 */
typedef struct FS_ALIGNED(32) fs_fifo_slot {
    uint64_t word[4];
} fs_fifo_slot;
#define FS_SLOT_FULL ((uint64_t)1 << 63)
enum { FS_SLOT_ANSWERED = 1 };

/* A port has two slots each way. Messages up to FS_EAGER_BYTES always lie in host memory. */
enum {
    FS_CHANNEL_SLOTS = 2,
    FS_PORT_SLOT_BYTES = 128 << 10,
    FS_PORT_BYTES = 2 * FS_CHANNEL_SLOTS * FS_PORT_SLOT_BYTES,
    FS_EAGER_BYTES = 16 << 10
};

enum {
    FS_SLOT_SEND = 1,       /* or it is a receive */
    FS_SLOT_EAGER = 2,      /* the message goes without the receiver's grant; both ends must say so */
    FS_SLOT_LAST = 4,       /* of the slot's messages, so the port's counter advances with it */
    FS_SLOT_AFTER_QUIET = 8 /* it starts once this PE's earlier operations are complete */
};

/* A tag holds a team's handle, a stripe, and these flags. Messages of one sender and tag match in order. */
enum {
    FS_TAG_STRIPE_SHIFT = 11,
    FS_TAG_TRANSFER = 1 << 16, /* of a send and a receive, whose check is the size */
    FS_TAG_KERNELS = 1 << 17   /* added by the proxy */
};

/* Asks the proxy to send one message from a port's slot, or to receive one there. */
typedef struct fs_slot_request {
    uint64_t address;
    uint64_t check; /* a message is delivered only if both ends pass the same */
    int32_t pe;
    uint32_t bytes, tag, port, flags;
} fs_slot_request;

FS_INLINE uint64_t fs_slot_request_pack(fs_slot_request r)
{
    return (uint64_t)(r.port << 18 | r.tag) << 32 | r.bytes << 4 | r.flags;
}

FS_INLINE fs_slot_request fs_slot_request_unpack(uint64_t address, uint64_t check, uint64_t packed, int pe)
{
    const uint32_t low = (uint32_t)packed, high = (uint32_t)(packed >> 32);
    const fs_slot_request r = {address, check, pe, low >> 4, high % (1 << 18), high >> 18, low % 16};
    return r;
}

/* What the callers of far channels share with the proxy. The last record is the exit barrier's. */
typedef struct fs_port_table {
    uint64_t counters[FS_PORTS];
    fs_call_record calls[FS_MOST_TEAMS + 1];
} fs_port_table;

typedef struct fs_fifo {
    fs_fifo_slot slots[FS_FIFO_SLOTS];
    /* The extra bytes at the end keep a request's inline data contiguous when its slots wrap around. */
    char inline_data[FS_FIFO_SLOTS * FS_SLOT_INLINE_BYTES + FS_MOST_INLINE_BYTES];
    FS_ALIGNED(128) uint64_t freed; /* the tickets whose slots are empty again */
    FS_ALIGNED(128) fs_port_table ports;
} fs_fifo;

FS_INLINE unsigned fs_inline_slots(size_t bytes)
{
    return (unsigned)((bytes + FS_SLOT_INLINE_BYTES - 1) / FS_SLOT_INLINE_BYTES);
}

FS_INLINE char *fs_inline_data_of(fs_fifo *fifo, uint64_t ticket)
{
    return fifo->inline_data + ticket % FS_FIFO_SLOTS * FS_SLOT_INLINE_BYTES;
}

#endif
