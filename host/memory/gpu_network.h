/* Connects the GPU to the network: the kernels' request FIFO, staging through host memory, and GPUDirect RDMA
 * if all PEs have it. */
#pragma once

#include "host/core/job.h"

/* Collective. Returns whether the GPU heap must be allocated as RDMA-capable. */
bool fs_network_query_gpu(fs_job *job, const char *call);
bool fs_network_open_gpu(fs_job *job, const char *call, fs_device_state *state);
/* Collective. Adds a range of the GPU heap to the network. */
void fs_network_grow_gpu(fs_job *job, const char *call, char *address, size_t bytes, bool for_rdma);
/* Collective. Returns whether channels can have their slots in this GPU memory. */
bool fs_network_add_gpu_slots(fs_job *job, const char *call, char *address, size_t bytes);
void fs_network_log_gpu(fs_job *job, const char *call);
