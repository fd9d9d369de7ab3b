/* The unique-id bootstrap with its time limit as an argument, so that tests need not wait it out. */
#ifndef FS_BOOTSTRAP_UID_H
#define FS_BOOTSTRAP_UID_H

#include "bootstrap/bootstrap.h"

/* `reach_ms` bounds the wait for the id's maker, but not for the other ranks. */
int fs_uid_open(fs_bootstrap **out, const unsigned char id[FS_UID_BYTES], int rank, int size, int reach_ms,
                fs_error *error);

#endif
