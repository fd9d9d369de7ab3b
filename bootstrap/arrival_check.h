/* Waits for an exchange through a launcher or MPI, and names the PEs that keep it from ending. */
#ifndef FS_BOOTSTRAP_ARRIVAL_CHECK_H
#define FS_BOOTSTRAP_ARRIVAL_CHECK_H

#include "bootstrap/bootstrap.h"
#include "util/async_call.h"

/* The PEs of a large job each ask after so many: their own block, and the next. */
enum { FS_ARRIVAL_BLOCK = 64, FS_ARRIVAL_MOST = 2 * FS_ARRIVAL_BLOCK };

typedef struct fs_arrival_entry {
    int pe;
    enum { FS_ARRIVAL_UNKNOWN, FS_ARRIVAL_PRESENT, FS_ARRIVAL_ABSENT } answer;
    char host[FS_HOST_BYTES]; /* "" if not known */
} fs_arrival_entry;

typedef struct fs_arrival_calls {
    /* Returns 1 if the exchange has ended, 0 if not within `ms`, or -1. */
    int (*wait)(fs_bootstrap *self, int ms, fs_error *error);
    /* Lets the others see that this PE has arrived. NULL if they can anyway. */
    void (*sign_in)(fs_bootstrap *self);
    void (*call)(fs_bootstrap *self, fs_arrival_entry *entries, int count);
    /* The launcher's number for a PE that is known to be on this host, or -1. */
    int (*rank_here)(fs_bootstrap *self, int pe);
} fs_arrival_calls;

int fs_arrival_await(fs_bootstrap *self, const fs_arrival_calls *calls, fs_error *error);

/* Waits for an errand that needs only the launcher, which a stopped PE of this host can hold up. */
int fs_arrival_await_launcher(fs_async_call *async_call, fs_deadline *timeouts, fs_error *error);

/* Fails if a PE of this host has ended, and names it. */
int fs_arrival_blame(fs_bootstrap *self, const fs_arrival_calls *calls, fs_error *error);

#endif
