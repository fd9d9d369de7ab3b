/* The runtime's global state, fs_rt, and small inline queries on it. */
#ifndef FS_HOST_CORE_JOB_H
#define FS_HOST_CORE_JOB_H

#include "device/kernels.h"
#include "host/api/recovery.h"
#include "host/coll/hierarchy.h"
#include "host/coll/stream_order.h"
#include "host/core/calls.h"
#include "host/core/platform.h"
#include "host/core/settings.h"
#include "host/memory/allocator.h"
#include "transports/gpu/gpudirect.h"
#include "transports/p2p/p2p.h"

#include <pthread.h>

#pragma GCC visibility push(hidden)

enum {
    FS_TEAM_WORDS = FS_MOST_TEAMS / 64,
    FS_WINDOW_BYTES = 128 << 10,
    FS_WINDOW_ROOM = FS_WINDOW_BYTES + 4096 /* host/coll/tree.c appends the call signature */
};

typedef struct fs_host_id {
    char boot[40];
    uint64_t network; /* abstract sockets reach only within one network namespace */
} fs_host_id;

typedef struct fs_host_name {
    char text[65];
} fs_host_name;

typedef struct fs_layout {
    int *nodes;                              /* for each PE, the first PE of its node */
    char *host_names;                        /* concatenated, each ending in a NUL */
    uint32_t *host_name_at, host_name_bytes; /* for each PE, its name's offset */
    int most_on_a_host;
    bool is_crowded; /* this host has more PEs than cores */
    fs_locality locality;
    fs_neighbours near;
} fs_layout;

typedef enum fs_hang_kind {
    FS_LATE,
    FS_DEADLOCKED,
    FS_HANG_KINDS
} fs_hang_kind; /* see host/watchdog/hang_detector.c */

/* Each PE's control block, which the near PEs share. It lies in the host slot, between the teams and the
 * globals. */
typedef struct fs_control_block {
    /* Used in the first slot only, for all the near PEs. */
    _Atomic uint32_t wake_word;    /* the futex that the watchdogs sleep on */
    _Atomic uint32_t reporter;     /* 1 + the PE that ends the job */
    _Atomic uint32_t abort_status; /* 0 until that PE has printed the cause */
    _Atomic bool some_have_left;
    _Atomic uint64_t dead_peer; /* a PE << 32 | the status that it ended with, as from waitpid */
    /* How this PE ends (host/watchdog/liveness.c). */
    pthread_mutex_t heartbeat; /* robust, and held by its watchdog */
    int pid;
    uint64_t pid_space;
    int exit_status;
    _Atomic bool has_left;      /* it has exited without finalize, with that status */
    _Atomic bool has_torn_down; /* and has then waited for the far PEs */
    _Atomic bool has_ended;     /* its process is gone */
    /* What it is doing (host/watchdog/status_query.c). */
    _Atomic uint64_t published_at,
        left_at; /* the times of its watchdog's last tick, and since which it has sent nothing more */
    _Atomic uint64_t waits_in[FS_TEAM_WORDS];
    _Atomic uint32_t oldest_wait;
    _Atomic bool surely_waits;
    _Atomic uint32_t suppressed_by[FS_HANG_KINDS]; /* 1 + a PE that is running this kind of query, or 0 */
    /* This PE's request to join a team of arbitrary PEs (host/team/rendezvous.c). */
    _Atomic uint64_t team_id;
    _Atomic uint32_t readers;
    int team_size, team_index;
    uint64_t free_teams[FS_TEAM_WORDS];
} fs_control_block;

typedef struct fs_heap {
    fs_allocator allocator;
    uint64_t limit;
    uint64_t touched; /* no block has ever reached beyond this */
} fs_heap;

/* A multi-node team's staging buffers, for host collectives and for kernels'. */
typedef struct fs_windows {
    char *plain, *pinned, *on_device;
} fs_windows;

typedef struct fs_teams {
    uint64_t free[FS_TEAM_WORDS];
    int contexts[FS_MOST_TEAMS];
    bool on_streams[FS_MOST_TEAMS]; /* work may still be queued on a stream of the program's */
    void *stream[FS_MOST_TEAMS];    /* for host collectives on GPU memory */
    fs_hierarchy hierarchies[FS_MOST_TEAMS];
    fs_windows windows[FS_MOST_TEAMS];
    _Atomic uint64_t active_set[FS_MOST_TEAMS]; /* the id of the set that a team is kept for */
    fs_stream_order order[FS_MOST_TEAMS];
} fs_teams;

/* The host memory that kernels can reach. */
typedef struct fs_pinned {
    fs_status status;
    uint64_t fetched; /* the result of an atomic that the host asked for */
} fs_pinned;

typedef struct fs_gpu {
    _Atomic bool ready;
    bool expected; /* some PE has kernels or uses NVSHMEM's names */
    fs_cuda cuda;
    void *context;
    unsigned long long context_id;
    int device;
    int sharers; /* the PEs on this GPU */
    bool has_mps, reads_pageable, lacks_atomics;
    bool loads_lazily;   /* CUDA loads each kernel at its first launch */
    int multiprocessors; /* that this PE can count on */
    unsigned channels;   /* the most that a buffered collective uses */
    fs_p2p_gpu memory;
    fs_view view;
    fs_heap heap;
    void *stream;                       /* for host transfers */
    _Atomic uint64_t issued, completed; /* the non-blocking ones among them */
    void *kernels[FS_KERNELS];
    bool starts_early; /* see fs_await_previous_kernel */
    fs_pinned *pinned, *pinned_on_device;
    struct fs_registration *registrations;
    struct fs_fifo *fifo; /* this and the next two: only in a job with far PEs */
    fs_gpudirect direct;
    unsigned registered_pieces;
} fs_gpu;

typedef struct fs_globals {
    fs_range data; /* the program's writable globals; empty if they are not symmetric */
    char *alias;   /* the same memory, in this PE's slot */
    const char *why_not;
} fs_globals;

typedef struct fs_runtime {
    _Atomic int references;
    fs_settings settings;
    fs_layout layout;
    long lone_threads;    /* the thread count after init, if the program asked for threads; else 0 */
    fs_deadline timeouts; /* of the waits in bootstrap/ and for descriptors */
    fs_descriptors peers;
    fs_slots slots;
    fs_control_block *control_block, *node; /* this PE's, and the first near PE's */
    unsigned grace_ticks;                   /* since a dead peer was found on this node */
    fs_globals globals;
    fs_heap heap;
    fs_teams teams;
    fs_gpu gpu;
    struct fs_buffer *buffers;
} fs_runtime;

extern fs_runtime fs_rt;

static inline fs_caller fs_caller_of(const char *call)
{
    return (fs_caller){call, FS_THREAD};
}

static inline fs_call fs_now(const char *call)
{
    return (fs_call){call, FS_NO_STREAM};
}

static inline bool fs_range_holds(fs_range range, const void *address, size_t bytes)
{
    const uint64_t offset = (uintptr_t)address - range.base;
    return offset < range.size && bytes <= range.size - offset;
}

static inline fs_range fs_heap_range(const fs_view *view)
{
    return (fs_range){(uintptr_t)view->heap, view->heap_size};
}

static inline bool fs_in_host_segment(const void *address)
{
    return fs_range_holds(fs_heap_range(&fs_host_view), address, 1) ||
           fs_range_holds(fs_rt.globals.data, address, 1);
}

/* An id that two PEs share exactly if they are near each other. */
static inline int fs_group_of(int pe)
{
    return fs_rt.settings.disable_p2p ? pe : fs_rt.layout.nodes[pe];
}

static inline fs_control_block *fs_control_block_of(int local_index)
{
    return (fs_control_block *)fs_view_on_pe(&fs_host_view, fs_rt.control_block, local_index);
}

static inline int fs_pe_of_local_index(int local_index)
{
    return fs_rt.layout.near.pes[fs_rt.layout.near.place + local_index - fs_host_view.pe];
}

#pragma GCC visibility pop
#endif
