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
    FS_ROUND_MS = 100,
    FS_FRESH_ROUNDS = 2, /* a wait that has been silent for longer has ended */
    FS_MOST_WAITS = 64
};

/* failure.c. A verdict is these flags, an exit status, and above them 1 + the PE at fault. */
enum {
    FS_VERDICT_STATUS = 0xff,
    FS_VERDICT_FAILED = 0x100,
    FS_VERDICT_EXIT = 0x200,
    FS_VERDICT_STUCK = 0x400, /* each PE says what it was waiting for */
    FS_VERDICT_LATE = 0x800,  /* it is stuck by a time-out, and not for a lost PE */
    FS_VERDICT_ABORTED = 0x1000,
    FS_VERDICT_PE_SHIFT = 13
};
void fs_failure_open(void);
void fs_failure_close(void);

/* watchdog.c */
extern _Atomic uint32_t fs_round;
void fs_watcher_ring(void);
fs_status *fs_watcher_kernels(void); /* NULL without a GPU */
void fs_watcher_next_round(void);

/* liveness.c */
void fs_sentry_prepare(void);
void fs_sentry_show_life(bool alive); /* on the watcher's thread */
void fs_sentry_stop(void);
void fs_sentry_look(void); /* once a round */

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
void fs_waits_hear_kernels(uint32_t round); /* one that they have finished with */
/* Those that were heard of in the last `rounds`, the oldest first. Returns their number. */
int fs_waits_list(fs_long_wait waits[FS_MOST_WAITS], uint32_t rounds);
/* Returns whether the program's data is on its way. */
bool fs_waits_watch_network(void);                                /* once a round */
void fs_waits_describe(const fs_long_wait *wait, fs_error *text); /* as in " 2.0 s in team 0." */
/* Logs the list, but for the waits of one call, and returns its length. */
int fs_waits_tell(const char *verb, uint32_t rounds, const char *except);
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

typedef struct fs_standing {
    fs_state state;
    uint32_t age; /* of its oldest wait, or of its exit */
} fs_standing;

typedef struct fs_census fs_census;
/* Asks a team's members, and hushes those in its collective; or for -1, asks and hushes all PEs. */
fs_census *fs_census_call(int team, fs_matter matter);
bool fs_census_is_over(const fs_census *roll);
fs_standing fs_census_standing(const fs_census *roll, int pe); /* for a member */
void fs_census_free(fs_census *roll);
fs_standing fs_census_of_near(int alias, int team);
void fs_census_mark_left(fs_notices *theirs);
void fs_census_serve(const fs_note *note);
void fs_census_publish(const fs_long_wait *waits, int count,
                       uint32_t idle_rounds); /* these two once a round */
void fs_census_answer(void);
void fs_census_close(void);

/* hang_detector.c */
void fs_vigil_keep(bool is_asked); /* once a round */
void fs_vigil_close(void);

#pragma GCC visibility pop
#endif
