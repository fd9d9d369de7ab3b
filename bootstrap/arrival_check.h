/* Waits for an exchange through a launcher or MPI, and names the PEs that keep it from ending. */
#ifndef FS_BOOTSTRAP_ARRIVAL_CHECK_H
#define FS_BOOTSTRAP_ARRIVAL_CHECK_H

#include "bootstrap/bootstrap.h"
#include "util/async_call.h"

/* The PEs of a large job each ask after so many: their own block, and the next. */
enum { FS_ROLL_BLOCK = 64, FS_ROLL_MOST = 2 * FS_ROLL_BLOCK };

typedef struct fs_roll_entry {
    int pe;
    enum { FS_ROLL_UNKNOWN, FS_ROLL_PRESENT, FS_ROLL_ABSENT } answer;
    char host[FS_HOST_BYTES]; /* "" if not known */
} fs_roll_entry;

typedef struct fs_roll_calls {
    /* Returns 1 if the exchange has ended, 0 if not within `ms`, or -1. */
    int (*wait)(fs_bootstrap *self, int ms, fs_error *error);
    /* Lets the others see that this PE has arrived. NULL if they can anyway. */
    void (*sign_in)(fs_bootstrap *self);
    void (*call)(fs_bootstrap *self, fs_roll_entry *entries, int count);
    /* The launcher's number for a PE that is known to be on this host, or -1. */
    int (*rank_here)(fs_bootstrap *self, int pe);
} fs_roll_calls;

int fs_roll_await(fs_bootstrap *self, const fs_roll_calls *calls, fs_error *error);

/* Waits for an errand that needs only the launcher, which a stopped PE of this host can hold up. */
int fs_roll_await_launcher(fs_errand *errand, fs_patience *patience, fs_error *error);

/* Fails if a PE of this host has ended, and names it. */
int fs_roll_blame(fs_bootstrap *self, const fs_roll_calls *calls, fs_error *error);

#endif
