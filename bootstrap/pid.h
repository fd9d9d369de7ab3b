/* The state of another PE's process on this host, given the id that it published in the version check. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* An id for this host and PID namespace, or 0 if /proc does not say. */
uint64_t fs_pid_space(void);
bool fs_pid_has_ended(int pid);
bool fs_pid_is_stopped(int pid);
