/* Finds the members of a team that has no parent, in a job with far PEs. */
#pragma once

#include "host/core/job.h"
#include "transports/engine/net.h"

/* Collective over the new team, whose members do not know each other yet. Fills `members` with their PEs, and
 * `mask` with the team slots that are free on all of them. */
void fs_rendezvous_join(fs_job *job, const char *call, int host, uint64_t id, int size, int index,
                        int *members, uint64_t *mask);
/* Handles a member's request, on the PE that the members named as `host`. */
void fs_rendezvous_serve(fs_job *job, const fs_tagged_message *message);
void fs_rendezvous_close(fs_job *job);
