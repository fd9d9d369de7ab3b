/* Defines what kernels and the host share: the device state, and the layout of the runtime's own symmetric
 * memory. The device state is what the algorithms of this folder know about their job. Kernels have one for
 * the GPU heap. The host runs the same algorithms, and has one for the host heap.
 *
 *   | a near PE's slot | the next one's | ...        one reservation, `stride` bytes a slot
 *   a slot: | fs_workspace | fs_team x max_teams | the user's heap, growing -> |
 *
 * Near PEs are those whose memory is mapped here, this one included; the network reaches the far ones. A near
 * PE's local index selects its slot: it is this PE's number plus the distance between the two slots. It
 * equals the PE's number if the near PEs are numbered consecutively, as they mostly are.
 *
 * Compiled kernels depend on all of this: change FS_ABI_VERSION with it. */
#ifndef FS_DEVICE_ABI_H
#define FS_DEVICE_ABI_H

#include "schedule_state.h"

#define FS_ABI_VERSION 2

enum {
    FS_NODE_PES = 1024, /* the most PEs on one node */
    FS_MOST_TEAMS = 1024,
    FS_LISTED_PES = 4096, /* the largest team whose PEs are not evenly spaced */
    FS_LL_PAIRS = 4096,   /* in each of a team's two LL buffers */
    FS_WIDE_AREAS = 3,    /* see coll/grid_ll.h */
    FS_WIDE_PAIRS = 1 << 17,
    FS_MAIL_PAIRS = 1 << 15, /* see coll/mail.h */
    FS_MOST_LL_LIMIT = (1 << 18) - 1,
    FS_MESH_PES = 128,      /* the most near members that have channels between them */
    FS_CHANNEL_PAIRS = 608, /* of a team: one for each near member and block */
    FS_MOST_BLOCKS = 64,    /* that one collective runs on */
    FS_STRIPES = 16,        /* the most parts of a collective that cross the network side by side */
    FS_RADIX_SHIFT = 3,     /* a tree has at most 8 children for each parent */
    FS_MOVE_BUFFERS = 16,   /* the most that a move has beyond those of the near members */
    FS_CALL_BYTES = 72,     /* more than the longest public name */
    FS_WAIT_RECORDS = 16,   /* long waits that kernels can report in one tick */
    FS_TABLE_BLOCKS = 1 << 16,
    FS_GPU_GRAIN = 512, /* alignment of allocations: programs count on NVSHMEM's */
    FS_GPU_PAGE = 2 << 20,
    FS_SCRATCH_BYTES = 32 << 10,
    FS_GRID_PARTIALS = 296, /* this and the next: see coll/value_by_grid.h */
    FS_GRID_TOTALS = 32,
    FS_POOLS = 2,            /* for collectives, and as many for sends and receives (coll/pool.h) */
    FS_POOL_BYTES = 18 << 20 /* of all of them */
};

/* A port's id is its team's handle, or one of these. */
enum {
    FS_STRIPE_PORTS = FS_MOST_TEAMS + 1,
    FS_TRANSFER_PORTS = FS_STRIPE_PORTS + FS_STRIPES,
    FS_PORTS = 8192
};

typedef enum fs_algorithm {
    FS_AUTOMATIC,
    FS_LL,
    FS_TWO_SHOT,
    FS_BUFFERED,
    FS_ONE_SHOT,
    FS_TREE, /* from here on, those of teams that span nodes */
    FS_RAIL_TREE,
    FS_DOUBLE_TREE,
    FS_RING,
    FS_PAIRWISE,
    FS_ALGORITHMS
} fs_algorithm;

/* A team's header, which describes its near members. Each collective starts by reading all of it, so it is
 * kept to one 32-byte sector. */
typedef struct FS_ALIGNED(16) fs_team_head {
    int32_t size; /* 0 while the handle is free */
    int32_t rank;
    int32_t start, step; /* member i's local index is start + i * step; if step is 0, see `members` */
    uint32_t sync_epoch, ll_epoch, calls_ended;
    uint32_t lane_pairs : 13;   /* FS_LL_PAIRS / size */
    uint32_t is_multi_node : 1; /* whether the team has far members too */
    uint32_t ll_limit : 18;     /* the most bytes of a share for which the cost model chooses LL */
} fs_team_head;

/* All of a team's members, as the program numbers them. */
typedef struct FS_ALIGNED(16) fs_rank_map {
    int32_t size, rank;
    int32_t start, step; /* member i is PE start + i * step; if step is 0, see `pes` */
} fs_rank_map;

typedef struct fs_span {
    uint64_t first, count;
} fs_span;

/* One end of a channel (channel.h). */
typedef struct fs_channel {
    uint32_t position; /* the slots that this end has filled, or emptied */
    uint32_t seen;     /* the other end's position, when last read */
} fs_channel;

typedef struct fs_channel_ends {
    fs_channel out, in;
} fs_channel_ends;

/* This member's side of its two channels with a near member, which writes the first three fields. */
typedef struct FS_ALIGNED(16) fs_channel_pair {
    uint64_t grant[2]; /* see coll/grant.h */
    uint32_t filled, freed;
    uint32_t granted, accepted;
    fs_channel_ends ends;
} fs_channel_pair;

/* A team's state. Every member keeps it at the same index of `teams`, which is the team's handle. */
typedef struct FS_ALIGNED(4096) fs_team {
    fs_team_head head;
    fs_rank_map rank_map;
    fs_span *sent, *received; /* see coll/variable_count.h; in `spans` if they fit */
    fs_far_team far;
    uint32_t calls_begun; /* see agreement.h */
    int32_t members[FS_NODE_PES], pes[FS_LISTED_PES];
    uint8_t ran[FS_COLLECTIVE_KINDS][FS_ALGORITHMS]; /* for the debug log */
    FS_ALIGNED(128) fs_signature signature;          /* this and the next two: see agreement.h */
    uint64_t waiting, root_source;
    uint64_t finished_kernels;                             /* see host/coll/stream_order.c */
    uint32_t blocks_done, admission;                       /* see coll/pool.h */
    FS_ALIGNED(128) uint32_t block_epochs[FS_MOST_BLOCKS]; /* see coll/grid_ll.h */
    FS_ALIGNED(128) uint64_t arrived[FS_NODE_PES];
    fs_channel_pair pairs[FS_CHANNEL_PAIRS];
    fs_vector packets[2][FS_LL_PAIRS];
    fs_schedule schedule;
    fs_span spans[2 * FS_NODE_PES];
    char *buffer_lists[2][FS_NODE_PES + FS_MOVE_BUFFERS]; /* the inputs and outputs of a move */
    FS_ALIGNED(128) fs_vector grid_totals[2][FS_GRID_TOTALS], grid_partials[FS_GRID_PARTIALS];
    uint32_t grid_epoch;
    FS_ALIGNED(128) char scratch[FS_SCRATCH_BYTES];
    uint64_t grid_result;
} fs_team;

typedef struct fs_neighbours {
    int32_t count, local_rank; /* `local_rank` is this PE's index */
    int32_t pes[FS_NODE_PES];  /* the near PEs, ascending */
} fs_neighbours;

typedef struct fs_wide_area {
    fs_vector pairs[FS_WIDE_PAIRS], mailboxes[FS_MAIL_PAIRS];
} fs_wide_area;

/* The runtime's symmetric state that belongs to no team. */
typedef struct FS_ALIGNED(4096) fs_workspace {
    uint32_t reporter;                  /* taken by the first thread that fails */
    uint32_t recorded[FS_WAIT_RECORDS]; /* the last tick in which each wait record was claimed */
    uint32_t pool_locks[2 * FS_POOLS];  /* see coll/pool.h */
    fs_neighbours neighbours;
    char staging_spare[8];
    uint32_t buffers_revoked;         /* see fs_exports_revoke */
    FS_ALIGNED(128) uint64_t tickets; /* this and the next three: see request_fifo.h */
    FS_ALIGNED(128) uint32_t ticket_limit;
    uint32_t answer_waiters;
    uint64_t settled_tickets;
    FS_ALIGNED(128) fs_port stripe_ports[FS_STRIPES]; /* they go with a pool */
    fs_channel_ends port_ends[FS_PORTS];
    FS_ALIGNED(4096) fs_wide_area first_wide_area;
    char pools[FS_POOL_BYTES]; /* a small communicator's memory ends within these */
    fs_wide_area other_wide_areas[FS_WIDE_AREAS - 1];
} fs_workspace;

FS_INLINE fs_wide_area *fs_wide_area_at(fs_workspace *workspace, int index)
{
    return index == 0 ? &workspace->first_wide_area : &workspace->other_wide_areas[index - 1];
}

/* Two lists of the live allocations. Each starts with an empty entry and is sorted by offset. See
 * allocation_table.h. */
typedef struct fs_allocation_table {
    uint32_t version;                     /* version * FS_TABLE_BLOCKS + the count of blocks */
    uint32_t starts[2 * FS_TABLE_BLOCKS]; /* in units of FS_GPU_GRAIN, which saves registers */
    uint64_t ends[2 * FS_TABLE_BLOCKS];
} fs_allocation_table;

/* Why a kernel stops the job. Each comment lists the values that the fault carries. */
typedef enum fs_fault_kind {
    FS_FAULT_NONE,
    FS_FAULT_EARLY,       /* a call before init */
    FS_FAULT_ACCESS,      /* address, bytes, PE: one of them is out of range */
    FS_FAULT_LOCAL,       /* address: the local buffer is in host memory */
    FS_FAULT_MISALIGNED,  /* address, bytes */
    FS_FAULT_SIGNAL_OP,   /* the operation */
    FS_FAULT_CMP,         /* the comparison */
    FS_FAULT_TEAM,        /* the handle */
    FS_FAULT_ROOT,        /* the root, the team's size */
    FS_FAULT_COUNT,       /* the count, the bytes of an element */
    FS_FAULT_STRIDE,      /* the two strides */
    FS_FAULT_OVERLAP,     /* dest, source */
    FS_FAULT_CAPACITY,    /* rows sent, rows that fit */
    FS_FAULT_BLOCKS,      /* the lesser stride, a block's length */
    FS_FAULT_GRID,        /* the blocks of a grid that was not launched as a cooperative one */
    FS_FAULT_EXITED,      /* some of a block's threads have exited before a call of the grid */
    FS_FAULT_FAR,         /* the PE, whose memory is not mapped */
    FS_FAULT_TILE,        /* in one dimension: where a tile starts, its array's length */
    FS_FAULT_TILE_SHAPE,  /* in one dimension: the destination's length, the source's */
    FS_FAULT_ROW,         /* the bytes of a row, and from one row to the next */
    FS_FAULT_SLOT,        /* the slot, the reducer's slots */
    FS_FAULT_SLOT_SIZE,   /* the bytes of a tile, and of a slot */
    FS_FAULT_SLOT_ORDER,  /* the slot, the bytes of its unfinished sum or 0 */
    FS_FAULT_SLOT_SUM,    /* the slot, the member that sums something else in it */
    FS_FAULT_TOKENS,      /* the tokens, the most that fit */
    FS_FAULT_EXPERT,      /* the choice, the experts */
    FS_FAULT_EXPERT_FULL, /* the expert, its capacity */
    FS_FAULT_EXPERT_STEP, /* the fs_expert_step that is due */
    FS_FAULT_BUSY,        /* the team's fs_team */
    FS_FAULT_DISAGREE,    /* the team's fs_team, the other member's local index */
    FS_FAULT_SIZES,       /* the bytes sent, the bytes to receive; the fault's PE is the receiver */
    FS_FAULT_EXIT         /* the status: a global exit, which is no error */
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
/* Beside that mark: the next kernel is the library's too, and small, so it may start before this one has
 * waited. */
#define FS_NEXT_IS_SMALL ((uintptr_t)1 << 62)

/* What a spin loop waits for. In a collective, `address` is the fs_team, and `test` and `wanted` are 0. */
typedef struct fs_awaited {
    const char *call;
    const void *address;
    uint32_t test; /* an fs_type, a comparison << FS_TEST_CMP_SHIFT, and FS_TEST_OR_OTHERS */
    uint64_t wanted;
} fs_awaited;
enum {
    FS_TEST_CMP_SHIFT = 16,
    FS_TEST_OR_OTHERS = 1 << 20,
    FS_TEST_PEER = 1 << 21, /* a send or a receive waits, and `wanted` is its peer's PE */
    FS_TEST_GRID = 1 << 22  /* a block waits for the rest of its grid */
};

/* The watchdog counts time in ticks (host/watchdog/watchdog.h). A spin loop keeps only these bits of one. */
enum { FS_TICK_MASK = (1 << 19) - 1 };

/* A kernel's report of a long wait. `where.pe` holds the test, and `where.value` the values wanted and
 * seen. */
typedef struct fs_wait_record {
    fs_fault where;
    const void *address;
    uint32_t first, tick; /* the wait's first tick, and this record's tick, which is written last */
} fs_wait_record;

/* Pinned host memory through which kernels report faults and long waits, and the host aborts them. */
typedef struct FS_ALIGNED(16) fs_status {
    uint16_t abort, report_all; /* `report_all` asks every wait to report, however short */
    uint32_t tick;              /* the watchdog's tick; one load reads it and the two above */
    uint64_t heap_size; /* ahead of the device state's in a kernel that was running when the heap grew */
    fs_fault fault;
    fs_signature signatures[2]; /* of FS_FAULT_DISAGREE: this member's, and the other's */
    /* Indexed by the tick's parity, so that the host never reads a record that is being written. */
    fs_wait_record wait_records[2][FS_WAIT_RECORDS];
} fs_status;

typedef struct fs_range {
    uintptr_t base;
    uint64_t size;
} fs_range;

FS_INLINE bool fs_range_holds(fs_range range, const void *address, size_t bytes)
{
    const uint64_t offset = (uintptr_t)address - range.base;
    return offset < range.size && bytes <= range.size - offset;
}

/* On the host one thread may grow the heap while another checks an address against it. */
#ifdef __cplusplus
#define FS_SHARED_BY_THREADS
#else
#define FS_SHARED_BY_THREADS _Atomic
#endif

/* All zero before init and after finalize, so that every range check fails. */
typedef struct fs_device_state {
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
    int32_t row_first, row_count; /* the row: consecutively numbered near PEs, this one included */
    int32_t max_teams;
    fs_algorithm algorithm;
    bool networked;     /* the job has a proxy */
    bool scattered;     /* some near PEs are outside the row */
    bool lacks_atomics; /* so the proxy does them all */
} fs_device_state;

FS_INLINE bool fs_in_row(const fs_device_state *state, int pe)
{
    return (unsigned)pe - (unsigned)state->row_first < (unsigned)state->row_count;
}

/* Whether a kernel may touch this address: it must not be handed the host's segments. */
FS_INLINE bool fs_state_allows(const fs_device_state *state, const void *address)
{
    const fs_range *range = state->off_limits;
    const uintptr_t at = (uintptr_t)address;
    return (at != 0) & (at - range[0].base >= range[0].size) & (at - range[1].base >= range[1].size);
}

FS_INLINE bool fs_in_own_slot(const fs_device_state *state, const void *address)
{
    return (uintptr_t)address - (uintptr_t)state->workspace < state->stride;
}

/* No memory is this large, and below it no share times a team's size can overflow. */
#define FS_MOST_BYTES ((size_t)1 << 48)

/* A PE's local index, or -1 for a far PE. */
FS_INLINE int fs_local_index(const fs_device_state *state, int pe)
{
    const fs_neighbours *near = &state->workspace->neighbours;
    if (fs_in_row(state, pe))
        return pe;
    FS_NO_UNROLL
    for (int local_rank = 0; state->scattered && local_rank < near->count; local_rank++)
        if (near->pes[local_rank] == pe)
            return state->pe + local_rank - near->local_rank;
    return -1;
}

/* GPU slots and their heaps start at multiples of this, so that a kernel works on an address's high word
 * alone. */
#define FS_GPU_SLOT_UNIT ((uint64_t)1 << 32)

#ifdef __CUDACC__

/* Joins the two words through a double: in CUDA, the compiler turns every other way into an add with
 * carry. */
FS_INLINE uint64_t fs_add_to_high_word(const void *address, uint32_t units)
{
    const uint32_t high = (uint32_t)((uintptr_t)address >> 32) + fs_opaque32(units);
    return (uint64_t)__double_as_longlong(__hiloint2double((int)high, (int)(uintptr_t)address));
}

FS_INLINE uint64_t fs_heap_offset(const fs_device_state *state, const void *address)
{
    return fs_add_to_high_word(address, 0 - (uint32_t)((uintptr_t)state->heap / FS_GPU_SLOT_UNIT));
}

FS_INLINE char *fs_state_on_pe(const fs_device_state *state, const void *address, int pe)
{
    const uint32_t stride = (uint32_t)(state->stride / FS_GPU_SLOT_UNIT);
    return (char *)fs_add_to_high_word(address, ((uint32_t)pe - (uint32_t)state->pe) * stride);
}

#else

FS_INLINE uint64_t fs_heap_offset(const fs_device_state *state, const void *address)
{
    return (uintptr_t)address - (uintptr_t)state->heap;
}

/* Unchecked: `address` must be within this PE's slot, and `pe` a near PE's local index. */
FS_INLINE char *fs_state_on_pe(const fs_device_state *state, const void *address, int pe)
{
    return (char *)((uintptr_t)address + (uint64_t)((int64_t)pe - state->pe) * state->stride);
}

#endif
#endif
