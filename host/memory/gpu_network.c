/* Connects the GPU to the network: the kernels' request FIFO, staging through host memory, and GPUDirect RDMA
 * if all PEs have it. */
#include "host/memory/gpu_network.h"
#include "host/coll/collectives.h"
#include "host/core/failure.h"
#include "host/core/log.h"
#include "host/gpu/driver.h"
#include "host/remote/proxy.h"
#include "transports/engine/net.h"
#include "transports/transport.h"

#include <stdlib.h>

/* Collective. Returns whether all PEs can use GPUDirect RDMA. If not, the first PE that cannot logs
 * `why_not`, which is NULL where RDMA was not an option anyway. */
static bool all_have_gpudirect(fs_job *job, const char *call, bool mine, const char *why_not)
{
    const int first = fs_collective_least(call, FS_TEAM_WORLD, mine ? INT32_MAX : job->state.pe);
    if (first == job->state.pe && why_not && !fs_job_has_failed(job))
        fs_log(job, FS_LOG_WARN, call,
               "Warning: all PEs stage GPU memory through the host, which is slower than GPUDirect RDMA: %s. "
               "FARSIDE_DISABLE_GPUDIRECT=1 hides this warning.",
               why_not);
    return first == INT32_MAX;
}

bool fs_network_query_gpu(fs_job *job, const char *call)
{
    fs_gpu *gpu = &job->gpu;
    fs_locality locality = job->layout.locality;
    fs_error why_not = {"the transport cannot register GPU memory"};
    fs_cuda_address(gpu->cuda, gpu->device, locality.gpu, sizeof locality.gpu);
    fs_net *net = fs_proxy_enter(job);
    if (!net)
        return false;
    fs_net_rebind(net, &locality);
    const fs_transport transport = *fs_net_transport(net); /* copied, since a failure may close it */
    fs_proxy_leave(job);
    const bool wanted = transport.has_rdma && !job->settings.disable_gpudirect;
    if (wanted && transport.takes_gpu)
        gpu->direct = fs_gpudirect_query(gpu->cuda, gpu->device, &why_not);
    gpu->direct.possible = all_have_gpudirect(job, call, gpu->direct.possible, wanted ? why_not.text : NULL);
    return gpu->direct.possible;
}

static void ignore_gpu_errors(void)
{
    fs_process_visit_jobs(fs_proxy_ignore_gpu_errors);
}

bool fs_network_open_gpu(fs_job *job, const char *call, fs_device_state *state)
{
    static atomic_flag has_exit_handler = ATOMIC_FLAG_INIT;
    fs_gpu *gpu = &job->gpu;
    fs_staging *staging;
    fs_error error;
    gpu->fifo = fs_gpu_pin(job, call, sizeof(fs_fifo), (void **)&state->fifo);
    if (fs_job_has_failed(job))
        return false;
    if (fs_staging_open(&staging, gpu->cuda, gpu->device, &error))
        return fs_fatal(job, call, "%s", error.text);
    _Static_assert(sizeof state->workspace->staging_spare >= FS_STAGING_SPARE_BYTES,
                   "staging has its spare bytes");
    fs_staging_set_scratch(staging, state->workspace->staging_spare);
    const bool needs_flush =
        gpu->direct.possible &&
        (gpu->direct.needs_flush || (gpu->direct.peers_need_flush && job->layout.near.count > 1));

    fs_net *net = fs_proxy_enter(job);
    if (!net) {
        fs_staging_close(staging);
        return false;
    }
    const int result = fs_net_use_gpu(net, staging, needs_flush, &error) ||
                       fs_net_use_fifo(net, gpu->fifo, &state->workspace->tickets, &error);
    fs_proxy_leave(job);
    if (result)
        return fs_fatal(job, call, "%s", error.text);
    fs_proxy_watch_kernels(job);
    if (!atomic_flag_test_and_set(&has_exit_handler))
        atexit(ignore_gpu_errors); /* registered after CUDA's own handler, so it runs before it */
    return true;
}

/* Returns NULL without GPUDirect. The first extent is a test: if any PE cannot register it, all PEs stage
 * through the host from then on. */
static fs_region *register_extent(fs_job *job, const char *call, char *address, size_t bytes)
{
    fs_gpu *gpu = &job->gpu;
    fs_region *region = NULL;
    fs_error error = {""};
    if (!gpu->direct.possible)
        return NULL;
    const fs_memory memory = fs_gpudirect_export(gpu->cuda, gpu->direct, address, bytes);
    fs_net *net = fs_proxy_enter(job);
    if (!net) {
        if (memory.dma_buf >= 0)
            close(memory.dma_buf);
        return NULL;
    }
    const int result = fs_gpudirect_register(fs_net_transport(net), memory, &region, &error);
    fs_proxy_leave(job);
    if (gpu->registered_extents++ > 0 || all_have_gpudirect(job, call, result == 0, error.text)) {
        if (result)
            fs_fatal(job, call, "%s", error.text);
        return result ? NULL : region;
    }
    gpu->direct.possible = false;
    if (result == 0 && (net = fs_proxy_enter(job))) {
        fs_net_transport(net)->deregister(fs_net_transport(net), region);
        fs_proxy_leave(job);
    }
    return NULL;
}

typedef int memory_adder(fs_net *net, char *address, size_t bytes, fs_region *region, fs_error *error);

static bool tell_network(fs_job *job, const char *call, memory_adder *add, char *address, size_t bytes,
                         fs_region *region)
{
    fs_error error;
    fs_net *net = fs_job_has_failed(job) ? NULL : fs_proxy_enter(job);
    if (!net)
        return false;
    const int result = add(net, address, bytes, region, &error);
    fs_proxy_leave(job);
    return result == 0 || fs_fatal(job, call, "%s", error.text);
}

void fs_network_grow_gpu(fs_job *job, const char *call, char *address, size_t bytes, bool for_rdma)
{
    tell_network(job, call, fs_net_add_gpu_memory, address, bytes,
                 for_rdma ? register_extent(job, call, address, bytes) : NULL);
}

bool fs_network_add_gpu_slots(fs_job *job, const char *call, char *address, size_t bytes)
{
    fs_region *region = register_extent(job, call, address, bytes);
    return region && tell_network(job, call, fs_net_add_slots, address, bytes, region);
}

void fs_network_log_gpu(fs_job *job, const char *call)
{
    const fs_net *net = fs_proxy_enter(job);
    if (!net)
        return;
    const fs_transport *transport = fs_net_transport(net);
    fs_log(job, FS_LOG_INFO, call, "GPU %d reaches far PEs by %s, on %s, %s.", job->gpu.device,
           transport->name, transport->device,
           job->gpu.direct.possible ? "with GPUDirect RDMA" : "staged through host memory");
    fs_proxy_leave(job);
}
