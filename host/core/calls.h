/* The untyped calls behind the public names, with sizes in bytes. They act on the thread's current job, and
 * are exported only for libfarside_shmem. */
#pragma once

#include "device/abi.h"

typedef struct fs_call {
    const char *name;
    void *stream; /* a CUDA stream, or FS_NO_STREAM for a call that acts at once */
} fs_call;
#define FS_NO_STREAM ((void *)UINTPTR_MAX)

/* host/api/lifecycle.c */
typedef enum fs_start_method { FS_BY_LAUNCHER, FS_BY_MPI, FS_BY_UNIQUE_ID } fs_start_method;
typedef struct fs_start {
    fs_start_method method;
    bool expects_gpu, has_threads;
    const void *comm;        /* FS_BY_MPI */
    const unsigned char *id; /* FS_BY_UNIQUE_ID, and the next two */
    int rank, size;
} fs_start;
/* These two print the cause of a failure, and return 1. */
int fs_host_init(const char *call, fs_start start);
int fs_host_make_id(const char *call, unsigned char *id);
void fs_host_init_or_exit(const char *call, fs_start start);
void fs_host_finalize(const char *call);
bool fs_host_is_initialized(void);

/* host/api/old_start.c */
void fs_host_init_until_exit(const char *call);

/* host/rma/rma.c */
int fs_host_my_pe(fs_call by);
int fs_host_n_pes(fs_call by);
void *fs_host_ptr(fs_call by, const void *address, int pe);
bool fs_host_accessible(fs_call by, const void *address, int pe);
void fs_host_p(fs_call by, void *dest, uint64_t value, unsigned bytes, int pe);
uint64_t fs_host_g(fs_call by, const void *source, unsigned bytes, int pe);
void fs_host_put(fs_call by, void *dest, const void *source, size_t bytes, int pe, bool blocking);
void fs_host_get(fs_call by, void *dest, const void *source, size_t bytes, int pe, bool blocking);
void fs_host_strided(fs_call by, fs_strided_request r, bool put, int pe);
void fs_host_put_signal(fs_call by, void *dest, const void *source, size_t bytes, uint64_t *signal,
                        uint64_t value, int op, int pe, bool blocking);
void fs_host_signal(fs_call by, uint64_t *signal, uint64_t value, int op, int pe);
uint64_t fs_host_atomic(fs_call by, const void *dest, fs_atomic_request r, int pe);
void fs_host_fence(fs_call by);
void fs_host_quiet(fs_call by);
void fs_host_flush(fs_call by);

/* host/rma/fetch.c */
void fs_host_deliver(fs_call by, void *fetch, uint64_t value, unsigned bytes);

/* host/api/contexts.c */
struct farside_context *fs_host_context_make(fs_call by, int team); /* NULL if there is no such team */
int fs_host_context_team(fs_call by, const struct farside_context *context);
int fs_host_context_pe(fs_call by, const struct farside_context *context, int pe); /* in the world */
void fs_host_context_destroy(fs_call by, const struct farside_context *context);

/* host/rma/locks.c */
void fs_host_lock_set(fs_call by, void *lock);
bool fs_host_lock_try(fs_call by, void *lock);
void fs_host_lock_clear(fs_call by, void *lock);

/* host/rma/wait.c */
uint64_t fs_host_signal_fetch(fs_call by, const uint64_t *signal);
uint64_t fs_host_wait_until(fs_call by, const void *ivar, fs_type type, int cmp, uint64_t wanted);
size_t fs_host_wait(fs_call by, fs_wait_request r);

/* host/api/collectives.c */
void fs_host_barrier(fs_call by, int team, bool complete);
int fs_host_run(fs_call by, fs_collective r);
int fs_host_run_anywhere(fs_call by, fs_collective r); /* on buffers that need not be symmetric */

/* host/api/active_sets.c */
typedef struct fs_active_set {
    int start, log_stride, size;
} fs_active_set;
void fs_host_set_barrier(fs_call by, fs_active_set set, bool complete);
void fs_host_set_run(fs_call by, fs_active_set set, fs_collective r);

/* host/memory/heap.c */
typedef struct fs_heap_request {
    size_t size, alignment;
    bool on_gpu, zeroed;
} fs_heap_request;
void *fs_host_allocate(const char *call, fs_heap_request r);
void *fs_host_reallocate(const char *call, void *address, size_t size);
void fs_host_free(const char *call, void *address);

/* host/team/teams.c and host/team/split.c */
int fs_host_team_my_pe(fs_call by, int team);
int fs_host_team_n_pes(fs_call by, int team);
int fs_host_team_translate_pe(fs_call by, int from, int rank, int to);
int fs_host_team_contexts(const char *call, int team); /* -1 if there is no such team */
void fs_host_team_destroy(const char *call, int team);
int fs_host_team_split(const char *call, int parent, int start, int stride, int size, int contexts,
                       int *team);
int fs_host_team_split_2d(const char *call, int parent, int xrange, const int contexts[2], int *xteam,
                          int *yteam);
uint64_t fs_host_team_make_id(const char *call);
int fs_host_team_join(const char *call, uint64_t id, int size, int index, int contexts, int *team);

/* host/api/exit.c */
_Noreturn void fs_host_global_exit(fs_call by, int status);

/* host/memory/globals.c */
void fs_host_share_globals(const char *library);
