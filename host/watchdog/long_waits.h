/* Keeps a record of each wait that has seen a round end: a thread's, a kernel's, or the network's for a
 * peer's answer. */
#ifndef FS_HOST_WATCHDOG_LONG_WAITS_H
#define FS_HOST_WATCHDOG_LONG_WAITS_H

#include "host/core/state.h"
#include "host/watchdog/watchdog.h"

#pragma GCC visibility push(hidden)

long fs_count_threads(void);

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

#pragma GCC visibility pop

#endif
