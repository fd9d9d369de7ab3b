/* Collectives from the host. */
#ifndef FS_HOST_COLL_COLLECTIVES_H
#define FS_HOST_COLL_COLLECTIVES_H

#include "host/core/state.h"

#pragma GCC visibility push(hidden)

/* For the runtime's own use, on any host memory */
void *fs_collective_gather(const char *call, int team, const void *mine,
                           size_t bytes); /* the caller frees it */
void fs_collective_and(const char *call, int team, uint64_t *words, size_t count);
int fs_collective_least(const char *call, int team, int mine);
bool fs_collective_agree(const char *call, int team, bool mine);
void fs_collective_sync(const char *call, int team);
void fs_collective_sync_as(const char *call, int team,
                           fs_signature signature); /* a sync that stands for that call */
void fs_collective_step(const char *call, fs_signature signature,
                        fs_collective r); /* and a collective that does */
const char *fs_collective_name(fs_collective_kind kind);
const char *fs_algorithm_name(fs_algorithm algorithm);
void fs_trace_collective(const char *call, fs_collective r, fs_algorithm algorithm);

#pragma GCC visibility pop

#endif
