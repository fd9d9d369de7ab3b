/* Collectives of teams that span nodes. Their algorithms run on the CPU: on the calling thread for host
 * memory, and on the proxy for a kernel. Between nodes the data travels in tagged messages. In a failed job
 * every step does nothing.
 *
 *   conduct    to run such an algorithm on the CPU
 *   conductor  one PE's state while it does so
 *   window     the team's staging buffer in host memory
 *   chore      a copy or reduction on the program's buffers; for GPU memory, the waiting kernel does it
 *   desk       the shared memory through which the proxy hands chores to that kernel (device/desk.h) */
#pragma once

#include "device/coll/plan.h"
#include "host/coll/hierarchy.h"
#include "host/core/job.h"
#include "transports/engine/net.h"

/* One PE's state during one collective. */
typedef struct fs_conductor {
    fs_job *job;
    const char *call;
    int team;
    fs_rank_map rank_map;
    fs_hierarchy hierarchy;
    fs_local_team near; /* the members on this node; in host memory even for a kernel */
    uint64_t tag;       /* of its messages */
    char *window;       /* FS_WINDOW_BYTES */
    fs_desk *desk;      /* NULL if the buffers are in host memory */
    fs_signature signature;
} fs_conductor;

/* conduct.c: the communication steps. */
void fs_conduct_send(const fs_conductor *c, int rank, const void *data, size_t bytes);
fs_tagged_message *fs_conduct_receive(const fs_conductor *c,
                                      int rank); /* the caller frees it; NULL on failure */
void fs_conduct_receive_into(const fs_conductor *c, int rank, void *data, size_t bytes);
void fs_conduct_barrier(fs_conductor *c);
void fs_conduct_sync_near(fs_conductor *c);
void fs_conduct_among_near(fs_conductor *c, fs_collective r); /* on host memory */

/* tree.c: reduces the windows of the node leaders. A node's leader is its first member, and only it calls
 * this. */
void fs_tree_reduce(const fs_conductor *c, fs_type type, fs_reduce_op op, size_t bytes);

/* chores.c: the steps that touch the program's buffers. Those that `give` read one, and those that `take`
 * write one; the other side is the window, or a near member's symmetric memory. */
void fs_chore_give(const fs_conductor *c, void *dest, const void *source, size_t bytes);
void fs_chore_take(const fs_conductor *c, void *dest, const void *source, size_t bytes);
void fs_chore_strided(const fs_conductor *c, fs_chore_kind kind, fs_strided_request r);
/* Reduces the near members' `source` into the window. */
void fs_chore_reduce(const fs_conductor *c, fs_plan p, const char *source, size_t bytes);
/* Like fs_chore_take, and then lets the kernel continue. Every collective ends with this. */
void fs_chore_end(const fs_conductor *c, void *dest, const void *source, size_t bytes);
void fs_chore_await_turn(const fs_conductor *c);
void fs_chore_fail(fs_job *job, fs_desk *desk, const fs_fault *fault);
/* Checks a symmetric range, and returns the address to pass to fs_conduct_on_near. */
char *fs_conduct_symmetric(const fs_conductor *c, const void *address, size_t bytes);
char *fs_conduct_on_near(const fs_conductor *c, const void *symmetric, int near_rank);
void fs_combine_into(fs_type type, fs_reduce_op op, char *result, const char *next, size_t bytes);

/* fs_pairwise (pairwise.c) runs the alltoalls, and fs_multi_node_run (multi_node.c) all other kinds. With
 * `anywhere`, the buffers need not be symmetric. Both return the algorithm that ran. */
fs_algorithm fs_multi_node_run(fs_conductor *c, fs_collective r, bool anywhere);
fs_algorithm fs_pairwise(fs_conductor *c, fs_collective r, bool anywhere);

/* A conductor for a collective's internal step on host memory, such as exchanging counts. */
static inline fs_conductor fs_conduct_on_host(const fs_conductor *c)
{
    fs_conductor on_host = *c;
    on_host.desk = NULL;
    return on_host;
}

/* conduct.c: runs the collective that a kernel has requested, on the proxy or one of its workers. */
void fs_conduct_for_kernel(fs_job *job, int team, unsigned kind);
void fs_conduct_exit_barrier(fs_job *job, const char *call);
/* On a thread that conducts for a kernel, passes the fault to that kernel, and returns true once the job has
 * failed. */
bool fs_conduct_forward_fault(fs_job *job, const fs_fault *fault);
