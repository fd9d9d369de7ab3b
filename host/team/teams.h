/* The table of teams. */
#ifndef FS_HOST_TEAM_TEAMS_H
#define FS_HOST_TEAM_TEAMS_H

#include "host/core/state.h"

#pragma GCC visibility push(hidden)

void fs_teams_open(const char *call);
void *fs_teams_stream(const char *call, int team); /* for its work that is on no stream of the program's */
void fs_teams_copy_to_gpu(const char *call);
void fs_teams_close(const char *call);
void fs_teams_release(void);
void fs_teams_free_slots(uint64_t *mask);
bool fs_teams_claim(int team);
void fs_teams_unclaim(int team);
bool fs_teams_can_hold(const int *members, int size);
void fs_teams_activate(const char *call, int team, const int *members, int size, int rank, int contexts);

#pragma GCC visibility pop

#endif
