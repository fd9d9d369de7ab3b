/* The listener's record of a job: its ranks, and the exchange that they are in. Nothing here blocks. */
#pragma once

#include "bootstrap/uid_wire.h"

typedef struct fs_uid_job fs_uid_job;

/* Returns NULL if out of memory. A failed job waits `timeout_ms` for missing ranks, to tell them the
 * cause. */
fs_uid_job *fs_uid_job_create(int size, int timeout_ms);
void fs_uid_job_destroy(fs_uid_job *job);

/* Takes over a connection that has proved the secret. Needs 0 <= rank < size. */
void fs_uid_job_admit(fs_uid_job *job, int fd, int rank, int size, bool in_maker, const char *host);

/* Fails a job that still lacks ranks. `cause` is an errno. */
void fs_uid_job_cannot_admit(fs_uid_job *job, int cause);

/* Fills in at most one poll entry per rank, and returns their number. Lowers `deadline` to the job's own if
 * that is earlier. */
size_t fs_uid_job_watch(fs_uid_job *job, struct pollfd *watched, uint64_t *deadline);

/* Acts on what poll said of those entries. */
void fs_uid_job_serve(fs_uid_job *job, const struct pollfd *watched);

bool fs_uid_job_is_over(const fs_uid_job *job);
