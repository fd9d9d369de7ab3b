/* Connects the GPU to the network: the kernels' request FIFO, staging through host memory, and GPUDirect RDMA
 * if all PEs have it. */
#include "host/memory/gpu_network.h"
#include "host/coll/collectives.h"
#include "host/core/failure.h"
#include "host/core/log.h"
#include "host/core/platform.h"
#include "host/memory/gpu_setup.h"
#include "host/remote/proxy.h"
#include "transports/engine/net.h"
#include "transports/topology.h"
#include "transports/transport.h"

#include <stdlib.h>

/* Collective. Returns whether all PEs can use GPUDirect RDMA. If not, the first PE that cannot logs
 * `why_not`, which is NULL where RDMA was not an option anyway. */
static bool all_have_gpudirect(const char *call, bool mine, const char *why_not)
{
    const int first = fs_collective_least(call, FS_TEAM_WORLD, mine ? INT32_MAX : fs_host_view.pe);
    if (first == fs_host_view.pe && why_not)
        fs_log(FS_LOG_WARN, call,
               "Warning: all PEs stage GPU memory through the host, which is slower than GPUDirect RDMA: %s. "
               "FARSIDE_DISABLE_GPUDIRECT=1 hides this warning.",
               why_not);
    return first == INT32_MAX;
}

bool fs_network_query_gpu(const char *call)
{
    fs_gpu *gpu = &fs_rt.gpu;
    fs_locality locality = fs_rt.layout.locality;
    fs_error why_not = {"the transport cannot register GPU memory"};
    gpu->cuda.DeviceGetPCIBusId(locality.gpu, sizeof locality.gpu, gpu->device);
    fs_net *net = fs_proxy_enter();
    fs_net_rebind(net, &locality);
    const fs_transport transport = *fs_net_transport(net); /* copied, since a failure may close it */
    fs_proxy_leave();
    const bool wanted = transport.has_rdma && !fs_rt.settings.disable_gpudirect;
    if (wanted && transport.takes_gpu)
        gpu->direct = fs_gpudirect_query(&gpu->cuda, gpu->device, &why_not);
    gpu->direct.possible = all_have_gpudirect(call, gpu->direct.possible, wanted ? why_not.text : NULL);
    return gpu->direct.possible;
}

static void close_staging(void *staging)
{
    fs_staging_close(staging);
}

void fs_network_open_gpu(const char *call, fs_view *view)
{
    static bool registered;
    fs_gpu *gpu = &fs_rt.gpu;
    fs_staging *staging;
    fs_error error;
    gpu->fifo = fs_gpu_pin(call, sizeof(fs_fifo), (void **)&view->fifo);
    if (fs_staging_open(&staging, &gpu->cuda, gpu->device, &error))
        fs_fatal(call, "%s", error.text);
    _Static_assert(sizeof view->workspace->staging_spare >= FS_STAGING_SPARE_BYTES,
                   "staging has its spare bytes");
    fs_staging_set_scratch(staging, view->workspace->staging_spare);
    const bool needs_flush =
        gpu->direct.possible &&
        (gpu->direct.needs_flush || (gpu->direct.peers_need_flush && fs_rt.layout.near.count > 1));
    fs_undo_push(close_staging, staging);
    fs_net *net = fs_proxy_enter();
    fs_undo_drop(staging);
    const int result = fs_net_use_gpu(net, staging, needs_flush, &error) ||
                       fs_net_use_fifo(net, gpu->fifo, &view->workspace->tickets, &error);
    fs_proxy_leave();
    if (result)
        fs_fatal(call, "%s", error.text);
    fs_proxy_watch_kernels();
    if (!registered) /* registered after CUDA's own handler, so it runs before it */
        registered = atexit(fs_proxy_ignore_gpu_errors) == 0;
}

/* The first piece is a test: if any PE cannot register it, all PEs stage through the host from then on. */
void fs_network_grow_gpu(const char *call, char *address, size_t bytes, bool for_rdma)
{
    fs_gpu *gpu = &fs_rt.gpu;
    fs_region *region = NULL;
    fs_error error = {""};
    int result = 0;
    for_rdma = for_rdma && gpu->direct.possible;
    if (for_rdma) {
        const fs_memory piece = fs_gpudirect_export(&gpu->cuda, gpu->direct, address, bytes);
        result = fs_gpudirect_register(fs_net_transport(fs_proxy_enter()), piece, &region, &error);
        fs_proxy_leave();
    }
    if (for_rdma && gpu->registered_pieces++ == 0 && !all_have_gpudirect(call, result == 0, error.text)) {
        fs_transport *transport = fs_net_transport(fs_proxy_enter());
        if (result == 0)
            transport->deregister(transport, region);
        fs_proxy_leave();
        gpu->direct.possible = false, region = NULL, result = 0;
    }
    if (result == 0) {
        result = fs_net_add_gpu_memory(fs_proxy_enter(), address, bytes, region, &error);
        fs_proxy_leave();
    }
    if (result)
        fs_fatal(call, "%s", error.text);
}

void fs_network_log_gpu(const char *call)
{
    const fs_transport *transport = fs_net_transport(fs_proxy_enter());
    fs_log(FS_LOG_INFO, call, "GPU %d reaches far PEs by %s, on %s, %s.", fs_rt.gpu.device, transport->name,
           transport->device,
           fs_rt.gpu.direct.possible ? "with GPUDirect RDMA" : "staged through host memory");
    fs_proxy_leave();
}
