/* The supervisor process: runs a job from its start to its end. */
#pragma once

#include "tools/run/folder.h"
#include "tools/run/options.h"

#include <signal.h>

/* Returns the job's exit status, with its processes and `folder` gone. The caller must be a subreaper with
 * the signals in `held` blocked, and must then leave by _exit. */
int fs_job_run(const fs_options *options, const fs_folder *folder, const sigset_t *held);
