/* Starts and stops the network in a job with far PEs, and registers host memory with it. */
#pragma once

#include "bootstrap/bootstrap.h"
#include "host/core/job.h"
#include "host/core/locality.h"
#include "transports/engine/net.h"

/* Collective, through the bootstrap. */
int fs_network_open(fs_job *job, const char *call, fs_bootstrap *bootstrap, const fs_host_id *hosts,
                    fs_error *error);
/* Adds a range of host memory to a segment. Not collective. */
bool fs_network_grow(fs_job *job, const char *call, fs_segment segment, char *address, size_t bytes);
void fs_network_disconnect(fs_job *job, const char *call); /* call after the job's last barrier */
