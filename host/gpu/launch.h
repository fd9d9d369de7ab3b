/* Collective launch: a cooperative launch whose grid also leaves room for the other PEs on the same GPU. */
#pragma once

#include "host/core/job.h"

struct fs_launch;
/* Launches the kernel, or only stores the largest resident grid in `most_blocks` if that is not NULL. On
 * failure, logs the cause and returns an NVSHMEM error code. */
int fs_launch_run(fs_job *job, const struct fs_launch *launch, int *most_blocks);
