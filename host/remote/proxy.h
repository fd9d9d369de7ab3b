/* The thread that keeps the network moving while the program computes, and the lock around the net. */
#ifndef FS_HOST_REMOTE_PROXY_H
#define FS_HOST_REMOTE_PROXY_H

#include "host/core/state.h"
#include "transports/engine/net.h"

#pragma GCC visibility push(hidden)

/* The net is used between enter and leave, where nothing may wait or end the job. */
int fs_proxy_start(fs_net *net, fs_error *error); /* takes over the net, even if it fails */
void fs_proxy_stop(void);
fs_net *fs_proxy_enter(void);
void fs_proxy_leave(void);
/* Does the proxy's work for a turn, on a thread that is waiting. Returns whether there was any. */
bool fs_proxy_help(const char *call);
bool fs_proxy_is_lively(void); /* there has been some of late */
bool fs_proxy_find_stalled_peer(
    fs_stalled_peer *stalled_peer); /* never waits; false if there is none, or the net is in use */
void fs_proxy_watch_kernels(void);
void fs_proxy_expect_kernel(void);
void fs_proxy_ignore_gpu_errors(void);
/* Passes the verdict, if not 0, on to far PEs, and leaves the network alone from then on. */
void fs_proxy_abandon(uint32_t abort_status);
void fs_proxy_halt(uint32_t abort_status); /* the same for a PE that lives on: see fs_net_halt */

#pragma GCC visibility pop

#endif
