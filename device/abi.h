/* What running code knows about its job, and the layout of the runtime's own symmetric memory. Kernels and
 * the host each have a view, of the GPU heap and of the host heap.
 *
 *   | a near PE's slot | the next one's | ...        one reservation, `stride` bytes a slot
 *   a slot: | fs_workspace | fs_team x max_teams | the user's heap, growing -> |
 *
 * Near PEs are those whose memory is mapped here, this one included; the network reaches the far ones. A near
 * PE's alias is the number that it would have if they were all numbered in a row, as they mostly are.
 *
 * Compiled kernels depend on all of this: change FS_ABI_VERSION with it. */
#ifndef FS_DEVICE_ABI_H
#define FS_DEVICE_ABI_H

#include "base.h"

#define FS_ABI_VERSION 2

enum {
    FS_NODE_PES = 1024, /* the most PEs on one node */
    FS_MOST_TEAMS = 1024,
    FS_LISTED_PES = 4096,           /* the largest team whose PEs are not evenly spaced */
    FS_PACKET_PAIRS = 4096,         /* in each of a team's two packet buffers */
    FS_CHANNELS = 32,               /* blocks that a staged collective runs on */
    FS_CHANNEL_PES = 64,            /* the largest team that has channels */
    FS_GPU_PACKET_LIMIT = 64 << 10, /* see fs_collective_algorithm */
    FS_CHORE_VECTORS = 3,
    FS_CALL_BYTES = 72,   /* more than the longest public name */
    FS_WAIT_RECORDS = 16, /* the waits of kernels that the host hears of in one round */
    FS_TABLE_BLOCKS = 1 << 16,
    FS_GPU_GRAIN = 512, /* of the heap's blocks: programs count on NVSHMEM's alignment */
    FS_GPU_PAGE = 2 << 20,
    FS_SPARE_BYTES = 2048,
    FS_POOL_BYTES = 768 << 10
};

typedef enum fs_algorithm {
    FS_AUTOMATIC,
    FS_LL,
    FS_TWO_SHOT,
    FS_BUFFERED,
    FS_TREE, /* these three are for teams that span nodes */
    FS_RING,
    FS_PAIRWISE,
    FS_ALGORITHMS
} fs_algorithm;

/* A team's near members. Read whole at the start of each collective, so it is kept to one 32-byte sector. */
typedef struct FS_ALIGNED(16) fs_team_head {
    int32_t size; /* 0 while the slot is free */
    int32_t rank;
    int32_t start, step; /* member i has the alias start + i * step; if step is 0, see `members` */
    uint32_t sync_epoch, packet_epoch, calls_ended;
    uint16_t lane_pairs; /* FS_PACKET_PAIRS / size */
    uint16_t spans;      /* whether the team has far members too */
} fs_team_head;

/* All of a team's members, as the program numbers them. */
typedef struct FS_ALIGNED(16) fs_rank_map {
    int32_t size, rank;
    int32_t start, step; /* member i is PE start + i * step; if step is 0, see `pes` */
} fs_rank_map;

typedef struct fs_span {
    uint64_t first, count;
} fs_span;

/* See signature.h. The last two are offsets from the heap's start. */
typedef struct FS_ALIGNED(16) fs_signature {
    uint64_t what, count, dest, source;
} fs_signature;
#define FS_NOT_SYMMETRIC ((uint64_t)1 << 62)

typedef struct FS_ALIGNED(128) fs_channel {
    uint32_t epoch, calls_begun, calls_ended;
    uint64_t has_pool;
    uint64_t arrived[FS_CHANNEL_PES];
    FS_ALIGNED(128) char spare[FS_SPARE_BYTES];
} fs_channel;

/* A team's state. Every member keeps it in the same slot, whose index is the team's handle. */
typedef struct FS_ALIGNED(4096) fs_team {
    fs_team_head head;
    fs_rank_map rank_map;
    fs_vector chore[FS_CHORE_VECTORS];               /* see desk.h */
    uint8_t ran[FS_COLLECTIVE_KINDS][FS_ALGORITHMS]; /* for the debug log */
    int32_t members[FS_NODE_PES], pes[FS_LISTED_PES];
    FS_ALIGNED(128) fs_signature signature; /* these four are agreement.h's */
    uint64_t waiting, root_source;
    uint32_t calls_begun;
    uint64_t finished_blocks; /* see host/coll/stream_order.c */
    FS_ALIGNED(128) uint64_t arrived[FS_NODE_PES];
    fs_span sent[FS_NODE_PES], received[FS_NODE_PES]; /* the shares of collectives whose shares vary */
    fs_vector packets[2][FS_PACKET_PAIRS];
    fs_channel channels[FS_CHANNELS];
} fs_team;

typedef struct fs_neighbours {
    int32_t count, place;     /* `place` is this PE's index */
    int32_t pes[FS_NODE_PES]; /* the near PEs, ascending */
} fs_neighbours;

typedef struct FS_ALIGNED(4096) fs_workspace {
    uint32_t reporter;                  /* taken by the first thread that fails */
    uint32_t recorded[FS_WAIT_RECORDS]; /* the last round in which each was taken */
    uint32_t pool_lock[FS_CHANNELS];
    fs_neighbours neighbours;
    char staging_spare[8];
    FS_ALIGNED(128) uint64_t tickets; /* these four are the request ring's */
    FS_ALIGNED(128) uint32_t ticket_limit;
    uint32_t answer_waiters;
    uint64_t settled_tickets;
    FS_ALIGNED(128) char pool[FS_CHANNELS][FS_POOL_BYTES];
} fs_workspace;

/* Two lists of the live blocks, each in the order of their offsets, after an empty one. See
 * allocation_table.h. */
typedef struct fs_allocation_table {
    uint32_t edition;                     /* its number * FS_TABLE_BLOCKS + the count of its blocks */
    uint32_t starts[2 * FS_TABLE_BLOCKS]; /* in grains, which spares a kernel registers */
    uint64_t ends[2 * FS_TABLE_BLOCKS];
} fs_allocation_table;

typedef enum fs_fault_kind {
    FS_FAULT_NONE,
    FS_FAULT_EARLY,      /* a call before init */
    FS_FAULT_ACCESS,     /* address, bytes, PE: one of them is out of range */
    FS_FAULT_LOCAL,      /* address: the local buffer is in host memory */
    FS_FAULT_MISALIGNED, /* address, bytes */
    FS_FAULT_SIGNAL_OP,  /* the operation */
    FS_FAULT_CMP,        /* the comparison */
    FS_FAULT_TEAM,       /* the handle */
    FS_FAULT_ROOT,       /* the root, the team's size */
    FS_FAULT_COUNT,      /* the count, the bytes of an element */
    FS_FAULT_STRIDE,     /* the two strides */
    FS_FAULT_OVERLAP,    /* dest, source */
    FS_FAULT_CAPACITY,   /* rows sent, rows that fit */
    FS_FAULT_NO_ATOMICS, /* the PE */
    FS_FAULT_BUSY,       /* the team's slot */
    FS_FAULT_DISAGREE,   /* the team's slot, the other member's alias */
    FS_FAULT_EXIT        /* the status: a global exit, which is no error */
} fs_fault_kind;

typedef struct fs_fault {
    uint32_t kind; /* written last */
    int32_t pe;
    uint32_t block, thread; /* linear indices */
    FS_ALIGNED(16) uint64_t value[2];
    const char *host_call; /* with FS_HOST_NAME, the name of a stream call; otherwise see `call` */
    char call[FS_CALL_BYTES];
} fs_fault;

/* Marks a call's name as being in host memory, where a kernel must not read it. */
#define FS_HOST_NAME ((uintptr_t)1 << 63)

/* What a spin waits for. A collective's address is its fs_team's, and the rest is then 0. */
typedef struct fs_awaited {
    const char *call;
    const void *address;
    uint32_t test; /* an fs_type, a comparison << FS_TEST_CMP_SHIFT, and FS_TEST_OR_OTHERS */
    uint64_t wanted;
} fs_awaited;
enum { FS_TEST_CMP_SHIFT = 16, FS_TEST_OR_OTHERS = 1 << 20 };

/* The watcher counts time in rounds (host/watchdog/watch.h), of which a spin remembers this much. */
enum { FS_TICK_MASK = (1 << 19) - 1 };

/* A kernel's long wait. `where` holds the test as its `pe`, and the values wanted and seen. */
typedef struct fs_wait_record {
    fs_fault where;
    const void *address;
    uint32_t first, round; /* of the wait, and of this record, which is written last */
} fs_wait_record;

/* Pinned host memory, through which kernels and the host speak when things go wrong. */
typedef struct FS_ALIGNED(16) fs_status {
    uint16_t abort, summons; /* the second asks all waits to speak, however young */
    uint32_t round;          /* read in one word with those */
    uint64_t heap_size;      /* ahead of the view's in a kernel that was running when the heap grew */
    fs_fault fault;
    fs_signature signatures[2]; /* of FS_FAULT_DISAGREE: this member's, and the other's */
    fs_wait_record wait_records[2][FS_WAIT_RECORDS]; /* by the round's parity, so that the host reads none in
                                                        the making */
} fs_status;

typedef struct fs_range {
    uintptr_t base;
    uint64_t size;
} fs_range;

/* On the host one thread may grow the heap while another checks an address against it. */
#ifdef __cplusplus
#define FS_SHARED_BY_THREADS
#else
#define FS_SHARED_BY_THREADS _Atomic
#endif

/* All zero before init and after finalize, so that every range check fails. */
typedef struct fs_view {
    char *heap;
    FS_SHARED_BY_THREADS uint64_t heap_size;
    uint64_t stride;
    fs_workspace *workspace;
    fs_team *teams;
    fs_status *status;                     /* kernels only */
    struct fs_fifo *fifo;                  /* kernels only, in a job with far PEs */
    fs_allocation_table *allocation_table; /* kernels only, under FARSIDE_CHECK */
    fs_range off_limits[2];                /* kernels only: the host heap and the globals */
    int32_t pe, n_pes;
    int32_t row_first, row_count; /* the near PEs that are numbered in a row with this one */
    int32_t max_teams;
    fs_algorithm algorithm;
    bool networked;     /* the job has far PEs */
    bool scattered;     /* some near PEs are outside the row */
    bool lacks_atomics; /* the proxy does them all, or some GPUs are joined by a link that has none */
} fs_view;

FS_INLINE bool fs_in_row(const fs_view *view, int pe)
{
    return (unsigned)pe - (unsigned)view->row_first < (unsigned)view->row_count;
}

/* Whether a kernel may touch this address: it must not be handed the host's segments. */
FS_INLINE bool fs_view_allows(const fs_view *view, const void *address)
{
    const fs_range *range = view->off_limits;
    const uintptr_t at = (uintptr_t)address;
    return (at != 0) & (at - range[0].base >= range[0].size) & (at - range[1].base >= range[1].size);
}

FS_INLINE bool fs_in_own_slot(const fs_view *view, const void *address)
{
    return (uintptr_t)address - (uintptr_t)view->workspace < view->stride;
}

/* No memory is this large, and below it no share times a team's size can overflow. */
#define FS_MOST_BYTES ((size_t)1 << 48)

/* -1 for a far PE. */
FS_INLINE int fs_local_index(const fs_view *view, int pe)
{
    const fs_neighbours *near = &view->workspace->neighbours;
    if (fs_in_row(view, pe))
        return pe;
    FS_NO_UNROLL
    for (int place = 0; view->scattered && place < near->count; place++)
        if (near->pes[place] == pe)
            return view->pe + place - near->place;
    return -1;
}

/* GPU slots and their heaps start at multiples of this, so that a kernel works on an address's high word
 * alone. */
#define FS_GPU_SLOT_UNIT ((uint64_t)1 << 32)

#ifdef __CUDACC__

/* By way of a double, which is CUDA's only way to join two words that the compiler does not turn into a
 * carry. */
FS_INLINE uint64_t fs_add_to_high_word(const void *address, uint32_t units)
{
    const uint32_t high = (uint32_t)((uintptr_t)address >> 32) + fs_anew(units);
    return (uint64_t)__double_as_longlong(__hiloint2double((int)high, (int)(uintptr_t)address));
}

FS_INLINE uint64_t fs_heap_offset(const fs_view *view, const void *address)
{
    return fs_add_to_high_word(address, 0 - (uint32_t)((uintptr_t)view->heap / FS_GPU_SLOT_UNIT));
}

FS_INLINE char *fs_view_on_pe(const fs_view *view, const void *address, int pe)
{
    const uint32_t stride = (uint32_t)(view->stride / FS_GPU_SLOT_UNIT);
    return (char *)fs_add_to_high_word(address, ((uint32_t)pe - (uint32_t)view->pe) * stride);
}

#else

FS_INLINE uint64_t fs_heap_offset(const fs_view *view, const void *address)
{
    return (uintptr_t)address - (uintptr_t)view->heap;
}

/* Unchecked: for an address within this PE's slot, and a near PE's alias. */
FS_INLINE char *fs_view_on_pe(const fs_view *view, const void *address, int pe)
{
    return (char *)((uintptr_t)address + (uint64_t)((int64_t)pe - view->pe) * view->stride);
}

#endif
#endif
