/* The proxy thread, which makes network progress while the program computes, and the lock around the net. */
#pragma once

#include "host/core/job.h"
#include "transports/engine/net.h"

int fs_proxy_start(fs_job *job, fs_net *net, fs_error *error); /* takes the net, even if it fails */
void fs_proxy_stop(fs_job *job);
void fs_proxy_free(fs_job *job); /* once the watchdog has left the job */

/* Lock and unlock the net. Nothing between the two may wait or fail the job. If the job has failed or has no
 * net, the first returns NULL, without the lock. */
fs_net *fs_proxy_enter(fs_job *job);
void fs_proxy_leave(fs_job *job);

/* Makes network progress once, on a thread that is waiting. Returns whether there was any work. */
bool fs_proxy_help(fs_job *job, const char *call);
/* For the watchdog, which only looks at the net. The first never blocks on the lock: it also returns NULL if
 * the net stays in use. The second does not wake the proxy. */
fs_net *fs_proxy_try_enter(fs_job *job);
void fs_proxy_leave_idle(fs_job *job);

void fs_proxy_watch_kernels(fs_job *job);
void fs_proxy_expect_kernel(fs_job *job);
bool fs_proxy_ignore_gpu_errors(fs_job *job); /* returns whether the job has a net */

/* Sends the abort status, unless it is 0, to far PEs, and stops using the network. */
void fs_proxy_abandon(fs_job *job, uint32_t abort_status);
/* Like fs_proxy_abandon, for a PE that keeps running. See fs_net_halt. */
void fs_proxy_halt(fs_job *job, uint32_t abort_status);
