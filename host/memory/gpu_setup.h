/* Sets up the PE's GPU, grows its heap, and tears it down. */
#pragma once

#include "host/core/job.h"

/* Collective. These return false if the job has failed. */
bool fs_gpu_set_up(fs_job *job, const char *call);
bool fs_gpu_set_up_to_allocate(fs_job *job, const char *call);

/* Collective. Sets up the GPUs if every PE has chosen one, or if another PE needs its own now. */
void fs_gpu_set_up_if_chosen(fs_job *job, const char *call);
/* Collective. Precedes each barrier of all PEs on the host. */
void fs_gpu_before_barrier(fs_job *job, const char *call);

/* Collective. Grows the heap to at least `size` bytes. Returns false if a GPU has no room. */
bool fs_gpu_grow(fs_job *job, const char *call, uint64_t size);
/* Adds `bytes` of address space to the heap's end, and tells the network and the kernels. */
void fs_gpu_extend(fs_job *job, const char *call, size_t bytes, bool for_rdma);

void fs_gpu_close(fs_job *job, const char *call);
