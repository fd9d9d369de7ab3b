/* Chooses NICs. Each PE applies the same rules on its own, without communication. */
#include "transports/topology.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

bool fs_topology_has_rdma(void)
{
    glob_t devices;
    const bool found = glob("/sys/class/infiniband/*", GLOB_NOSORT, NULL, &devices) == 0;
    globfree(&devices);
    return found;
}

bool fs_topology_allows(const char *list, const char *device, int port)
{
    char name[96];
    const bool excludes = !*list || *list == '^';
    list += *list == '^';
    list += *list == '='; /* how NCCL's lists ask for whole names */
    snprintf(name, sizeof name, "%s:%d", device, port);
    return excludes != (fs_names_find(list, device, true) >= 0 || fs_names_find(list, name, true) >= 0);
}

static int by_address(const void *a, const void *b)
{
    return strcmp(((const fs_topology_gpu *)a)->address, ((const fs_topology_gpu *)b)->address);
}

/* Returns the index of this PE's GPU, or -1 if it is not in the tree. */
static int find_gpu(const fs_topology_gpu *gpus, int n_gpus, const fs_locality *locality)
{
    if (n_gpus > 0 && !locality->gpu[0])
        return locality->index % n_gpus;
    for (int gpu = 0; gpu < n_gpus; gpu++)
        if (strcasecmp(gpus[gpu].address, locality->gpu) == 0)
            return gpu;
    return -1;
}

/* Returns the mask of the ports in `among` that are nearest to the GPU. */
static uint32_t nearest_ports(const fs_topology_gpu *gpu, uint32_t among)
{
    uint32_t ports = 0;
    int best = 0;
    for (int port = 0; port < FS_MOST_PORTS; port++) {
        if (!(among >> port & 1) || gpu->nearness[port] < best)
            continue;
        ports = (gpu->nearness[port] > best ? 0 : ports) | 1U << port;
        best = gpu->nearness[port];
    }
    return ports;
}

/* This PE's rank among the PEs that have the same nearest ports. A PE does not know the other PEs' GPUs. With
 * at least as many PEs as GPUs, it assumes that all GPUs are in use, and ranks by GPU. With fewer, it uses
 * its index on the host. */
static int rank_among_sharers(const fs_topology_gpu *gpus, int n_gpus, int mine, uint32_t ports,
                              const fs_locality *locality)
{
    if (locality->count < n_gpus)
        return locality->index;
    int gpus_sharing = 0, before = 0;
    for (int gpu = 0; gpu < n_gpus; gpu++)
        if (nearest_ports(&gpus[gpu], ports) == nearest_ports(&gpus[mine], ports)) {
            gpus_sharing++;
            before += gpu < mine;
        }
    /* PEs that share GPUs take them in blocks (0, 0, 1, 1) or round-robin (0, 1, 0, 1). */
    const int pes_per_gpu = (locality->count + n_gpus - 1) / n_gpus;
    const bool round_robin = locality->index % n_gpus == mine;
    return before + gpus_sharing * (round_robin ? locality->index / n_gpus : locality->index % pes_per_gpu);
}

void fs_topology_rank(const char *const *devices, int count, const fs_locality *locality, int *order)
{
    static const fs_topology_gpu unknown_gpu;
    fs_topology_gpu gpus[FS_TOPOLOGY_GPUS];
    for (; count > FS_MOST_PORTS; count--)
        order[count - 1] = count - 1;
    const int n_gpus = count > 1 && !locality->ignores_gpu ? fs_topology_read_tree(devices, count, gpus) : 0;
    qsort(gpus, (size_t)n_gpus, sizeof *gpus, by_address); /* CUDA's order, for GPUs of one model */
    const int mine = find_gpu(gpus, n_gpus, locality);
    uint32_t left = (uint32_t)((UINT64_C(1) << count) - 1);
    const int rank =
        n_gpus == 0 || mine < 0 ? locality->index : rank_among_sharers(gpus, n_gpus, mine, left, locality);
    while (left) {
        const uint32_t equals = nearest_ports(mine < 0 ? &unknown_gpu : &gpus[mine], left);
        const int size = __builtin_popcount(equals);
        for (int port = 0, place = size - rank % size; port < count; port++)
            if (equals >> port & 1)
                order[place++ % size] = port;
        order += size;
        left &= ~equals;
    }
}

typedef enum route { NO_ROUTE, MAYBE_ONE_LINK, MAYBE_ROUTED, ONE_SUBNET } route;

static route route_between(const fs_port_location *a, const fs_port_location *b)
{
    const bool shared =
        fs_subnet_holds(&a->subnet, b->subnet.address) && fs_subnet_holds(&b->subnet, a->subnet.address);
    /* Crossing an InfiniBand router takes a path record, which only the subnet manager has. */
    if (a->is_infiniband || b->is_infiniband)
        return a->is_infiniband && b->is_infiniband && shared ? ONE_SUBNET : NO_ROUTE;
    if (fs_subnet_is_ipv4(a->subnet.address) != fs_subnet_is_ipv4(b->subnet.address))
        return NO_ROUTE;
    /* Every link has the link-local subnet, so sharing it proves nothing; and no router carries it. */
    const bool a_local = fs_subnet_is_link_local(a->subnet.address);
    const bool b_local = fs_subnet_is_link_local(b->subnet.address);
    if (a_local || b_local)
        return a_local && b_local ? MAYBE_ONE_LINK : NO_ROUTE;
    return shared ? ONE_SUBNET : MAYBE_ROUTED;
}

bool fs_topology_pair(const fs_port_location *mine, int my_count, const fs_port_location *theirs,
                      int their_count, int *my_index, int *their_index)
{
    route best = NO_ROUTE;
    for (int i = 0; i < my_count; i++)
        for (int j = 0; j < their_count; j++) {
            const route found = route_between(&mine[i], &theirs[j]);
            if (found > best) {
                best = found;
                *my_index = i;
                *their_index = j;
            }
        }
    return best != NO_ROUTE;
}
