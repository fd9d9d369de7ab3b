/* What the modules that watch over a job offer each other.
 *
 *   long_waits.c  every long wait, of a thread or a kernel, keeps a record up to date
 *   watchdog.c     a thread in each PE counts the rounds, and in each has hang_detector.c read those records
 *   hang_detector.c       decides that a wait is late or hopeless, asks status_query.c who is missing, and
 * reports liveness.c      another thread sleeps until a near PE's process ends failure.c     ends the job
 *   signals.c     makes kernels leave before a signal ends the process
 *
 * Time is counted in the watcher's rounds, so it stands still while the job is suspended. */
#ifndef FS_HOST_WATCHDOG_WATCH_H
#define FS_HOST_WATCHDOG_WATCH_H

#include "host/remote/network.h"

#pragma GCC visibility push(hidden)

enum {
    FS_TICK_MS = 100,
    FS_FRESH_TICKS = 2, /* a wait that has been silent for longer has ended */
    FS_MOST_WAITS = 64
};

/* failure.c. A verdict is these flags, an exit status, and above them 1 + the PE at fault. */
enum {
    FS_ABORT_STATUS = 0xff,
    FS_ABORT_FAILED = 0x100,
    FS_ABORT_EXIT = 0x200,
    FS_ABORT_STUCK = 0x400, /* each PE says what it was waiting for */
    FS_ABORT_LATE = 0x800,  /* it is stuck by a time-out, and not for a lost PE */
    FS_ABORT_REQUESTED = 0x1000,
    FS_ABORT_PE_SHIFT = 13
};
void fs_failure_open(void);
void fs_failure_close(void);

/* watchdog.c */
extern _Atomic uint32_t fs_tick;
void fs_watchdog_wake(void);
fs_status *fs_watchdog_kernels(void); /* NULL without a GPU */
void fs_watchdog_next_tick(void);

/* liveness.c */
void fs_liveness_prepare(void);
void fs_liveness_heartbeat(bool alive); /* on the watcher's thread */
void fs_liveness_stop(void);
void fs_liveness_check(void); /* once a round */

/* long_waits.c */
typedef struct fs_long_wait {
    char call[FS_CALL_BYTES];
    const void *owner;     /* the thread's, or NULL */
    uint32_t first, round; /* in which it began, and was last heard of */
    int team, pe;          /* what it waits in and for, or -1 */
    const void *address;   /* of the variable, if `test` is not 0 */
    uint64_t wanted, seen;
    uint32_t test;
    bool is_collective;           /* even where its members have no team yet */
    bool is_test;                 /* a run of failing tests, between which the program may be working */
    bool may_be_helped;           /* by another thread of the program's */
    bool is_on_gpu, is_in_kernel; /* the second is for the program's own */
    uint32_t block, thread;
} fs_long_wait;

static inline uint32_t fs_age_of(const fs_long_wait *wait)
{
    return wait->round - wait->first;
}

typedef struct fs_spin {
    fs_awaited what;
    const void *shown; /* the program's address, where `what` has that of a copy */
    int pe;            /* or -1 */
    bool is_test;
} fs_spin;
/* These two enclose each turn of a thread's spin. The first returns whether a round has ended since the last
 * turn. */
bool fs_waits_enter(bool is_new, const fs_spin *spin);
void fs_waits_leave(void);
void fs_waits_record(void);                 /* this thread's at once, if it is in one */
void fs_waits_read_kernels(uint32_t round); /* one that they have finished with */
/* Those that were heard of in the last `rounds`, the oldest first. Returns their number. */
int fs_waits_list(fs_long_wait waits[FS_MOST_WAITS], uint32_t rounds);
/* Returns whether the program's data is on its way. */
bool fs_waits_watch_network(void);                                /* once a round */
void fs_waits_describe(const fs_long_wait *wait, fs_error *text); /* as in " 2.0 s in team 0." */
/* Logs the list, but for the waits of one call, and returns its length. */
int fs_waits_report(const char *verb, uint32_t rounds, const char *except);
void fs_waits_forget(void);

/* status_query.c */
typedef enum fs_state {
    FS_UNHEARD, /* its answer was to come through a PE that is silent */
    FS_SILENT,
    FS_LEFT,
    FS_RUNNING,
    FS_PERHAPS_WAITING, /* it may also be working */
    FS_WAITING,
    FS_WAITING_IN_TEAM
} fs_state;

typedef struct fs_peer_status {
    fs_state state;
    uint32_t age; /* of its oldest wait, or of its exit */
} fs_peer_status;

typedef struct fs_status_query fs_status_query;
/* Asks a team's members, and hushes those in its collective; or for -1, asks and hushes all PEs. */
fs_status_query *fs_query_start(int team, fs_hang_kind matter);
bool fs_query_is_over(const fs_status_query *roll);
fs_peer_status fs_query_result(const fs_status_query *roll, int pe); /* for a member */
void fs_query_free(fs_status_query *roll);
fs_peer_status fs_query_of_near(int alias, int team);
void fs_query_mark_left(fs_control_block *theirs);
void fs_query_serve(const fs_tagged_message *note);
void fs_query_publish(const fs_long_wait *waits, int count,
                      uint32_t idle_rounds); /* these two once a round */
void fs_query_answer(void);
void fs_query_close(void);

/* hang_detector.c */
void fs_hang_check(bool is_asked); /* once a round */
void fs_hang_close(void);

#pragma GCC visibility pop
#endif
