/* A private MPS daemon, which lets the kernels of PEs that share a GPU run at the same time. */
#pragma once

#include "tools/run/env.h"
#include "tools/run/folder.h"
#include "tools/run/options.h"
#include "util/error.h"

#include <sys/types.h>

typedef struct fs_mps {
    pid_t keeper; /* the process that owns the daemon, or 0 */
    int link;     /* a socket to it */
    int pes;
    char folder[sizeof(fs_folder) + 4];
} fs_mps;

/* Begins to start a daemon if the job needs one. Call it before there are threads. */
void fs_mps_begin(fs_mps *mps, const fs_options *options, const fs_folder *folder);

/* Waits for the daemon to start, and points `env` at it. Fails if one is needed and did not start. */
int fs_mps_join(fs_mps *mps, fs_env *env, fs_error *error);

void fs_mps_stop(fs_mps *mps);
