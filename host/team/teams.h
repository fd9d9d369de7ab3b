/* The table of teams: reserves slots, and sets up a team in one. A team's number is its slot's index. */
#ifndef FS_HOST_TEAM_TEAMS_H
#define FS_HOST_TEAM_TEAMS_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

void fs_teams_open(const char *call);
/* The team's own stream, for work that is on none of the program's streams. */
void *fs_teams_stream(const char *call, int team);
void fs_teams_copy_to_gpu(const char *call);
void fs_teams_close(const char *call);
void fs_teams_release(void);
/* Sets a bit in `mask` for each slot that is free on this PE. */
void fs_teams_free_slots(uint64_t *mask);
/* Reserves the slot. Returns whether it was free. */
bool fs_teams_claim(int team);
void fs_teams_unclaim(int team);
/* Whether a slot can describe these members: they are evenly spaced, or few enough to list. */
bool fs_teams_can_hold(const int *members, int size);
void fs_teams_activate(const char *call, int team, const int *members, int size, int rank, int contexts);

#pragma GCC visibility pop

#endif
