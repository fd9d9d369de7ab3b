/* Starts the process of one PE. */
#pragma once

#include "tools/run/env.h"
#include "tools/run/options.h"
#include "util/error.h"

#include <sys/resource.h>
#include <sys/types.h>

/* The open files that the user gave the launcher, and the limit on them. A PE gets the same. */
typedef struct fs_pe_files {
    struct rlimit limit;
    int *inherited; /* beyond the standard three */
    size_t count;
} fs_pe_files;

/* Records the open files, then raises the caller's limit to what `pes` need. Call it before PMIx opens
 * any. */
int fs_pe_reserve_files(int pes, fs_pe_files *files, fs_error *error);

/* Runs the program with `streams` as its stdout and stderr. Returns 0, or the launcher's exit status. */
int fs_pe_start(int pe, const fs_options *options, const fs_env *env, const int streams[2],
                const fs_pe_files *files, pid_t *pid, fs_error *error);
