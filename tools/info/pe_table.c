/* Gathers the peer info of every PE. The API does not tell which transport and NIC a PE has, so each PE opens
 * the transport once more, with the same locality. */
#include "tools/info/pe_table.h"

#include "tools/info/trial.h"

#include <shmemx.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_ROWS = 32 };

typedef bool peer_predicate(const fs_info_peer *a, const fs_info_peer *b);

static bool share_a_gpu(const fs_info_peer *a, const fs_info_peer *b)
{
    return memcmp(a->uuid, b->uuid, sizeof a->uuid) == 0;
}

static bool share_a_nic(const fs_info_peer *a, const fs_info_peer *b)
{
    return strcmp(a->nic, b->nic) == 0;
}

static bool share_nothing(const fs_info_peer *a, const fs_info_peer *b)
{
    return a == b;
}

/* The extra entry after the last PE's holds this PE's own info. */
static void gather_peers(const fs_info_pe_table *r)
{
    shmem_barrier_all();
    shmem_fcollectmem(SHMEM_TEAM_WORLD, r->peers, &r->peers[r->pes], sizeof *r->peers);
}

static int lowest_near_pe(const void *symmetric)
{
    int pe = 0;
    while (!shmem_ptr(symmetric, pe))
        pe++;
    return pe;
}

static void summarise_peers(fs_info_pe_table *r)
{
    r->uses_gpus = r->is_one_host = true;
    for (int pe = 0; pe < r->pes; pe++) {
        while (strcmp(r->peers[r->hosts[pe]].host, r->peers[pe].host) != 0)
            r->hosts[pe]++;
        r->uses_gpus &= r->peers[pe].has_gpu;
        r->is_networked |= r->peers[pe].group != 0;
        r->is_one_host &= r->hosts[pe] == 0;
    }
}

/* The library chooses the GPU at the first allocation, and leaves its context current. */
static void take_gpu(const fs_info_gpus *gpus, fs_info_peer *mine)
{
    shmem_free(fs_info_allocate_symmetric(1, true));
    fs_cuda_current_device(gpus->cuda, &mine->gpu);
    fs_cuda_uuid(gpus->cuda, mine->gpu, mine->uuid);
    mine->has_mps = fs_cuda_has_mps(gpus->cuda, mine->gpu);
}

static void find_nic(const fs_info_pe_table *r, const fs_info_gpus *gpus, const fs_settings *settings)
{
    fs_info_peer *mine = &r->peers[r->pes];
    fs_info_transport found = {0};
    fs_locality locality = {0};
    fs_error ignored;
    for (int pe = 0; pe < r->pes; pe++)
        if (r->hosts[pe] == r->hosts[r->me])
            locality.count++, locality.index += pe < r->me;
    for (fs_remote kind = FS_REMOTE_VERBS; kind <= FS_REMOTE_TCP && !mine->has_transport; kind++) {
        fs_locality final = locality; /* only verbs rebinds once the GPU is known */
        if (settings->remote_transport != FS_REMOTE_AUTO && settings->remote_transport != kind)
            continue;
        if (r->uses_gpus && kind == FS_REMOTE_VERBS)
            fs_cuda_address(gpus->cuda, mine->gpu, final.gpu, sizeof final.gpu);
        found = fs_info_transport_try(kind, settings, final, r->is_one_host);
        mine->transport = kind, mine->has_transport = found.works;
        gather_peers(r);
        for (int pe = 0; pe < r->pes; pe++)
            mine->has_transport &= r->peers[pe].has_transport;
    }
    mine->has_rdma = found.has_rdma;
    mine->goes_direct = r->uses_gpus && fs_info_goes_direct(&found, gpus, mine->gpu, settings, &ignored);
    snprintf(mine->nic, sizeof mine->nic, "%s", found.works ? found.device : "an unknown device");
}

fs_info_pe_table fs_info_pe_table_open(const fs_info_gpus *gpus, const fs_settings *settings)
{
    fs_info_pe_table r = {.pes = shmem_n_pes(), .me = shmem_my_pe()};
    r.peers = fs_info_allocate_symmetric(((size_t)r.pes + 1) * sizeof *r.peers, false);
    r.hosts = fs_info_allocate((size_t)r.pes, sizeof *r.hosts);
    fs_info_peer *mine = &r.peers[r.pes];
    gethostname(mine->host, sizeof mine->host - 1);
    if (sched_getaffinity(0, sizeof mine->cores, &mine->cores)) /* there are more than a set holds */
        memset(&mine->cores, 0xff, sizeof mine->cores);
    mine->group = lowest_near_pe(r.peers);
    mine->has_gpu = gpus->count > 0;
    gather_peers(&r);
    summarise_peers(&r);
    if (r.uses_gpus)
        take_gpu(gpus, mine);
    if (r.is_networked)
        find_nic(&r, gpus, settings);
    gather_peers(&r);
    return r;
}

void fs_info_pe_table_close(fs_info_pe_table *pe_table)
{
    shmem_free(pe_table->peers);
    free(pe_table->hosts);
}

static fs_info_path path_between_gpus(const fs_info_gpus *gpus, const fs_info_peer *a, const fs_info_peer *b)
{
    if (share_a_gpu(a, b))
        return FS_INFO_ONE_GPU;
    for (int gpu = 0; gpu < gpus->count; gpu++) { /* the peer may number them otherwise */
        char uuid[sizeof b->uuid];
        if (fs_cuda_uuid(gpus->cuda, gpu, uuid) == 0 && memcmp(uuid, b->uuid, sizeof uuid) == 0 &&
            fs_info_gpu_access(gpus, a->gpu, gpu) == FS_INFO_ACCESS_WITH_ATOMICS)
            return FS_INFO_PEER_WITH_ATOMICS;
    }
    return FS_INFO_PEER;
}

fs_info_path fs_info_pe_table_path(const fs_info_pe_table *pe_table, const fs_info_gpus *gpus, int peer)
{
    const fs_info_peer *a = &pe_table->peers[pe_table->me], *b = &pe_table->peers[peer];
    const bool is_local = pe_table->hosts[pe_table->me] == pe_table->hosts[peer];
    if (a->group == b->group)
        return gpus ? path_between_gpus(gpus, a, b) : FS_INFO_SHARED_MEMORY;
    if (a->transport == FS_REMOTE_VERBS)
        return is_local ? FS_INFO_LOCAL_VERBS : FS_INFO_VERBS_PATH;
    if (a->has_rdma && b->has_rdma)
        return is_local ? FS_INFO_LOCAL_UCX_RDMA : FS_INFO_UCX_RDMA;
    return is_local ? FS_INFO_LOCAL_TCP : FS_INFO_TCP;
}

/* Lists a host's PEs, returns their number, and counts the cores that they have between them. */
static int list_host(const fs_info_pe_table *r, int host, int *pes, int *cores)
{
    cpu_set_t all = r->peers[host].cores;
    int count = 0;
    for (int pe = host; pe < r->pes; pe++)
        if (r->hosts[pe] == host) {
            pes[count++] = pe;
            CPU_OR(&all, &all, &r->peers[pe].cores);
        }
    *cores = CPU_COUNT(&all);
    return count;
}

/* Gives the PEs of a host that are alike the same lane (see schedule.h), and spreads the others over `most`
 * lanes. A lane's number is that of a PE. */
static void assign_lanes(const fs_info_pe_table *r, const int *pes, int count, int most,
                         peer_predicate *alike, int *lanes)
{
    for (int i = 0, assigned = 0; i < count; i++) {
        int first = 0;
        while (!alike(&r->peers[pes[first]], &r->peers[pes[i]]))
            first++;
        lanes[pes[i]] = first < i ? lanes[pes[first]] : pes[assigned++ % most];
    }
}

fs_info_place *fs_info_pe_table_places(const fs_info_pe_table *pe_table, bool on_gpu)
{
    const size_t n = (size_t)pe_table->pes;
    fs_info_place *places = fs_info_allocate(n, sizeof *places);
    int *pes = fs_info_allocate(3 * n, sizeof *pes), *near = pes + n, *far = near + n;
    for (int host = 0, cores; host < pe_table->pes; host++) {
        if (pe_table->hosts[host] != host)
            continue;
        const int count = list_host(pe_table, host, pes, &cores);
        const int most = cores > 1 ? cores / 2 : 1; /* both ends of a trial may be in one lane */
        assign_lanes(pe_table, pes, count, most, on_gpu ? share_a_gpu : share_nothing, near);
        assign_lanes(pe_table, pes, count, most, share_a_nic, far);
    }
    for (size_t pe = 0; pe < n; pe++)
        places[pe] = (fs_info_place){pe_table->peers[pe].group, near[pe], far[pe]};
    free(pes);
    return places;
}

void fs_info_pe_table_print(const fs_info_pe_table *pe_table)
{
    const fs_info_peer *peers = pe_table->peers;
    int hosts = 0, direct = 0, first = 0;
    for (int pe = 0; pe < pe_table->pes; pe++)
        hosts += pe_table->hosts[pe] == pe, direct += peers[pe].goes_direct;
    printf("\n%d PEs on %d host%s\n", pe_table->pes, hosts, hosts == 1 ? "" : "s");
    const bool by_host = pe_table->pes > MOST_ROWS;
    for (int rows = 0, end; first < pe_table->pes && rows < MOST_ROWS; rows++, first = end) {
        const fs_info_peer *peer = &peers[first];
        char label[32];
        for (end = first + 1; end < pe_table->pes && pe_table->hosts[end] == pe_table->hosts[first]; end++)
            if (!by_host && !(share_a_gpu(peer, &peers[end]) && share_a_nic(peer, &peers[end])))
                break;
        snprintf(label, sizeof label, "PE %d", first);
        if (end - first > 1)
            snprintf(label, sizeof label, "PEs %d-%d", first, end - 1);
        printf("  %-15s %s", label, peer->host);
        if (pe_table->uses_gpus && !by_host)
            printf(", GPU %d%s", peer->gpu, peer->has_mps ? " under MPS" : "");
        if (pe_table->is_networked && !by_host)
            printf(", %s: %s", fs_info_transport_name(peer->transport), peer->nic);
        putchar('\n');
    }
    if (first < pe_table->pes)
        printf("  and %d more\n", pe_table->pes - first);
    if (pe_table->uses_gpus && pe_table->is_networked)
        puts(direct == pe_table->pes ? "  Every PE is offered GPUDirect RDMA."
                                     : "  GPU memory reaches the network staged through the host.");
}

static void check_sharing(const fs_info_pe_table *r, const int *pes, int count, fs_info_report *report)
{
    for (int i = 1; i < count && r->uses_gpus; i++)
        for (int j = 0; j < i; j++)
            if (share_a_gpu(&r->peers[pes[i]], &r->peers[pes[j]]) && !r->peers[pes[i]].has_mps) {
                fs_info_add(report, FS_INFO_WARNING,
                            "PEs share a GPU without MPS, so each exchange between their kernels costs a "
                            "time slice of about 2 ms. Start one PE for each GPU, or start MPS, as "
                            "farside-run does.");
                return;
            }
}

void fs_info_pe_table_check(const fs_info_pe_table *pe_table, fs_info_report *report)
{
    int *pes = fs_info_allocate((size_t)pe_table->pes, sizeof *pes), cores;
    const int count = list_host(pe_table, pe_table->hosts[pe_table->me], pes, &cores);
    if (count > cores)
        fs_info_add(report, FS_INFO_WARNING,
                    "%d PEs share %d core%s, so a program's PEs wait for their turns. Start fewer, or give "
                    "the job more cores.",
                    count, cores, cores == 1 ? "" : "s");
    check_sharing(pe_table, pes, count, report);
    free(pes);
}
