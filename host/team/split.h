/* Makes teams: the members agree on who they are, and on a slot that is free on all of them. */
#ifndef FS_HOST_TEAM_SPLIT_H
#define FS_HOST_TEAM_SPLIT_H

#include "host/core/state.h"

#pragma GCC visibility push(hidden)

/* Returns the team, or -1 if no slot is free. All members name the same `host`, any PE of
 * the job.
 */
int fs_teams_join(const char *call, int host, uint64_t id, int size, int index, int contexts);
typedef struct fs_joiner {
    int pe, size, index;
} fs_joiner;
/* Enters a PE among the `size` members that PE `first` has spoken of. */
void fs_teams_enrol(const char *call, int *members, int size, int first, fs_joiner applicant);

#pragma GCC visibility pop

#endif
