/* Finds the member of a host collective that has exited without making the call. */
#include "host/watchdog/sequence_check.h"
#include "device/address.h"
#include "device/team.h"
#include "host/core/failure.h"
#include "host/core/locality.h"
#include "host/core/platform.h"
#include "host/watchdog/liveness.h"

_Thread_local fs_current_collective fs_in_collective;

static bool is_gone(const fs_team *mine, int local_index)
{
    const fs_team *theirs = (const fs_team *)fs_on_pe(mine, local_index);
    if (!fs_has_ended(local_index) && !fs_control_block_of(local_index)->has_left) /* pairs with failure.c */
        return false;
    /* Their slot may not be this team's any more. */
    return fs_load(&theirs->head.size, 4) == (uint64_t)mine->head.size &&
           fs_load(&theirs->calls_begun, 4) == mine->head.calls_ended;
}

void fs_sequence_blame_exit(const char *call, int pe)
{
    fs_fatal_stuck(call, pe,
                   "%s has exited without making this call, so it would wait for ever. All members of "
                   "a team must make each of its collectives, and all PEs call finalize or none does.",
                   fs_pe_name(pe).text);
}

/* This PE is in teardown, waiting for all the others to get there. One whose process has ended never will. */
static void check_teardown(void)
{
    const fs_team *near = &fs_host_view.teams[FS_TEAM_SHARED];
    for (int rank = 0; rank < near->head.size; rank++)
        if (fs_has_ended(near->members[rank]) && !fs_control_block_of(near->members[rank])->has_torn_down)
            fs_fatal("exit",
                     "%s has ended without waiting for the others, as a job across nodes must: it failed, "
                     "was killed or called _exit. Look for the cause in its output.",
                     fs_pe_name(fs_pe_of_local_index(near->members[rank])).text);
}

void fs_sequence_check(void)
{
    const fs_current_collective wait = fs_in_collective;
    if (fs_rt.control_block && fs_rt.control_block->has_left)
        check_teardown();
    if (!wait.call)
        return;
    const fs_team *team = &fs_host_view.teams[wait.team];
    for (int rank = 0; rank < team->head.size; rank++)
        if (is_gone(team, team->members[rank]))
            fs_sequence_blame_exit(wait.call, fs_pe_of_local_index(team->members[rank]));
}
