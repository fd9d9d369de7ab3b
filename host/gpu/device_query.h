/* Chooses the PE's GPU and queries it: which PEs share it, and whether its links support atomics. */
#ifndef FS_HOST_GPU_DEVICE_QUERY_H
#define FS_HOST_GPU_DEVICE_QUERY_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

void fs_gpu_choose(const char *call);      /* makes a context current if none is */
int fs_gpu_share(int device, int sharers); /* how many multiprocessors one PE can rely on */
uint64_t fs_gpu_query(const char *call);   /* collective; returns the memory of the job's smallest GPU */
/* Warns, once, if the thread's current GPU is not this PE's. */
void fs_gpu_check_current(const char *call);

#pragma GCC visibility pop

#endif
