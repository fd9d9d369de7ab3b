/* What the runtime's modules for far PEs offer each other and the rest. */
#ifndef FS_HOST_REMOTE_NETWORK_H
#define FS_HOST_REMOTE_NETWORK_H

#include "bootstrap/bootstrap.h"
#include "host/core/runtime.h"
#include "transports/engine/net.h"

#pragma GCC visibility push(hidden)

/* connect.c. The first is collective, through the bootstrap. */
int fs_network_open(const char *call, fs_bootstrap *bootstrap, const fs_host_id *hosts, fs_error *error);
void fs_network_grow(const char *call, fs_segment segment, char *address, size_t bytes);
void fs_network_depart(const char *call); /* after the job's last barrier */

/* connect_gpu.c. The first and the third are collective. */
bool fs_network_query_gpu(const char *call); /* whether the heap is to be RDMA-capable */
void fs_network_open_gpu(const char *call, fs_view *view);
void fs_network_grow_gpu(const char *call, char *address, size_t bytes, bool for_rdma);
void fs_network_log_gpu(const char *call);

/* proxy.c. The net is used between enter and leave, where nothing may wait or end the job. */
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

/* remote_rma.c, beside the fs_far_* calls of host/core/platform.h. A note's tag is made of these, a team and
 * a stamp. */
enum {
    FS_TAG_KERNELS = 1 << 16,
    FS_TAG_CREDIT = 1 << 17,
    FS_TAG_EXIT = 1 << 18,
    FS_TAG_JOIN = 1 << 19,
    FS_TAG_QUESTION = 1 << 20,
    FS_TAG_ANSWER = 1 << 21
};
void fs_far_send(const char *call, int pe, uint64_t tag, const void *data, size_t bytes);
void fs_far_reply(int pe, uint64_t tag, const void *data, size_t bytes); /* for a service: it never waits */
bool fs_far_is_busy(void);                    /* with the host's non-blocking calls */
void fs_far_push(void);                       /* sends the puts that wait for company */
void fs_far_complete(const char *call);       /* a quiet of what has been submitted */
void fs_far_follow_kernels(const char *call); /* waits until all that they have asked for is submitted */
fs_tagged_message *fs_far_await(const char *call, int pe, uint32_t tag);
void fs_far_serve(const fs_tagged_message *note);
void fs_far_close(void);    /* after the net: frees the ops that it never finished */
void fs_far_teardown(void); /* at exit without finalize: serves the other PEs until they exit too */

/* host/team/rendezvous.c: teams whose members do not know each other. Returns the slots that are free on all
 * of them. */
void fs_rendezvous_join(const char *call, int host, uint64_t id, int size, int index, int *members,
                        uint64_t *mask);
void fs_rendezvous_serve(const fs_tagged_message *note);
void fs_rendezvous_close(void);

/* host/coll/conduct.c */
void fs_conduct_for_kernel(int team, unsigned kind);
void fs_conduct_exit_barrier(const char *call);
void fs_conduct_pass_fault(
    const fs_fault *fault); /* does not return on a thread that conducts for a kernel */

#pragma GCC visibility pop
#endif
