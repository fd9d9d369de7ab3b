/* Small collectives for the runtime's own use, on any host memory, and the names that logs give to
 * collectives and algorithms. */
#ifndef FS_HOST_COLL_COLLECTIVES_H
#define FS_HOST_COLL_COLLECTIVES_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

/* Collective. Returns every member's `mine`, in rank order. The caller frees the result. */
void *fs_collective_gather(const char *call, int team, const void *mine, size_t bytes);
/* Collective reductions: bitwise AND, minimum, and whether `mine` is true on all members. */
void fs_collective_and(const char *call, int team, uint64_t *words, size_t count);
int fs_collective_least(const char *call, int team, int mine);
bool fs_collective_agree(const char *call, int team, bool mine);
/* Collective. A barrier that does not complete outstanding operations. */
void fs_collective_sync(const char *call, int team);
/* Collective. These run a sync, or `r`, as one step of a larger call. The members compare that call's
 * signature. */
void fs_collective_sync_as(const char *call, int team, fs_signature signature);
void fs_collective_step(const char *call, fs_signature signature, fs_collective r);
const char *fs_collective_name(fs_collective_kind kind);
const char *fs_algorithm_name(fs_algorithm algorithm);
void fs_trace_collective(const char *call, fs_collective r, fs_algorithm algorithm);

#pragma GCC visibility pop

#endif
