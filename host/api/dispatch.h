/* The dispatch table, fs_host_dispatch, through which every public call but init and finalize goes. It points
 * straight at the calls of host/core/calls.h, until checks, tracing, the summary or recovery switch it to
 * instrumented wrappers. */
#pragma once

#include "host/core/calls.h"
#include "host/core/process.h"

struct fs_launch;

/* A call without a result has the row
 *     V(name, function, (parameters), (arguments), the fields of its fs_call_info)
 * and one with a result has
 *     R(result type, its result in the error state, and then the same as V). */
/* clang-format off */
#define FS_ENTRIES(V, R)                                                                                      \
    R(int, -1, my_pe, fs_host_my_pe, (fs_call by), (by), by, FS_CALL_QUERY)                                   \
    R(int, -1, n_pes, fs_host_n_pes, (fs_call by), (by), by, FS_CALL_QUERY)                                   \
    R(void *, NULL, ptr, fs_host_ptr, (fs_call by, const void *at, int pe), (by, at, pe), by, FS_CALL_QUERY)  \
    R(bool, false, accessible, fs_host_accessible, (fs_call by, const void *at, int pe), (by, at, pe),        \
      by, FS_CALL_QUERY)                                                                                      \
    V(p, fs_host_p, (fs_call by, void *dest, uint64_t value, unsigned bytes, int pe),                         \
      (by, dest, value, bytes, pe), by, FS_CALL_RMA, bytes, .ranges = {{dest, bytes}})                        \
    R(uint64_t, 0, g, fs_host_g, (fs_call by, const void *source, unsigned bytes, int pe),                    \
      (by, source, bytes, pe), by, FS_CALL_RMA, bytes, .ranges = {{source, bytes}})                           \
    V(put, fs_host_put, (fs_call by, void *dest, const void *source, size_t bytes, int pe, bool blocking),    \
      (by, dest, source, bytes, pe, blocking), by, FS_CALL_RMA, bytes,                                        \
      .ranges = {{dest, bytes}, {source, bytes}})                                                             \
    V(get, fs_host_get, (fs_call by, void *dest, const void *source, size_t bytes, int pe, bool blocking),    \
      (by, dest, source, bytes, pe, blocking), by, FS_CALL_RMA, bytes,                                        \
      .ranges = {{source, bytes}, {dest, bytes}})                                                             \
    V(strided, fs_host_strided, (fs_call by, fs_strided_request r, bool put, int pe), (by, r, put, pe),       \
      by, FS_CALL_RMA, fs_bytes(r.count, r.element_bytes), .strided = &r)                                     \
    V(put_signal, fs_host_put_signal,                                                                         \
      (fs_call by, void *dest, const void *source, size_t bytes, uint64_t *signal, uint64_t value, int op,    \
       int pe, bool blocking), (by, dest, source, bytes, signal, value, op, pe, blocking),                    \
      by, FS_CALL_RMA, bytes, .ranges = {{dest, bytes}, {source, bytes}, {signal, 8}})                        \
    V(signal, fs_host_signal, (fs_call by, uint64_t *signal, uint64_t value, int op, int pe),                 \
      (by, signal, value, op, pe), by, FS_CALL_RMA, 8, .ranges = {{signal, 8}})                               \
    R(uint64_t, 0, atomic, fs_host_atomic, (fs_call by, const void *dest, fs_atomic_request r, int pe),       \
      (by, dest, r, pe), by, FS_CALL_RMA, r.bytes, .ranges = {{dest, r.bytes}})                               \
    V(deliver, fs_host_deliver, (fs_call by, void *fetch, uint64_t value, unsigned bytes),                    \
      (by, fetch, value, bytes), by, FS_CALL_QUERY, .ranges = {{fetch, bytes}})                               \
    V(fence, fs_host_fence, (fs_call by), (by), by, FS_CALL_LOCAL)                                            \
    V(quiet, fs_host_quiet, (fs_call by), (by), by, FS_CALL_WAIT)                                             \
    V(flush, fs_host_flush, (fs_call by), (by), by, FS_CALL_WAIT)                                             \
    R(struct farside_context *, NULL, context_make, fs_host_context_make, (fs_call by, int team), (by, team), \
      by, FS_CALL_LOCAL)                                                                                      \
    R(int, -1, context_team, fs_host_context_team, (fs_call by, const struct farside_context *context),       \
      (by, context), by, FS_CALL_QUERY)                                                                       \
    R(int, -1, context_pe, fs_host_context_pe, (fs_call by, const struct farside_context *context, int pe),   \
      (by, context, pe), by, FS_CALL_QUERY)                                                                   \
    V(context_destroy, fs_host_context_destroy, (fs_call by, const struct farside_context *context),          \
      (by, context), by, FS_CALL_WAIT)                                                                        \
    V(lock_set, fs_host_lock_set, (fs_call by, void *lock), (by, lock), by, FS_CALL_WAIT,                     \
      .ranges = {{lock, 8}})                                                                                  \
    R(bool, false, lock_try, fs_host_lock_try, (fs_call by, void *lock), (by, lock), by, FS_CALL_LOCAL,       \
      .ranges = {{lock, 8}})                                                                                  \
    V(lock_clear, fs_host_lock_clear, (fs_call by, void *lock), (by, lock), by, FS_CALL_WAIT,                 \
      .ranges = {{lock, 8}})                                                                                  \
    R(uint64_t, 0, signal_fetch, fs_host_signal_fetch, (fs_call by, const uint64_t *signal), (by, signal),    \
      by, FS_CALL_LOCAL, .ranges = {{signal, 8}})                                                             \
    R(uint64_t, 0, wait_until, fs_host_wait_until,                                                            \
      (fs_call by, const void *ivar, fs_type type, int cmp, uint64_t wanted), (by, ivar, type, cmp, wanted),  \
      by, FS_CALL_WAIT, .ranges = {{ivar, FS_TYPE_BYTES(type)}})                                              \
    R(size_t, r.quantifier == FS_ANY ? SIZE_MAX : 0, wait, fs_host_wait, (fs_call by, fs_wait_request r),     \
      (by, r), by, r.block ? FS_CALL_WAIT : FS_CALL_LOCAL, .wait = &r)                                        \
    V(barrier, fs_host_barrier, (fs_call by, int team, bool complete), (by, team, complete),                  \
      by, FS_CALL_COLL)                                                                                       \
    R(int, 1, run, fs_host_run, (fs_call by, fs_collective r), (by, r),                                       \
      by, FS_CALL_COLL, share_of(r))                                                                          \
    R(int, 1, run_anywhere, fs_host_run_anywhere, (fs_call by, fs_collective r), (by, r),                             \
      by, FS_CALL_COLL, share_of(r))                                                                          \
    V(set_barrier, fs_host_set_barrier, (fs_call by, fs_active_set set, bool complete), (by, set, complete),  \
      by, FS_CALL_COLL)                                                                                       \
    V(set_run, fs_host_set_run, (fs_call by, fs_active_set set, fs_collective r), (by, set, r),               \
      by, FS_CALL_COLL, share_of(r))                                                                          \
    R(void *, NULL, allocate, fs_host_allocate, (const char *call, fs_heap_request r), (call, r),             \
      fs_now(call), FS_CALL_SETUP)                                                                            \
    R(void *, NULL, reallocate, fs_host_reallocate, (const char *call, void *at, size_t size),                \
      (call, at, size), fs_now(call), FS_CALL_SETUP)                                                          \
    V(release, fs_host_free, (const char *call, void *at), (call, at),                                        \
      fs_now(call), FS_CALL_SETUP)                                                                            \
    R(int, -1, team_my_pe, fs_host_team_my_pe, (fs_call by, int team), (by, team), by, FS_CALL_QUERY)         \
    R(int, -1, team_n_pes, fs_host_team_n_pes, (fs_call by, int team), (by, team), by, FS_CALL_QUERY)         \
    R(int, -1, team_translate_pe, fs_host_team_translate_pe, (fs_call by, int from, int rank, int to),        \
      (by, from, rank, to), by, FS_CALL_QUERY)                                                                \
    R(int, -1, team_contexts, fs_host_team_contexts, (const char *call, int team), (call, team),              \
      fs_now(call), FS_CALL_QUERY)                                                                            \
    R(uint64_t, 0, team_make_id, fs_host_team_make_id, (const char *call), (call),                            \
      fs_now(call), FS_CALL_QUERY)                                                                            \
    V(team_destroy, fs_host_team_destroy, (const char *call, int team), (call, team),                         \
      fs_now(call), FS_CALL_SETUP)                                                                            \
    R(int, no_team(team), team_split, fs_host_team_split,                                                     \
      (const char *call, int parent, int start, int stride, int size, int contexts, int *team),               \
      (call, parent, start, stride, size, contexts, team), fs_now(call), FS_CALL_SETUP)                       \
    R(int, (no_team(xteam), no_team(yteam)), team_split_2d, fs_host_team_split_2d,                            \
      (const char *call, int parent, int xrange, const int contexts[2], int *xteam, int *yteam),              \
      (call, parent, xrange, contexts, xteam, yteam), fs_now(call), FS_CALL_SETUP)                            \
    R(int, no_team(team), team_join, fs_host_team_join,                                                       \
      (const char *call, uint64_t id, int size, int index, int contexts, int *team),                          \
      (call, id, size, index, contexts, team), fs_now(call), FS_CALL_SETUP)                                   \
    R(int, 1, module_adopt, fs_host_module_add, (const char *call, void *handle, bool is_library),              \
      (call, handle, is_library), fs_now(call), FS_CALL_LOCAL)                                                \
    R(int, 1, module_disown, fs_host_module_remove, (const char *call, const void *handle), (call, handle),       \
      fs_now(call), FS_CALL_LOCAL)                                                                            \
    R(int, 1, buffer_add, fs_host_buffer_add, (const char *call, void *at, size_t bytes), (call, at, bytes),      \
      fs_now(call), FS_CALL_LOCAL)                                                                            \
    R(int, 1, buffer_remove, fs_host_buffer_remove, (const char *call, const void *at), (call, at),               \
      fs_now(call), FS_CALL_LOCAL)                                                                            \
    V(buffers_clear, clear_buffers, (const char *call), (call), fs_now(call), FS_CALL_LOCAL)               \
    R(void *, NULL, registration_add, fs_host_registration_add, (const char *call, void *buffer, size_t bytes),    \
      (call, buffer, bytes), fs_now(call), FS_CALL_SETUP)                                                     \
    R(int, 1, registration_remove, fs_host_registration_remove, (const char *call, void *at, size_t bytes),        \
      (call, at, bytes), fs_now(call), FS_CALL_SETUP)                                                         \
    R(int, 1, launch, launch_kernel, (fs_call by, const struct fs_launch *launch, int *most_blocks),          \
      (by, launch, most_blocks), by, FS_CALL_LOCAL)                                                           \
    V(refuse, refuse, (fs_call by, const char *why), (by, why), by, FS_CALL_LOCAL)
/* clang-format on */

#define FS_VOID_ENTRY(name, function, parameters, ...) void(*_Atomic name) parameters;
#define FS_ENTRY(result, failed, name, function, parameters, ...) result(*_Atomic name) parameters;
typedef struct fs_dispatch_table {
    FS_ENTRIES(FS_VOID_ENTRY, FS_ENTRY)
} fs_dispatch_table;

extern fs_dispatch_table fs_host_dispatch;

/* For the calls that have nothing else to return: 1 in the error state, and else 0. */
int fs_host_outcome(void);

typedef enum fs_call_kind {
    FS_CALL_QUERY, /* a query, or a step of another call: neither counted nor traced */
    FS_CALL_LOCAL, /* needs no other PE */
    FS_CALL_RMA,   /* a transfer or an atomic */
    FS_CALL_WAIT,  /* this and the next two wait for other PEs, unless on a stream */
    FS_CALL_COLL,  /* a barrier or a collective */
    FS_CALL_SETUP  /* a collective call on the heap or the teams, or init or finalize */
} fs_call_kind;

typedef struct fs_byte_range {
    const void *start;
    size_t bytes; /* 0 for none */
} fs_byte_range;

/* A call as the program made it, for checks, tracing, the summary and recovery. Nothing in it is checked yet.
 */
typedef struct fs_call_info {
    fs_call by;
    fs_call_kind kind;
    size_t bytes;            /* moved; of a collective, one member's share */
    fs_byte_range ranges[3]; /* the memory that it accesses, apart from that of the requests below */
    const fs_strided_request *strided;
    const fs_wait_request *wait;
} fs_call_info;

/* Switches the dispatch table to the instrumented wrappers. */
void fs_dispatch_instrument(void);
/* These two report a call to tracing and the summary. The first returns the `start_ns` for the second. */
uint64_t fs_dispatch_begin(fs_job *job, const fs_call_info *info);
void fs_dispatch_end(fs_job *job, const fs_call_info *info, uint64_t start_ns);
/* Ends the queries that the error state allows. Returns when no other thread is in a call. */
void fs_dispatch_close(fs_job *job);
