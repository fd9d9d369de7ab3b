/* Lays out the pinned host memory through which kernels send requests to the proxy. It holds the request
 * FIFO, which request_fifo.h fills and transports/engine/request_fifo.c drains, and a desk for each team. */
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
    FS_FAR_SYNC, /* of team `a`; this and the next two are answered at its desk */
    FS_FAR_BARRIER,
    FS_FAR_COLLECTIVE,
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

/* A chore is a step of a multi-node collective that the proxy asks the kernel to do. See desk.h. */
typedef enum fs_chore_kind {
    FS_CHORE_NONE,
    FS_CHORE_GIVE,   /* copy from the program's buffer, which may be a stack or shared memory */
    FS_CHORE_TAKE,   /* copy to such a buffer */
    FS_CHORE_REDUCE, /* reduce `count` bytes of the near members' `source` */
    FS_CHORE_FAIL    /* report a fault: its kind in `unit`, its values in `count` and `dest_step` */
} fs_chore_kind;

/* A copy moves `count` units. Those of 16 bytes are contiguous. */
typedef struct FS_ALIGNED(16) fs_chore {
    char *dest;
    const char *source;
    uint64_t count;
    uint64_t dest_step, source_step;
    uint32_t unit;
    uint16_t kind;
    uint16_t last; /* the collective ends with it */
} fs_chore;

enum { FS_KERNELS_TURN, FS_PROXYS_TURN };

/* A team's mailbox, where a kernel leaves a collective's request and the proxy leaves chores. */
typedef struct FS_ALIGNED(128) fs_desk {
    uint64_t turn;
    fs_chore chore;
    fs_collective request;
    bool anywhere; /* its buffers need not be symmetric */
} fs_desk;

typedef struct fs_fifo {
    fs_fifo_slot slots[FS_FIFO_SLOTS];
    /* The extra bytes at the end keep a request's inline data contiguous when its slots wrap around. */
    char inline_data[FS_FIFO_SLOTS * FS_SLOT_INLINE_BYTES + FS_MOST_INLINE_BYTES];
    FS_ALIGNED(128) uint64_t freed; /* the tickets whose slots are empty again */
    fs_desk desks[FS_MOST_TEAMS];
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
