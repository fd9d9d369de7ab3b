/* Connects the GPU to the network: the ring that kernels post to, staging, and GPUDirect RDMA where all PEs
 * have it. */
#ifndef FS_HOST_REMOTE_CONNECT_GPU_H
#define FS_HOST_REMOTE_CONNECT_GPU_H

#include "host/core/state.h"

#pragma GCC visibility push(hidden)

/* The first and the third are collective. */
bool fs_network_query_gpu(const char *call); /* whether the heap is to be RDMA-capable */
void fs_network_open_gpu(const char *call, fs_view *view);
void fs_network_grow_gpu(const char *call, char *address, size_t bytes, bool for_rdma);
void fs_network_log_gpu(const char *call);

#pragma GCC visibility pop

#endif
