/* Calls the roll: finds out what each of some PEs is doing. */
#ifndef FS_HOST_WATCHDOG_STATUS_QUERY_H
#define FS_HOST_WATCHDOG_STATUS_QUERY_H

#include "host/core/state.h"
#include "host/watchdog/long_waits.h"
#include "transports/engine/net.h"

#pragma GCC visibility push(hidden)

typedef enum fs_state {
    FS_UNHEARD, /* its answer was to come through a PE that is silent */
    FS_SILENT,
    FS_LEFT,
    FS_RUNNING,
    FS_PERHAPS_WAITING, /* it may also be working */
    FS_WAITING,
    FS_WAITING_IN_TEAM
} fs_state;

typedef struct fs_peer_status {
    fs_state state;
    uint32_t age; /* of its oldest wait, or of its exit */
} fs_peer_status;

typedef struct fs_status_query fs_status_query;
/* Asks a team's members, and hushes those in its collective; or for -1, asks and hushes all PEs. */
fs_status_query *fs_query_start(int team, fs_hang_kind matter);
bool fs_query_is_over(const fs_status_query *roll);
fs_peer_status fs_query_result(const fs_status_query *roll, int pe); /* for a member */
void fs_query_free(fs_status_query *roll);
fs_peer_status fs_query_of_near(int alias, int team);
void fs_query_mark_left(fs_control_block *theirs);
void fs_query_serve(const fs_tagged_message *note);
void fs_query_publish(const fs_long_wait *waits, int count,
                      uint32_t idle_rounds); /* these two once a round */
void fs_query_answer(void);
void fs_query_close(void);

#pragma GCC visibility pop

#endif
