/* How the PEs of a job find each other. The runtime talks through a bootstrap only during init, so an MPI
 * communicator need not outlive that call. Every function returns 0, or -1 with the error filled in. */
#ifndef FS_BOOTSTRAP_H
#define FS_BOOTSTRAP_H

#include "bootstrap/version_check.h"
#include "util/deadline.h"
#include "util/handshake.h"

#include <stddef.h>

typedef struct fs_bootstrap fs_bootstrap;

struct fs_bootstrap {
    const char *name; /* "solo", "pmix", "hydra", "mpi" or "uid" */
    int rank;
    int size;
    /* Gathers `bytes` bytes from every rank into `all`, in rank order. It is also a barrier. */
    int (*exchange)(fs_bootstrap *self, const void *mine, void *all, size_t bytes, fs_error *error);
    void (*close)(fs_bootstrap *self); /* for fs_bootstrap_close */
    fs_deadline *timeouts;
    fs_version_check *greetings; /* every PE's, once they have met */
    fs_secret key;  /* that all ranks have, and no exchange has carried; zeroes if there is none */
    bool is_broken; /* the PEs are out of step */
};

/* The first exchange, which fails unless all PEs give the same version. `patience` rules this one and the
 * rest. Opening a bootstrap waits for no other PE. */
int fs_bootstrap_greet(fs_bootstrap *self, const char *version, unsigned abi, fs_deadline *timeouts,
                       fs_error *error);
/* Local. Frees `self`. */
void fs_bootstrap_close(fs_bootstrap *self);

/* An exchange into memory from malloc, or NULL. */
void *fs_bootstrap_gather(fs_bootstrap *self, const void *mine, size_t bytes, fs_error *error);
/* Spreads a failure to all ranks, which would otherwise wait for the one that has left. */
int fs_bootstrap_agree(fs_bootstrap *self, int result, fs_error *error);

/* Joins the job of the launcher that started this process, or makes a job of one PE if none did.
 * `patience` rules the wait for the launcher's answer. */
int fs_bootstrap_open_launcher(fs_bootstrap **out, fs_deadline *timeouts, fs_error *error);
/* Tells the launcher that this process is about to end and leaves no PE waiting. Hydra otherwise kills the
 * rest and loses their status. An exit with status 0 does this by itself. */
void fs_bootstrap_leave(void);
/* For when another process may never end by itself. After a moment for their last words, Hydra ends them all
 * with this status. The other launchers need no telling. */
void fs_bootstrap_abort(int status);

/* `comm` is the address of an MPI_Comm of the MPI that the program has loaded; NULL means MPI_COMM_WORLD. */
int fs_bootstrap_open_mpi(fs_bootstrap **out, const void *comm, fs_error *error);

enum { FS_UID_BYTES = 124 };

/* Makes an id and starts listening for its job. `interface` chooses the network interface; "" picks one. */
int fs_bootstrap_make_uid(unsigned char id[FS_UID_BYTES], const char *interface, fs_error *error);

int fs_bootstrap_open_uid(fs_bootstrap **out, const unsigned char id[FS_UID_BYTES], int rank, int size,
                          fs_error *error);

#endif
