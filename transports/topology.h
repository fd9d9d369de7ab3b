/* Chooses NICs: the one nearest a PE's GPU, and the pair of ports that joins two hosts. */
#pragma once

#include "transports/transport.h"

enum { FS_MOST_PORTS = 32 };

/* Whether the kernel lists an RDMA device, whether or not it works. */
bool fs_topology_has_rdma(void);

/* Whether FARSIDE_HCA_LIST allows a port. The list is "" for all, or "mlx5_0,mlx5_1:2" for those devices and
 * ports; a leading "^" allows all others. */
bool fs_topology_allows(const char *list, const char *device, int port);

/* Whether FARSIDE_HCA_LIST asks for particular ports, and so rules out falling back to TCP. */
static inline bool fs_topology_names_ports(const char *hcas)
{
    return hcas[0] && hcas[0] != '^';
}

/* Orders `count` ports, given by the names of their RDMA devices, from best to worst for this PE: the nearest
 * to its GPU first, with the host's PEs spread over equally near ones. `order` gets their indices. While the
 * GPU is not known, it is assumed to be `locality->index` modulo the host's number of GPUs. Without hwloc,
 * all ports are equally near. */
void fs_topology_rank(const char *const *devices, int count, const fs_locality *locality, int *order);

/* A port's link layer and subnet, which hosts exchange to choose a pair of ports. */
typedef struct fs_port_location {
    uint8_t is_infiniband;
    fs_subnet subnet; /* RoCE: the GID's IP address and its network. InfiniBand: the GID, and 64 bits. */
} fs_port_location;

/* Picks the ports for an endpoint, from two lists that are each in order of preference. Ports of one subnet
 * are preferred, as they may be cabled to each other and nothing else. Returns false if none can be joined.
 */
bool fs_topology_pair(const fs_port_location *mine, int my_count, const fs_port_location *theirs,
                      int their_count, int *my_index, int *their_index);

enum { FS_TOPOLOGY_GPUS = 64 };

typedef struct fs_topology_gpu {
    char address[sizeof((fs_locality *)0)->gpu];
    uint8_t nearness[FS_MOST_PORTS]; /* of each port; higher is nearer, and 0 if it is not in the tree */
} fs_topology_gpu;

/* Fills in the GPUs of the PCI tree, in any order, and returns their number: 0 if hwloc cannot be used. */
int fs_topology_read_tree(const char *const *devices, int count, fs_topology_gpu gpus[FS_TOPOLOGY_GPUS]);
