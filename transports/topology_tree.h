/* Finds how near this host's GPUs are to its RDMA ports in the PCI tree. */
#pragma once

#include "transports/topology.h"

enum { FS_TOPOLOGY_GPUS = 64 };

typedef struct fs_topology_gpu {
    char address[sizeof((fs_locality *)0)->gpu];
    uint8_t nearness[FS_MOST_PORTS]; /* of each port; higher is nearer, and 0 if it is not in the tree */
} fs_topology_gpu;

/* Fills in the GPUs, in any order, and returns their number: 0 if hwloc cannot be used. */
int fs_topology_read_tree(const char *const *devices, int count, fs_topology_gpu gpus[FS_TOPOLOGY_GPUS]);
