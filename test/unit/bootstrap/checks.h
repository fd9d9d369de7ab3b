/* What every bootstrap's tests check. These work in any thread or process: a failure ends the process. */
#ifndef FS_TEST_UNIT_BOOTSTRAP_CHECKS_H
#define FS_TEST_UNIT_BOOTSTRAP_CHECKS_H

#include "bootstrap/bootstrap.h"

#include <stdbool.h>

enum { SKIPPED = 77 };

_Noreturn void check_failed(const char *file, int line, const char *what);
void check_error(const char *file, int line, int result, const fs_error *error, const char *words);

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
#define CHECK_OK(call, error) ((call) ? check_failed(__FILE__, __LINE__, (error).text) : (void)0)
#define CHECK_ERROR(call, error, words) check_error(__FILE__, __LINE__, call, &(error), words)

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
