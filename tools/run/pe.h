/* Starts the process of one PE. */
#ifndef FS_RUN_PE_H
#define FS_RUN_PE_H

#include "tools/run/env.h"
#include "tools/run/options.h"
#include "util/error.h"

#include <sys/resource.h>
#include <sys/types.h>

/* Raises the caller's limit on open files to what `pes` need. `original` is for the PEs to go back to. */
int fs_pe_reserve_files(int pes, struct rlimit *original, fs_error *error);

/* Runs the program with `streams` as its stdout and stderr. Returns 0, or the launcher's exit status. */
int fs_pe_start(int pe, const fs_options *options, const fs_env *env, const int streams[2],
                const struct rlimit *files, pid_t *pid, fs_error *error);

#endif
