/* Starts a multi-node collective, for the host or for a kernel, and implements the barrier between nodes.
 * conduct.h defines conductor, chore and desk. */
#include "host/coll/conduct.h"
#include "device/coll/select.h"
#include "host/check/bounds.h"
#include "host/coll/collectives.h"
#include "host/coll/team_state.h"
#include "host/core/platform.h"
#include "host/remote/remote_rma.h"

#include <stdlib.h>

static _Thread_local fs_desk *served_desk;

/* Kernels' collectives have their own slot in host memory, since the host may run one concurrently. */
static fs_conductor conductor(fs_job *job, const char *call, int team, bool for_kernel)
{
    fs_team *slot = &job->state.teams[for_kernel ? job->state.max_teams + team : team];
    return (fs_conductor){job,
                          call,
                          team,
                          job->state.teams[team].rank_map,
                          job->teams[team].hierarchy,
                          {slot, slot->head, call, 0, 0},
                          (uint64_t)team | (for_kernel ? FS_TAG_KERNELS : 0),
                          for_kernel ? job->teams[team].windows.pinned : job->teams[team].windows.plain,
                          for_kernel ? &job->gpu.fifo->desks[team] : NULL,
                          {0}};
}

/* For a host call, which has already entered its team's slot and stored its signature there. */
static fs_conductor conductor_for_host(fs_job *job, const char *call, int team)
{
    fs_conductor c = conductor(job, call, team, false);
    c.signature = c.near.team->signature;
    c.near.hash = fs_signature_hash(c.signature);
    return c;
}

static int pe_of(const fs_conductor *c, int rank)
{
    return fs_rank_map_pe(c->rank_map, c->team, rank);
}

void fs_conduct_send(const fs_conductor *c, int rank, const void *data, size_t bytes)
{
    fs_far_send(c->job, c->call, pe_of(c, rank), c->tag, data, bytes);
}

fs_tagged_message *fs_conduct_receive(const fs_conductor *c, int rank)
{
    return fs_far_await(c->job, c->call, pe_of(c, rank), (uint32_t)c->tag);
}

void fs_conduct_receive_into(const fs_conductor *c, int rank, void *data, size_t bytes)
{
    fs_tagged_message *message = fs_conduct_receive(c, rank);
    if (message && bytes > 0)
        memcpy(data, message->data, bytes);
    free(message);
}

/* Reloads the team's header, since a step on host memory may have run on a copy of the conductor. */
void fs_conduct_sync_near(fs_conductor *c)
{
    fs_local_team_reload(&c->near);
    fs_local_team_sync(FS_THREAD, &c->near);
}

void fs_conduct_among_near(fs_conductor *c, fs_collective r)
{
    fs_local_team_reload(&c->near);
    if (c->near.head.size > 1)
        fs_ll(FS_THREAD, &c->near, fs_plan_of(r));
}

void fs_conduct_barrier(fs_conductor *c)
{
    fs_conduct_sync_near(c);
    if (c->near.head.rank == 0)
        fs_tree_reduce(c, FS_TYPE(FS_UNSIGNED, 1), FS_OR, 0);
    fs_conduct_sync_near(c);
}

static void run(fs_job *job, fs_conductor *c, fs_collective r, bool anywhere)
{
    const bool is_pairwise = r.kind == FS_ALLTOALL || r.kind == FS_ALLTOALLS || r.kind == FS_ALLTOALLV;
    const fs_algorithm algorithm = (is_pairwise ? fs_pairwise : fs_multi_node_run)(c, r, anywhere);
    if (algorithm == FS_AUTOMATIC || (anywhere && !c->desk)) /* nothing moved, or it was the runtime's own */
        return;
    __atomic_store_n(&c->near.team->ran[r.kind][algorithm], 1, __ATOMIC_RELAXED);
    fs_trace_collective(job, c->call, r, algorithm);
}

void fs_far_barrier(fs_caller by, int team, bool complete)
{
    fs_job *job = fs_current_job;
    fs_conductor c = conductor_for_host(job, by.call, team);
    if (complete)
        fs_far_quiet(by.call);
    fs_conduct_barrier(&c);
}

void fs_far_run(fs_caller by, fs_collective_kind kind, fs_collective r, bool anywhere)
{
    fs_job *job = fs_current_job;
    (void)kind;
    fs_conductor c = conductor_for_host(job, by.call, r.team);
    run(job, &c, r, anywhere);
}

/* The kernel already holds the team's ticket, and can begin its next call before the proxy has returned from
 * this one. */
static void enter_for_kernel(fs_conductor *c, uint64_t root_source)
{
    c->near.team->calls_begun = ++c->near.team->head.calls_ended;
    c->near.ticket = c->near.head.calls_ended;
    fs_local_team_enter(FS_THREAD, &c->near, c->signature, root_source);
}

void fs_conduct_for_kernel(fs_job *job, int team, unsigned kind)
{
    fs_conductor c = conductor(job, "a kernel's collective", team, true);
    fs_chore_await_turn(&c); /* the request in the FIFO can arrive before the turn does */
    if (fs_job_has_failed(job))
        return;
    served_desk = c.desk;
    if (kind == FS_FAR_COLLECTIVE) {
        const fs_collective r = c.desk->request;
        if (fs_bounds_is_on(job))
            fs_bounds_buffers(job, c.call, r);
        c.signature = fs_signature_of(r.kind, c.desk->anywhere ? FS_ON_ANY : FS_ON_SYMMETRIC, r);
        enter_for_kernel(&c, fs_root_source(r.kind, r));
        run(job, &c, r, c.desk->anywhere);
    } else {
        c.signature = fs_signature_of_barrier(FS_ON_SYMMETRIC, kind == FS_FAR_BARRIER);
        enter_for_kernel(&c, 0);
        if (kind == FS_FAR_BARRIER)
            fs_far_complete(job, c.call);
        fs_conduct_barrier(&c);
        fs_chore_end(&c, NULL, NULL, 0);
    }
    served_desk = NULL;
}

bool fs_conduct_forward_fault(fs_job *job, const fs_fault *fault)
{
    if (served_desk)
        fs_chore_fail(job, served_desk, fault);
    return served_desk != NULL;
}

/* This must not match one of the program's barriers, so it has its own tag and slot. The shared team has the
 * world's near members and never spans nodes, so its slot for kernels is free for this. */
void fs_conduct_exit_barrier(fs_job *job, const char *call)
{
    fs_conductor c = conductor(job, call, FS_TEAM_WORLD, false);
    c.near.team = &job->state.teams[job->state.max_teams + FS_TEAM_SHARED];
    c.tag = FS_TAG_EXIT;
    fs_conduct_barrier(&c);
}
