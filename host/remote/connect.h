/* Starts and stops the network in a job with far PEs, and registers host memory with it. */
#ifndef FS_HOST_REMOTE_CONNECT_H
#define FS_HOST_REMOTE_CONNECT_H

#include "bootstrap/bootstrap.h"
#include "host/core/job.h"
#include "transports/engine/net.h"

#pragma GCC visibility push(hidden)

/* Collective, through the bootstrap. */
int fs_network_open(const char *call, fs_bootstrap *bootstrap, const fs_host_id *hosts, fs_error *error);
/* Adds a range of host memory to a segment. Not collective. */
void fs_network_grow(const char *call, fs_segment segment, char *address, size_t bytes);
void fs_network_disconnect(const char *call); /* call after the job's last barrier */

#pragma GCC visibility pop

#endif
