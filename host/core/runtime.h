/* What the runtime's modules offer each other. */
#ifndef FS_HOST_CORE_RUNTIME_H
#define FS_HOST_CORE_RUNTIME_H

#include "host/gpu/gpu.h"

#pragma GCC visibility push(hidden)

/* host/api/init.c, for host/api/lifecycle.c */
int fs_init_start(const char *call, fs_start start, fs_error *error);
void fs_init_stop(const char *call); /* waits for no other PE, and takes a start that has failed too */
void fs_init_reset(void);

/* locality.c */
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

/* host/watchdog/failure.c */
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
void fs_failure_adopt(uint32_t abort_status);                   /* a far PE's */
void fs_end_if_over(void);
void fs_end_if_failed(void);       /* but not for a global exit */
void fs_end_even_in_handler(void); /* for a wait, which an exit handler could never finish */
bool fs_in_job(void);              /* not before init, nor in a forked child */
bool fs_has_abort_status(void);
bool fs_is_ending(void);

/* host/watchdog/watchdog.c and host/watchdog/liveness.c. host/watchdog/watch.h has the rest. */
void fs_watchdog_listen(void);   /* for SIGUSR2 */
bool fs_watchdog_is_asked(void); /* since this was last called */
int fs_watchdog_start(fs_error *error);
void fs_watchdog_watch_kernels(fs_status *status);
void fs_watchdog_stop(void);
void fs_liveness_start(const char *call); /* once all watchers run */
bool fs_has_ended(int alias);             /* a near PE's process, in whatever way */

/* platform.c: fs_pause, for a wait that knows its call */
void fs_wait_turn(const char *call, unsigned *polls);
void fs_wait_for_pe(const char *call, int pe, unsigned *polls);
void fs_wait_for_members(const char *call, unsigned *polls); /* of a team that is yet to be made */
void fs_test_failed(bool is_first, fs_awaited what);
void fs_await_copy(unsigned *polls, fs_awaited copy, const void *original); /* of a variable in GPU memory */

/* host/watchdog/long_waits.c */
long fs_count_threads(void);

/* host/watchdog/sequence_check.c */
typedef struct fs_current_collective {
    const char *call; /* the host collective that this thread is in, or NULL */
    int team;
} fs_current_collective;
extern _Thread_local __attribute__((tls_model("initial-exec"))) fs_current_collective fs_in_collective;
void fs_sequence_check(void);
_Noreturn void fs_sequence_blame_exit(const char *call, int pe);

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

/* host/memory/globals.c */
int fs_globals_find(fs_globals *globals); /* returns their file, or -1 */
bool fs_globals_constant(const void *address, size_t bytes);

/* host/memory/heap.c */
typedef enum fs_heap_action {
    FS_REGISTER,
    FS_ALLOCATE_HOST,
    FS_ALLOCATE_GPU,
    FS_RESIZE_HOST,
    FS_RESIZE_GPU,
    FS_FREE_HOST,
    FS_FREE_GPU
} fs_heap_action;
typedef struct fs_heap_claim {
    fs_heap_action action;
    uint64_t size, alignment, offset;
} fs_heap_claim;
void fs_heap_check_agreement(const char *call, fs_heap_claim mine); /* collective */
void fs_heap_open(const char *call, fs_heap *heap, uint64_t limit, uint64_t grain);
uint64_t fs_heap_limit(uint64_t natural);

/* host/coll/collectives.c: for the runtime's own use, on any host memory */
void *fs_collective_gather(const char *call, int team, const void *mine,
                           size_t bytes); /* the caller frees it */
void fs_collective_and(const char *call, int team, uint64_t *words, size_t count);
int fs_collective_least(const char *call, int team, int mine);
bool fs_collective_agree(const char *call, int team, bool mine);
void fs_collective_sync(const char *call, int team);
void fs_collective_sync_as(const char *call, int team,
                           fs_signature signature); /* a sync that stands for that call */
void fs_collective_step(const char *call, fs_signature signature,
                        fs_collective r); /* and a collective that does */
const char *fs_collective_name(fs_collective_kind kind);
const char *fs_algorithm_name(fs_algorithm algorithm);
void fs_trace_collective(const char *call, fs_collective r, fs_algorithm algorithm);

/* host/team/teams.c */
void fs_teams_open(const char *call);
void *fs_teams_stream(const char *call, int team); /* for its work that is on no stream of the program's */
void fs_teams_copy_to_gpu(const char *call);
void fs_teams_close(const char *call);
void fs_teams_release(void);
void fs_teams_free_slots(uint64_t *mask);
bool fs_teams_claim(int team);
void fs_teams_unclaim(int team);
bool fs_teams_can_hold(const int *members, int size);
void fs_teams_activate(const char *call, int team, const int *members, int size, int rank, int contexts);

/* host/team/split.c. Returns the team, or -1 if no slot is free. All members name the same `host`, any PE of
 * the job.
 */
int fs_teams_join(const char *call, int host, uint64_t id, int size, int index, int contexts);
typedef struct fs_joiner {
    int pe, size, index;
} fs_joiner;
/* Enters a PE among the `size` members that PE `first` has spoken of. */
void fs_teams_enrol(const char *call, int *members, int size, int first, fs_joiner applicant);

#pragma GCC visibility pop
#endif
