/* Collectives on host memory: the program's, and small ones for the runtime's own use. Their results mean
 * nothing once the job has failed. */
#pragma once

#include "host/core/job.h"

/* Collective. The program's calls. */
void fs_collective_barrier(fs_job *job, const char *call, int team, bool complete);
void fs_collective_run(fs_job *job, fs_call by, fs_collective r);

/* Collective. Returns every member's `mine`, in rank order, or NULL if the job has failed. The caller frees
 * the result. */
void *fs_collective_gather(fs_job *job, const char *call, int team, const void *mine, size_t bytes);
/* Collective reductions: bitwise AND, minimum, and whether `mine` is true on all members. */
void fs_collective_and(const char *call, int team, uint64_t *words, size_t count);
int fs_collective_least(const char *call, int team, int mine);
bool fs_collective_agree(fs_job *job, const char *call, int team, bool mine);
/* Collective. A barrier that does not complete outstanding operations. Returns whether the job goes on. */
bool fs_collective_sync(fs_job *job, const char *call, int team);
/* Collective. These run a sync, or `r`, as one step of a larger call. The members compare that call's
 * signature. */
bool fs_collective_sync_as(fs_job *job, const char *call, int team, fs_signature signature);
void fs_collective_step(const char *call, fs_signature signature, fs_collective r);

/* Collective. For the PEs of a job with far ones that exit without finalize. */
void fs_collective_exit_barrier(fs_job *job, const char *call);

void fs_trace_collective(fs_job *job, const char *call, fs_collective r, fs_algorithm algorithm);
