/* Asks a set of PEs what each is waiting for. Used by the hang detector. */
#pragma once

#include "host/core/job.h"
#include "host/core/long_waits.h"
#include "transports/engine/net.h"

typedef enum fs_state {
    FS_NOT_ASKED, /* its answer was to come through a PE that is silent */
    FS_SILENT,
    FS_EXITED,
    FS_RUNNING,
    FS_PERHAPS_WAITING, /* it may also be working */
    FS_WAITING,
    FS_WAITING_IN_TEAM
} fs_state;

typedef struct fs_peer_status {
    fs_state state;
    uint32_t age; /* in ticks, of its oldest wait or of its exit */
} fs_peer_status;

typedef struct fs_status_query fs_status_query;
/* Asks a team's members, and suppresses the queries of those that wait in its collective. If `team` is -1,
 * asks and suppresses all PEs. */
fs_status_query *fs_query_start(fs_job *job, int team, fs_hang_kind kind);
bool fs_query_is_over(fs_job *job, const fs_status_query *query);
fs_peer_status fs_query_result(fs_job *job, const fs_status_query *query, int pe); /* for a member */
void fs_query_free(fs_job *job, fs_status_query *query);
fs_peer_status fs_query_of_near(fs_job *job, int local_index, int team);
void fs_query_serve(fs_job *job, const fs_tagged_message *message);
void fs_query_publish(fs_job *job, const fs_long_wait *waits, int count,
                      uint32_t idle_ticks); /* once per tick, as is fs_query_answer */
void fs_query_answer(fs_job *job);
