/* The runtime's state, and what its modules offer each other. */
#ifndef FS_HOST_RUNTIME_H
#define FS_HOST_RUNTIME_H

#include "device/kernels.h"
#include "host/allocator.h"
#include "host/calls.h"
#include "host/circle.h"
#include "host/platform.h"
#include "host/recovery.h"
#include "host/settings.h"
#include "transports/gpudirect.h"
#include "transports/p2p.h"

#include <pthread.h>

#pragma GCC visibility push(hidden)

enum { FS_TEAM_WORDS = FS_MOST_TEAMS / 64, FS_WINDOW_BYTES = 128 << 10 };

typedef struct fs_host_id {
    char boot[40];
    uint64_t network; /* abstract sockets reach only within one network namespace */
} fs_host_id;

typedef struct fs_host_name {
    char text[65];
} fs_host_name;

typedef struct fs_layout {
    int *nodes;                              /* for each PE, the first of its node */
    char *host_names;                        /* one after another */
    uint32_t *host_name_at, host_name_bytes; /* for each PE, where its own begins */
    int most_on_a_host;
    bool is_crowded; /* this host has more PEs than cores */
    fs_seat seat;
    fs_neighbours near;
} fs_layout;

typedef enum fs_matter { FS_LATE, FS_HOPELESS, FS_MATTERS } fs_matter; /* see vigil.c */

/* What the host's slot holds between the teams and the globals. */
typedef struct fs_notices {
    /* Used in the first slot only, for all the near PEs. */
    _Atomic uint32_t bell;    /* the futex that watchers sleep on */
    _Atomic uint32_t speaker; /* 1 + the PE that ends the job */
    _Atomic uint32_t verdict; /* 0 until that PE has said why */
    _Atomic bool some_have_left;
    _Atomic uint64_t casualty; /* a PE << 32 | the status that it ended with, as from waitpid */
    /* How this PE ends (sentry.c). */
    pthread_mutex_t pulse; /* robust, and held by its watcher */
    int pid;
    uint64_t pid_space;
    int exit_status;
    _Atomic bool has_left;     /* it has exited without finalize, with that status */
    _Atomic bool has_lingered; /* and has then waited for the far PEs */
    _Atomic bool has_ended;    /* its process is gone */
    /* What it is doing (census.c). */
    _Atomic uint64_t beat,
        left_at; /* the times of its watcher's last round, and since which it sends nothing more */
    _Atomic uint64_t waits_in[FS_TEAM_WORDS];
    _Atomic uint32_t oldest_wait;
    _Atomic bool surely_waits;
    _Atomic uint32_t hushed_by[FS_MATTERS]; /* 1 + a PE */
    /* This PE's bid to join a team of arbitrary PEs. */
    _Atomic uint64_t team_id;
    _Atomic uint32_t readers;
    int team_size, team_index;
    uint64_t free_teams[FS_TEAM_WORDS];
} fs_notices;

typedef struct fs_heap {
    fs_allocator allocator;
    uint64_t limit;
    uint64_t touched; /* no block has ever reached beyond this */
} fs_heap;

/* A spanning team's scratch, for host collectives and for kernels'. */
typedef struct fs_windows {
    char *plain, *pinned, *on_device;
} fs_windows;

typedef struct fs_teams {
    uint64_t free[FS_TEAM_WORDS];
    int contexts[FS_MOST_TEAMS];
    bool on_streams[FS_MOST_TEAMS]; /* work may still be queued on a stream of the program's */
    void *stream[FS_MOST_TEAMS];    /* for host collectives on GPU memory */
    fs_circle circles[FS_MOST_TEAMS];
    fs_windows windows[FS_MOST_TEAMS];
    _Atomic uint64_t active_set[FS_MOST_TEAMS]; /* the id of the set that a team is kept for */
    const char
        *_Atomic busy_in[FS_MOST_TEAMS][2]; /* under FARSIDE_CHECK: a call on host, and on GPU memory */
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
    int multiprocessors; /* that this PE can count on */
    unsigned channels;   /* the most that a staged collective uses */
    fs_p2p_gpu memory;
    fs_view view;
    fs_heap heap;
    void *stream;                       /* for host transfers */
    _Atomic uint64_t issued, completed; /* the non-blocking ones among them */
    void *kernels[FS_KERNELS];
    bool starts_early; /* see fs_take_turn */
    fs_pinned *pinned, *pinned_on_device;
    struct fs_graft *grafts;
    struct fs_ring *ring; /* in a job with far PEs, and the next two */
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
    long lone_threads;    /* in a program that has asked for threads, those that it had after init; else 0 */
    fs_patience patience; /* of the waits in bootstrap/ and for descriptors */
    fs_descriptors peers;
    fs_slots slots;
    fs_notices *notices, *node; /* this PE's, and the first near PE's */
    unsigned rounds_of_grace;   /* since the node's casualty */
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

/* The same for PEs that are near each other. */
static inline int fs_group_of(int pe)
{
    return fs_rt.settings.disable_p2p ? pe : fs_rt.layout.nodes[pe];
}

static inline fs_notices *fs_notices_of(int alias)
{
    return (fs_notices *)fs_view_on_pe(&fs_host_view, fs_rt.notices, alias);
}

static inline int fs_pe_of_alias(int alias)
{
    return fs_rt.layout.near.pes[fs_rt.layout.near.place + alias - fs_host_view.pe];
}

/* init.c, for lifecycle.c */
int fs_init_start(const char *call, fs_start start, fs_error *error);
void fs_init_stop(const char *call); /* waits for no other PE, and takes a start that has failed too */
void fs_init_reset(void);

/* layout.c */
typedef struct fs_name {
    char text[96];
} fs_name;
fs_name fs_pe_name(int pe); /* as in "PE 2 (node7)" */
const char *fs_host_of(int pe);
int fs_layout_name_host(fs_layout *layout, int pe, const fs_host_name *name,
                        fs_error *error); /* for each PE in turn */
int fs_layout_open(fs_layout *layout, const fs_host_id *hosts, int pe, int n_pes, fs_error *error);
void fs_layout_close(fs_layout *layout);
void fs_layout_describe(const fs_layout *layout, int n_pes, fs_view *view); /* which has its commons */

/* log.c */
__attribute__((format(printf, 3, 4))) void fs_log(fs_log_level level, const char *call, const char *format,
                                                  ...);
/* What the program has asked for: at any level, and to stderr only if there is no log file. */
__attribute__((format(printf, 2, 3))) void fs_log_result(const char *call, const char *format, ...);
void fs_log_as(int pe);

/* failure.c */
__attribute__((format(printf, 2, 3))) _Noreturn void fs_fatal(const char *call, const char *format, ...);
/* For a PE that is lost or late, which is `culprit` if that is not -1. Each PE adds what it was waiting for.
 */
__attribute__((format(printf, 3, 4))) _Noreturn void fs_fatal_stuck(const char *call, int culprit,
                                                                    const char *format, ...);
/* Likewise, for a time-out. */
__attribute__((format(printf, 3, 4))) _Noreturn void fs_fatal_late(const char *call, int culprit,
                                                                   const char *format, ...);
_Noreturn void fs_failure_abort(const char *call, const char *reason);
/* For what all PEs have found out at once: one of them says it. */
__attribute__((format(printf, 2, 3))) _Noreturn void fs_fatal_together(const char *call, const char *format,
                                                                       ...);
/* Likewise, where the caller knows which. The others say it too if that one has not within 2 s. */
_Noreturn void fs_fatal_deferring(const char *call, bool speaks, const fs_error *error);
void *fs_allocate(const char *call, size_t count, size_t size); /* zeroed; running out ends the job */
void fs_failure_adopt(uint32_t verdict);                        /* a far PE's */
void fs_end_if_over(void);
void fs_end_if_failed(void);       /* but not for a global exit */
void fs_end_even_in_handler(void); /* for a wait, which an exit handler could never finish */
bool fs_in_job(void);              /* not before init, nor in a forked child */
bool fs_has_verdict(void);
bool fs_is_ending(void);

/* watcher.c and sentry.c. host/watch.h has the rest. */
void fs_watcher_listen(void);   /* for SIGUSR2 */
bool fs_watcher_is_asked(void); /* since this was last called */
int fs_watcher_start(fs_error *error);
void fs_watcher_watch_kernels(fs_status *status);
void fs_watcher_stop(void);
void fs_sentry_start(const char *call); /* once all watchers run */
bool fs_has_ended(int alias);           /* a near PE's process, in whatever way */

/* platform.c: fs_pause, for a wait that knows its call */
void fs_wait_turn(const char *call, unsigned *polls);
void fs_wait_for_pe(const char *call, int pe, unsigned *polls);
void fs_wait_for_members(const char *call, unsigned *polls); /* of a team that is yet to be made */
void fs_test_failed(bool is_first, fs_awaited what);
void fs_await_copy(unsigned *polls, fs_awaited copy, const void *original); /* of a variable in GPU memory */

/* waits.c */
long fs_count_threads(void);

/* stall.c */
typedef struct fs_engagement {
    const char *call; /* the host collective that this thread is in, or NULL */
    int team;
} fs_engagement;
extern _Thread_local __attribute__((tls_model("initial-exec"))) fs_engagement fs_engaged;
void fs_stall_inspect(void);
_Noreturn void fs_stall_blame_exit(const char *call, int pe);
_Noreturn void fs_stall_blame_stray(const char *call, int pe, int team);

/* fault.c */
static inline bool fs_fault_is_of_host(const fs_fault *fault) /* one of the library's kernels left it */
{
    return (uintptr_t)fault->host_call & FS_HOST_NAME;
}
static inline const char *fs_fault_call(const fs_fault *fault)
{
    return fs_fault_is_of_host(fault) ? (const char *)((uintptr_t)fault->host_call & ~FS_HOST_NAME)
                                      : fault->call;
}
void fs_fault_explain(const fs_fault *fault, bool on_gpu, fs_error *error);
_Noreturn void fs_fault_raise(const char *call, const fs_fault *fault, bool on_gpu);

/* globals.c */
int fs_globals_find(fs_globals *globals); /* returns their file, or -1 */
bool fs_globals_constant(const void *address, size_t bytes);

/* heap.c */
typedef enum fs_heap_action {
    FS_GRAFT,
    FS_ALLOCATE_HOST,
    FS_ALLOCATE_GPU,
    FS_RESIZE_HOST,
    FS_RESIZE_GPU,
    FS_FREE_HOST,
    FS_FREE_GPU
} fs_heap_action;
typedef struct fs_heap_claim {
    uint64_t action, size, alignment, offset;
} fs_heap_claim;
void fs_heap_check_agreement(const char *call, fs_heap_claim mine); /* collective */
void fs_heap_open(const char *call, fs_heap *heap, uint64_t limit, uint64_t grain);
uint64_t fs_heap_limit(uint64_t natural);

/* collectives.c: for the runtime's own use, on any host memory */
void *fs_gather(const char *call, int team, const void *mine, size_t bytes); /* the caller frees it */
void fs_and(const char *call, int team, uint64_t *words, size_t count);
int fs_least(const char *call, int team, int mine);
bool fs_agree(const char *call, int team, bool mine);
void fs_sync(const char *call, int team);
void fs_run_unaudited(const char *call, fs_collective r);
const char *fs_collective_name(fs_collective_kind kind);
const char *fs_algorithm_name(fs_algorithm algorithm);
void fs_trace_collective(const char *call, fs_collective r, fs_algorithm algorithm);

/* teams.c */
void fs_teams_open(const char *call);
void fs_teams_copy_to_gpu(const char *call);
void fs_teams_close(const char *call);
void fs_teams_release(void);
void fs_teams_free_slots(uint64_t *mask);
bool fs_teams_claim(int team);
void fs_teams_unclaim(int team);
bool fs_teams_can_hold(const int *members, int size);
void fs_teams_activate(const char *call, int team, const int *members, int size, int rank, int contexts);

/* split.c. Returns the team, or -1 if no slot is free. All members name the same `host`, any PE of the job.
 */
int fs_teams_join(const char *call, int host, uint64_t id, int size, int index, int contexts);
typedef struct fs_applicant {
    int pe, size, index;
} fs_applicant;
/* Enters a PE among the `size` members that PE `first` has spoken of. */
void fs_teams_enrol(const char *call, int *members, int size, int first, fs_applicant applicant);

/* gpu.c. The first three are collective. */
void fs_gpu_set_up(const char *call);
void fs_gpu_set_up_if_chosen(const char *call);
bool fs_gpu_grow(const char *call, uint64_t size);
void fs_gpu_extend(const char *call, size_t bytes, bool for_rdma); /* by a piece that is mapped */
void fs_gpu_release(void *memory);                                 /* an fs_gpu_memory, as an undo */
bool fs_gpu_is_alive(void);
void fs_gpu_drain(const char *call);
void fs_gpu_close(const char *call);
void *fs_gpu_pin(const char *call, size_t bytes, void **on_device); /* zeroed host memory for kernels */
int fs_gpu_register(const char *call, void *memory, size_t bytes);  /* the driver's result */
void fs_gpu_unregister(const char *call, void *memory);
void fs_gpu_unpin(void *memory, size_t bytes);

/* survey.c */
void fs_gpu_choose(const char *call);      /* makes a context current if none is */
int fs_gpu_share(int device, int sharers); /* the multiprocessors that a PE can count on */
uint64_t fs_gpu_survey(const char *call);  /* collective; returns the memory of the job's smallest GPU */
void fs_gpu_check_current(const char *call);

/* driver.c. Driver calls go between enter and leave, which make the PE's context current for a while. */
void *fs_gpu_enter(const char *call);
void fs_gpu_leave(void *previous);
void fs_gpu_check(const char *call, int result, const char *action);
void fs_gpu_check_health(const char *call); /* ends the job if a kernel has crashed */
void fs_gpu_wait(const char *call, void *stream);
void fs_gpu_copy_async(const char *call, void *dest, const void *source, size_t bytes, void *stream);
void fs_gpu_copy(const char *call, void *dest, const void *source, size_t bytes);
void fs_gpu_clear(const char *call, void *dest, size_t bytes);
void *fs_gpu_make_stream(const char *call);
/* Every kernel's first argument is the call's name, which this fills in. */
void fs_gpu_launch(const char *call, fs_kernel kernel, unsigned blocks, unsigned threads, void *stream,
                   void **arguments);
bool fs_gpu_knows(const void *address);   /* any memory that CUDA has allocated or pinned */
bool fs_gpu_owns(const void *address);    /* any GPU memory */
bool fs_gpu_reaches(const void *address); /* anything that a kernel can use */
void fs_gpu_check_reach(const char *call, const void *address);

/* Whether a non-blocking host transfer may be unfinished. */
static inline bool fs_gpu_in_flight(void)
{
    return FS_UNLIKELY(fs_rt.gpu.completed != fs_rt.gpu.issued);
}

/* An address in, or just past, the GPU heap. */
static inline bool fs_on_gpu(const void *address)
{
    return (uintptr_t)address - (uintptr_t)fs_rt.gpu.view.commons < fs_rt.gpu.view.stride;
}

/* modules.c */
bool fs_modules_exist(void);
int fs_modules_check(fs_error *error);     /* their ABI versions */
void fs_modules_publish(const char *call); /* the GPU's view as it is now, to every module */
void fs_modules_retry(const char *call);
void fs_modules_forget(void);
/* For a CUmodule or CUlibrary. These print the cause of a failure, and return 1. */
int fs_modules_adopt(const char *call, void *handle, bool is_library);
int fs_modules_disown(const char *call, const void *handle);

/* launch.c, likewise */
struct fs_launch;
int fs_launch_run(fs_call by, const struct fs_launch *launch, int *most_blocks);

/* buffers.c, likewise */
int fs_buffers_add(const char *call, void *address, size_t bytes);
int fs_buffers_remove(const char *call, const void *address);
void fs_buffers_pin(const char *call); /* those that were added before the GPU was set up */
void fs_buffers_clear(const char *call);

/* grafts.c. The first two are collective. */
void *fs_graft_add(const char *call, void *buffer, size_t bytes);
int fs_graft_remove(const char *call, void *address, size_t bytes);
bool fs_graft_holds(uint64_t offset); /* or has held */
void fs_grafts_close(void);

/* stream_rma.c and stream_collectives.c: calls on a stream, and host calls that touch GPU memory */
unsigned fs_stream_blocks(size_t items, size_t per_block);
char *fs_stream_translate(fs_call by, const void *address, size_t bytes, int pe); /* NULL if the PE is far */
void fs_stream_copy(fs_call by, void *dest, const void *source, size_t bytes, bool blocking);
void fs_stream_transfer(fs_call by, bool put, const void *symmetric, const void *local, size_t bytes, int pe,
                        bool blocking);
void fs_stream_p(fs_call by, void *dest, uint64_t value, unsigned bytes, int pe);
void fs_stream_strided(fs_call by, fs_strided_request r, bool put, int pe);
void fs_stream_put_signal(fs_call by, void *dest, const void *source, size_t bytes, uint64_t *signal,
                          uint64_t value, int op, int pe, bool blocking);
uint64_t fs_stream_atomic(fs_call by, const void *dest, fs_atomic_request r, int pe);
void fs_stream_wait(fs_call by, fs_wait_request r);
void fs_stream_quiet(fs_call by);
void fs_stream_barrier(fs_call by, int team, bool complete);
void fs_stream_run(fs_call by, fs_collective r);
void fs_stream_run_anywhere(fs_call by, fs_collective r);

#pragma GCC visibility pop
#endif
