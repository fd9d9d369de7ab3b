/* A job: one PE's state from init to finalize. All zero is one that has not started. */
#pragma once

#include "bootstrap/derived_id.h"
#include "device/kernels.h"
#include "host/core/calls.h"
#include "host/core/communicator.h"
#include "host/core/control_block.h"
#include "host/core/locality.h"
#include "host/core/long_waits.h"
#include "host/core/process.h"
#include "host/core/settings.h"
#include "transports/gpu/gpudirect.h"
#include "transports/p2p/p2p.h"

#include <sys/queue.h>
#include <unistd.h>

/* The host memory that kernels can reach. */
typedef struct fs_pinned {
    fs_status status;
    uint64_t fetched; /* the result of an atomic that the host asked for */
} fs_pinned;

typedef struct fs_gpu {
    pthread_mutex_t set_up_lock, fetch_lock; /* the second guards pinned->fetched */
    _Atomic bool ready;
    bool expected;       /* some PE has kernels or uses NVSHMEM's names */
    const fs_cuda *cuda; /* NULL until a GPU is chosen */
    void *context;
    unsigned long long context_id;
    int device;
    int sharers;         /* the PEs on this GPU */
    bool shares_context; /* with another of them, which is in this process */
    bool has_mps, reads_pageable;
    bool lacks_atomics; /* some GPUs that map each other have no link with atomics */
    bool is_on_host;    /* the heap lies in pinned host memory */
    bool shares_memory; /* with the host heap, so the two have one limit */
    bool splits_nodes;  /* some PEs map each other's host heap, but not this one */
    int *groups;        /* for each PE, the first of those that map its GPU heap */
    fs_neighbours near; /* this and the next: as the job's, for this PE's group */
    fs_descriptors peers;
    bool loads_lazily;            /* CUDA loads each kernel at its first launch */
    int multiprocessors;          /* that this PE can count on */
    unsigned blocks, team_blocks; /* see fs_team_blocks; the same on all PEs */
    fs_p2p_gpu memory;
    fs_device_state state;
    struct fs_heap *heap;
    void *stream;                       /* for host transfers */
    _Atomic uint64_t issued, completed; /* the non-blocking ones among them */
    struct fs_kernel_module *module;    /* this job's own copy of the library's kernels */
    void *kernels[FS_KERNELS];
    bool starts_early; /* see fs_await_previous_kernel */
    fs_pinned *pinned, *pinned_on_device;
    struct fs_registration *registrations;
    struct fs_exports *exports; /* only in a communicator */
    void *side_stream;          /* for a group that shares one of the program's streams with another job */
    struct fs_fifo *fifo;       /* this and the next three: only in a job with far PEs */
    fs_port stripe_port;        /* the first */
    fs_gpudirect direct;
    bool stages_by_nic, warned_of_registration;
} fs_gpu;

enum { FS_CONSTANT_RANGES = 8 };

typedef struct fs_globals {
    fs_range data; /* the program's writable globals; empty if they are not symmetric */
    char *alias;   /* the same memory, in this PE's slot */
    fs_range constants[FS_CONSTANT_RANGES];
    const char *why_not;
} fs_globals;

typedef enum fs_error_kind { FS_ERROR_OTHER, FS_ERROR_OF_ARGUMENT } fs_error_kind;

/* The first failure of a job that returns its errors. It stays until the next init. */
typedef struct fs_error_state {
    _Atomic bool is_returned;      /* otherwise a failure ends the process */
    _Atomic uint32_t abort_status; /* 0 until the job fails */
    _Atomic bool is_open;          /* between init and finalize */
    _Atomic unsigned active_calls;
    _Atomic fs_error_kind kind; /* if the failure is this PE's own */
    pthread_mutex_t lock;       /* guards the message */
    fs_error message;
} fs_error_state;

struct fs_job {
    pthread_mutex_t lifecycle_lock;
    fs_error_state error;
    _Atomic int last_pe, last_n_pes;     /* of the most recent run */
    const fs_communicator *communicator; /* NULL unless the job is one of NCCL's */
    uint64_t runs;                       /* how often it has been finalized */
    int logs_as;                         /* 1 + the PE that messages name, or 0 until that is known */

    /* Finalize zeroes everything from here on. */
    fs_device_state state; /* for the host heap; see device/abi.h */
    _Atomic int references;
    fs_settings settings;
    fs_deadline deadline;
    fs_layout layout;
    fs_descriptors peers;
    fs_slots slots;
    fs_control_block *control_block, *node; /* this PE's, and the first near PE's */
    fs_globals globals;
    struct fs_heap *heap;
    fs_gpu gpu;
    struct fs_team_state *teams;
    struct fs_proxy *_Atomic proxy; /* NULL without far PEs */
    struct fs_summary *summary;
    fs_reserved_ports reserved_ports; /* this and the next: only in a communicator */
    uint16_t logged_algorithms[FS_COLLECTIVE_KINDS];
    atomic_flag warned_of_gpu, warned_of_overlap, warned_of_blocks;

    struct {                   /* host/core/failure.c and host/watchdog/ */
        _Atomic pid_t process; /* 0 unless the watchdog has the job */
        fs_job *_Atomic next;
        _Atomic uint32_t tick;
        fs_status *_Atomic kernels;        /* NULL without a GPU */
        const char *_Atomic reported_call; /* the call that this PE's own message was about */
        pthread_mutex_t stop_lock;
        bool has_stopped;
        unsigned grace_ticks;             /* since a dead peer was found */
        _Atomic unsigned interrupt_ticks; /* since a SIGINT that Python cannot act on within a call; or 0 */
        long lone_threads; /* the thread count after init, if the program asked for threads; else 0 */
        struct fs_hang_detector *detector;
    } watch;
    fs_wait_table waits;
    bool keeps_heaps; /* mapped after finalize */
    struct {          /* host/watchdog/status_query.c */
        pthread_mutex_t lock;
        LIST_HEAD(, fs_status_query) open;
        int last_id;
    } queries;
    struct { /* host/remote/ and host/coll/; the first two are under the network lock */
        LIST_HEAD(, fs_async_op) in_flight;
        uint64_t channel_messages;
        bool has_rdma;
        struct fs_port_table *ports; /* the host's */
        _Atomic uint32_t transfer_ports;
        struct fs_found_disagreement *_Atomic disagreement;
        _Atomic unsigned unfinished;
        _Atomic uint64_t last_work; /* a time, in nanoseconds */
    } far;
    struct { /* host/team/ */
        pthread_mutex_t join_lock, rendezvous_lock;
        _Atomic uint64_t free[FS_TEAM_WORDS];
        struct fs_rendezvous *rendezvous; /* those whose requests are still arriving */
        _Atomic uint32_t ids_made;
    } team_table;
    struct { /* host/gpu/buffers.c */
        pthread_mutex_t lock;
        struct fs_buffer *first;
    } buffers;
    struct { /* host/check/bounds.c; any thread may check an access while another allocates */
        pthread_mutex_t lock;
        fs_range *blocks; /* sorted by address */
        size_t count;
        uint32_t version; /* of the GPU's copy */
    } bounds;
};

/* Only a job that returns its errors is ever seen to have failed. Any other has ended the process. */
static inline bool fs_job_has_failed(const fs_job *job)
{
    return FS_UNLIKELY(job->error.abort_status != 0);
}

/* A communicator of one or two ranks has one wide area and one small pool, and its teams follow that. */
static inline bool fs_job_is_compact(const fs_job *job)
{
    return job->communicator && job->state.n_pes <= 2;
}

/* False before init, and in a forked child. */
static inline bool fs_job_is_running(const fs_job *job)
{
    return job->watch.process == getpid();
}

static inline fs_caller fs_caller_of(const char *call)
{
    return (fs_caller){call, FS_THREAD};
}

static inline fs_call fs_now(const char *call)
{
    return (fs_call){call, FS_NO_STREAM};
}

static inline fs_range fs_heap_range(const fs_device_state *state)
{
    return (fs_range){(uintptr_t)state->heap, state->heap_size};
}

static inline bool fs_in_host_segment(fs_job *job, const void *address)
{
    return fs_range_holds(fs_heap_range(&job->state), address, 1) ||
           fs_range_holds(job->globals.data, address, 1);
}

/* An id that two PEs share exactly if they are near each other. */
static inline int fs_near_id(fs_job *job, int pe)
{
    return job->settings.disable_p2p ? pe : job->layout.nodes[pe];
}

/* fs_local_index for the GPU heap, whose workspace the host cannot read. */
static inline int fs_gpu_local_index(fs_job *job, int pe)
{
    return fs_in_row(&job->gpu.state, pe) ? pe : fs_neighbours_index(&job->gpu.near, pe);
}

static inline fs_control_block *fs_control_block_of(fs_job *job, int local_index)
{
    return (fs_control_block *)fs_state_on_pe(&job->state, job->control_block, local_index);
}

/* That of the PE with this rank among those that map this PE's GPU heap. */
static inline fs_control_block *fs_gpu_control_block_of(fs_job *job, int rank)
{
    return fs_control_block_of(job, fs_neighbours_index(&job->layout.near, job->gpu.near.pes[rank]));
}

static inline int fs_pe_of_local_index(const fs_neighbours *near, int local_index)
{
    return near->pes[near->local_rank + local_index - near->pes[near->local_rank]];
}

/* Whether the address is in, or just past, the GPU heap. */
static inline bool fs_on_gpu(fs_job *job, const void *address)
{
    return fs_in_own_slot(&job->gpu.state, address);
}

/* Constants are the same on every PE, so reading a peer's is reading one's own. */
static inline bool fs_globals_constant(fs_job *job, const void *address, size_t bytes)
{
    for (size_t i = 0; i < FS_CONSTANT_RANGES; i++)
        if (fs_range_holds(job->globals.constants[i], address, bytes))
            return true;
    return false;
}
