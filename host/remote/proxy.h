/* The proxy thread, which makes network progress while the program computes, and the lock around the net. */
#ifndef FS_HOST_REMOTE_PROXY_H
#define FS_HOST_REMOTE_PROXY_H

#include "host/core/job.h"
#include "transports/engine/net.h"

#pragma GCC visibility push(hidden)

int fs_proxy_start(fs_net *net, fs_error *error); /* owns the net from now on, even if it fails */
void fs_proxy_stop(void);
/* Lock and unlock the net. Nothing between the two may wait or end the job. */
fs_net *fs_proxy_enter(void);
void fs_proxy_leave(void);
/* Makes network progress once, on a thread that is waiting. Returns whether there was any work. */
bool fs_proxy_help(const char *call);
bool fs_proxy_is_active(void); /* whether there has been network work recently */
/* Never blocks on the lock. Returns false if no peer is stalled, or if the net stays in use. */
bool fs_proxy_find_stalled_peer(fs_stalled_peer *stalled_peer);
void fs_proxy_watch_kernels(void);
void fs_proxy_expect_kernel(void);
void fs_proxy_ignore_gpu_errors(void);
/* Sends the abort status, unless it is 0, to far PEs, and stops using the network. */
void fs_proxy_abandon(uint32_t abort_status);
/* Like fs_proxy_abandon, for a PE that keeps running. See fs_net_halt. */
void fs_proxy_halt(uint32_t abort_status);

#pragma GCC visibility pop

#endif
