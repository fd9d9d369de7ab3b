/* Detects and reports waits that are late or deadlocked. */
#pragma once

#include "host/core/job.h"

int fs_hang_open(fs_job *job, fs_error *error);
void fs_hang_check(fs_job *job, bool is_asked); /* once per tick; `is_asked` after SIGUSR2 */
void fs_hang_close(fs_job *job);
