/* Chooses the PE's GPU, and finds what it can count on there: who shares it, and what its links can do. */
#ifndef FS_HOST_GPU_DEVICE_QUERY_H
#define FS_HOST_GPU_DEVICE_QUERY_H

#include "host/core/state.h"

#pragma GCC visibility push(hidden)

void fs_gpu_choose(const char *call);      /* makes a context current if none is */
int fs_gpu_share(int device, int sharers); /* the multiprocessors that a PE can count on */
uint64_t fs_gpu_query(const char *call);   /* collective; returns the memory of the job's smallest GPU */
void fs_gpu_check_current(const char *call);

#pragma GCC visibility pop

#endif
