/* What every bootstrap's tests check. */
#ifndef FS_TEST_UNIT_BOOTSTRAP_CHECKS_H
#define FS_TEST_UNIT_BOOTSTRAP_CHECKS_H

#include "bootstrap/bootstrap.h"
#include "test/common/assertions.h"

/* Opens a job by unique id, and waits for all its ranks. */
int join_uid(fs_bootstrap **job, const unsigned char *id, int rank, int size, fs_deadline *timeouts,
             fs_error *error);

/* Exchanges a pattern that depends on rank, offset and length, and compares every byte. */
void check_exchange(fs_bootstrap *job, size_t bytes);

/* The same over several lengths, 0 among them. */
void check_exchanges(fs_bootstrap *job);

/* No rank leaves an empty exchange before a late one has entered it. All must share a clock. */
void check_barrier(fs_bootstrap *job);

#endif
