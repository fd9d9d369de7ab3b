/* Brings together the members of a team that has no parent, in a job with far PEs. */
#ifndef FS_HOST_TEAM_RENDEZVOUS_H
#define FS_HOST_TEAM_RENDEZVOUS_H

#include "host/core/state.h"
#include "transports/engine/net.h"

#pragma GCC visibility push(hidden)

/* Teams whose members do not know each other. Returns the slots that are free on all
 * of them. */
void fs_rendezvous_join(const char *call, int host, uint64_t id, int size, int index, int *members,
                        uint64_t *mask);
void fs_rendezvous_serve(const fs_tagged_message *note);
void fs_rendezvous_close(void);

#pragma GCC visibility pop

#endif
