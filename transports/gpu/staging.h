/* Moves bytes between pinned host memory and this PE's GPU heap, whatever its kernels and its threads are
 * doing: it works in a CUDA context of its own, and never needs a multiprocessor.
 *
 * One thread calls at a time, though not always the same one, and its current context and capture mode are
 * left as they were. Nothing waits, except for room in the driver's queue, which drains by itself. A failed
 * copy or mark fails all later ones. Functions that return int give 0, or -1 with the error filled in. */
#pragma once

#include "util/cuda.h"

typedef struct fs_staging fs_staging;

/* Each lane works in order: a kernel that sees a write of the inbound lane also sees all earlier ones. */
typedef enum fs_lane { FS_INBOUND, FS_OUTBOUND, FS_LANES } fs_lane;

int fs_staging_open(fs_staging **out, const fs_cuda *cuda, int device, fs_error *error);
/* Waits for unfinished work, and unpins. The driver makes it wait for the application's kernels too. */
void fs_staging_close(fs_staging *self);

/* At set-up. Only such memory can be the host side of a copy. */
int fs_staging_pin(fs_staging *self, void *host, size_t bytes, fs_error *error);

/* At set-up. Gives staging FS_STAGING_SPARE_BYTES to scribble on, in the heap below all that it will write.
 * Without them a write of one byte, or of two aligned ones, can wait for a time slice of the GPU. */
enum { FS_STAGING_SPARE_BYTES = 2 };
void fs_staging_set_scratch(fs_staging *self, void *spare);

/* On the inbound lane. Any length and alignment; an aligned write of up to 8 bytes lands whole. `host` must
 * stay as it is until a later mark has passed. */
int fs_staging_write(fs_staging *self, void *gpu, const void *host, size_t bytes, fs_error *error);
/* `host` is staging's, and no source for a write, until fs_staging_passed has returned 1 for a later mark. */
int fs_staging_read(fs_staging *self, fs_lane which, void *host, const void *gpu, size_t bytes,
                    fs_error *error);

/* Writes and reads may be held back until the lane's next mark. Marks grow, from 1. */
int fs_staging_mark(fs_staging *self, fs_lane which, uint64_t *mark, fs_error *error);
/* Returns 1 if all work before the mark is done, 0 if not yet, or -1 if it failed. It is cheap. */
int fs_staging_passed(fs_staging *self, fs_lane which, uint64_t mark, fs_error *error);

/* GPUDirect RDMA: shows kernels what a NIC has written to the GPU, before any later inbound write. */
int fs_staging_flush_rdma(fs_staging *self, fs_error *error);
