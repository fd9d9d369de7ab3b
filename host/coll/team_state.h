/* What the host keeps for each team, beside the symmetric fs_team. */
#pragma once

#include "host/coll/launch_plan.h"
#include "host/coll/stream_order.h"
#include "host/core/job.h"

/* Memory that kernels can reach, at an address of their own. */
typedef struct fs_pinned_range {
    char *on_host, *on_gpu;
    size_t bytes;
} fs_pinned_range;

/* What a team that spans nodes needs (far_team.c). Ports and pinned memory stay with the team's slot until
 * finalize, since peers keep their keys, and unpinning would wait for running kernels. */
typedef struct fs_far_state {
    fs_port host_port, gpu_port;
    fs_port *transfer_ports;
    int transfer_port_count;
    void *host_tables;
    fs_pinned_range gpu_tables;
    fs_far_team of_gpu; /* a copy, for launches; it owns its hierarchy */
} fs_far_state;

typedef struct fs_team_state {
    int contexts;
    bool on_streams;       /* work may still be queued on a stream of the program's */
    void *stream;          /* for host collectives on GPU memory */
    fs_team_head gpu_head; /* this and the next: copies of the GPU's, whose near members may be fewer */
    int32_t *gpu_members;
    fs_far_state far;
    _Atomic uint64_t active_set; /* the id of the set that the team is kept for */
    fs_stream_order order;
} fs_team_state;

static inline int fs_team_wide_area(const fs_job *job, int team)
{
    return fs_wide_area_of(team, job->gpu.near.count < job->state.n_pes);
}

/* The most that a collective takes. */
static inline unsigned fs_team_blocks(const fs_job *job, int team)
{
    return team < FS_BUILT_IN_TEAMS ? job->gpu.blocks : job->gpu.team_blocks;
}

/* PEs that share a GPU have no room for two grids each. A communicator runs only one at a time. */
static inline bool fs_job_takes_first_pool(const fs_job *job)
{
    return job->gpu.sharers > 1 || job->communicator;
}
