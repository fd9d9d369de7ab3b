/* What a job of several hosts would use on this one: interfaces, a transport, NICs, GPUDirect and locked
 * memory. */
#include "tools/info/sections.h"

#include "transports/gpu/gpudirect.h"
#include "transports/verbs/wire.h"
#include "util/interface.h"

#ifdef FS_INFO_VERBS
#include "transports/verbs/verbs.h"
#endif

#include <errno.h>
#include <sys/resource.h>

static void list_usable_ports(fs_transport *transport, fs_info_usable_ports *usable)
{
#ifdef FS_INFO_VERBS
    const fs_verbs *verbs = fs_verbs_of(transport);
    usable->count = verbs->port_count;
    for (int i = 0; i < verbs->port_count; i++) {
        const fs_verbs_port *port = &verbs->ports[i];
        snprintf(usable->ports[i].name, sizeof usable->ports[i].name, "%s:%d", port->device->handle->name,
                 port->number);
        usable->ports[i].gid = port->gid_index;
    }
#else
    (void)transport, (void)usable;
#endif
}

const char *fs_info_transport_name(fs_remote kind)
{
    return kind == FS_REMOTE_VERBS ? "verbs" : kind == FS_REMOTE_UCX ? "UCX" : "TCP";
}

/* Checking TCP needs only an address, so no port is opened. */
static fs_info_transport try_tcp(const fs_transport_options *options, const fs_settings *settings)
{
    const fs_listener_options where = {.interface = options->interface, .one_host = options->one_host};
    fs_info_transport found = {.kind = FS_REMOTE_TCP};
    fs_subnet addresses[FS_LISTENER_ADDRESSES];
    const int count = fs_listener_find_addresses(&where, addresses, &found.why_not);
    fs_listener_describe(addresses, count, found.device, sizeof found.device);
    if (settings->remote_transport == FS_REMOTE_AUTO && fs_topology_names_ports(options->hcas))
        fs_error_format(&found.why_not, "FARSIDE_HCA_LIST=%s asks for RDMA. Unset it to allow TCP.",
                        options->hcas);
    else
        found.works = count > 0;
    return found;
}

fs_info_transport fs_info_transport_try(fs_remote kind, const fs_settings *settings, fs_locality locality,
                                        bool one_host)
{
    char port[FS_SETTING_TEXT];
    locality.ignores_gpu = settings->nics_by_rank;
    /* Leaves out FARSIDE_PORTS, because a running job may hold all of those ports. */
    const fs_transport_options options = {
        .hcas = fs_settings_mapped_port(settings, locality.index, port) ? port : settings->hcas,
        .gid_index = settings->gid_index == FS_UNSET ? -1 : (int)settings->gid_index,
        .interface = settings->interface,
        .one_host = one_host,
        .locality = locality};
    if (kind == FS_REMOTE_TCP)
        return try_tcp(&options, settings);
    const bool verbs = kind == FS_REMOTE_VERBS;
    fs_info_transport found = {.kind = kind};
    fs_transport *transport;
    if ((verbs ? fs_verbs_open : fs_ucx_open)(&transport, &options, &found.why_not) &&
        (verbs || settings->remote_transport != FS_REMOTE_UCX ||
         fs_ucx_over_tcp_open(&transport, &options, &found.why_not)))
        return found;
    found.works = true;
    found.has_rdma = transport->has_rdma;
    found.takes_gpu = transport->takes_gpu;
    memcpy(found.device, transport->device, sizeof found.device);
    if (verbs)
        list_usable_ports(transport, &found.usable);
    transport->close(transport);
    return found;
}

static void check_interfaces(fs_info_report *report, const char *label, const char *setting,
                             const char *filter, int most)
{
    struct ifaddrs *list;
    fs_subnet best[FS_LISTENER_ADDRESSES];
    fs_error error;
    char text[512] = "";
    if (getifaddrs(&list)) {
        fs_info_row(report, label, "cannot be listed: %s", strerror(errno));
        return;
    }
    const int count = fs_interface_list(list, filter, setting, best, most, &error);
    for (int i = 0; i < count; i++) {
        const char *name = "";
        for (const struct ifaddrs *one = list; one && !*name; one = one->ifa_next) {
            uint8_t address[sizeof best->address];
            if (!one->ifa_addr ||
                (one->ifa_addr->sa_family != AF_INET && one->ifa_addr->sa_family != AF_INET6))
                continue;
            fs_address_unpack(one->ifa_addr, address);
            if (memcmp(address, best[i].address, sizeof address) == 0)
                name = one->ifa_name;
        }
        fs_text_append(text, sizeof text, "%s%s ", i ? ", " : "", name);
        fs_verbs_append_gid(text, sizeof text, best[i].address);
        fs_text_append(text, sizeof text, "/%d", best[i].prefix - 96 * fs_subnet_is_ipv4(best[i].address));
    }
    freeifaddrs(list);
    fs_info_row(report, label, "%s", count > 0 ? text : "none");
    if (count < 0)
        fs_info_add(report, *filter ? FS_INFO_ERROR : FS_INFO_WARNING, "%s", error.text);
}

/* Returns the transport that a job of hosts like this one would take, or NULL. */
static const fs_info_transport *check_choice(fs_info_report *report, const fs_info_transport *verbs,
                                             const fs_info_transport *ucx, const fs_info_transport *tcp,
                                             const fs_settings *settings)
{
    const uint64_t wanted = settings->remote_transport;
    const fs_info_transport *chosen = tcp;
    if (wanted == FS_REMOTE_UCX || (wanted == FS_REMOTE_AUTO && ucx->works))
        chosen = ucx;
    if (wanted == FS_REMOTE_VERBS || (wanted == FS_REMOTE_AUTO && verbs->works))
        chosen = verbs;
    const char *name = fs_info_transport_name(chosen->kind);
    if (wanted == FS_REMOTE_NONE) {
        fs_info_row(report, "Transport", "none, as %s asks", settings->remote_variable);
        return NULL;
    }
    fs_info_row(report, "Transport", "%s", chosen->works ? name : "none starts");
    if (wanted == FS_REMOTE_AUTO && !verbs->works && fs_topology_has_rdma())
        fs_info_add(report, FS_INFO_WARNING, "This host has RDMA devices, but verbs cannot start. %s",
                    verbs->why_not.text);
    if (!chosen->works && wanted == FS_REMOTE_AUTO)
        fs_info_add(report, FS_INFO_WARNING, "No transport starts, so a job must stay on one node. %s",
                    chosen->why_not.text);
    else if (!chosen->works)
        fs_info_add(report, FS_INFO_ERROR, "%s asks for %s, which cannot start. %s",
                    settings->remote_variable, name, chosen->why_not.text);
    else if (chosen == ucx && !ucx->has_rdma)
        fs_info_add(
            report, FS_INFO_WARNING,
            "UCX runs over TCP, and whoever can reach its port can write to the job's memory. Unset %s%s.",
            settings->remote_variable,
            fs_topology_has_rdma() ? ", or see `ucx_info -d` and the UCX_ variables for why it has no RDMA"
                                   : "");
    return chosen->works ? chosen : NULL;
}

bool fs_info_goes_direct(const fs_info_transport *transport, const fs_info_gpus *gpus, int gpu,
                         const fs_settings *settings, fs_error *how)
{
    const fs_gpudirect offer = fs_gpudirect_query(gpus->cuda, gpu, how);
    if (!offer.possible)
        return false;
    const char *obstacle = !transport || !transport->has_rdma ? ", but there is no RDMA"
                           : settings->disable_gpudirect      ? ", but FARSIDE_DISABLE_GPUDIRECT is set"
                           : !transport->takes_gpu
                               ? ", but UCX lacks CUDA support (use verbs, or another UCX)"
                               : "";
    fs_error_format(how, "the driver offers it by %s%s", offer.has_dma_buf ? "dma-buf" : "nvidia-peermem",
                    obstacle);
    return !*obstacle;
}

static void check_gpu_paths(fs_info_report *report, const fs_info_transport *chosen, const fs_info_gpus *gpus,
                            const fs_settings *settings)
{
    const bool has_rdma = chosen && chosen->has_rdma;
    for (int gpu = 0; gpu < gpus->count; gpu++) {
        char label[24];
        fs_error how;
        fs_locality locality = {.index = gpu, .count = gpus->count};
        const bool direct = fs_info_goes_direct(chosen, gpus, gpu, settings, &how);
        snprintf(label, sizeof label, "GPUDirect %d", gpu);
        fs_info_row(report, label, "%s: %s", direct ? "yes" : "no", how.text);
        if (has_rdma && !direct && !settings->disable_gpudirect)
            fs_info_add(report, FS_INFO_WARNING,
                        "GPU memory is staged through the host, which is slower than GPUDirect RDMA: %s. "
                        "FARSIDE_DISABLE_GPUDIRECT=1 hides this warning.",
                        how.text);
        if (has_rdma && !report->is_silent) {
            fs_cuda_address(gpus->cuda, gpu, locality.gpu, sizeof locality.gpu);
            snprintf(label, sizeof label, "NIC of GPU %d", gpu);
            fs_info_row(report, label, "%s",
                        fs_info_transport_try(chosen->kind, settings, locality, false).device);
        }
    }
}

static void check_memlock(fs_info_report *report, bool pins)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY) {
        fs_info_row(report, "Memlock limit", "unlimited");
        return;
    }
    const unsigned long long kibibytes = limit.rlim_cur >> 10;
    fs_info_row(report, "Memlock limit", "%llu KiB%s", kibibytes, pins ? "" : ". Only RDMA needs more.");
    if (pins)
        fs_info_add(report, FS_INFO_WARNING,
                    "The memlock limit is %llu KiB, and RDMA pins each PE's buffers and host heap. %s",
                    kibibytes,
                    limit.rlim_max == RLIM_INFINITY
                        ? "Raise it with `ulimit -l unlimited`."
                        : "Set memlock to unlimited in /etc/security/limits.conf, by LimitMEMLOCK=infinity "
                          "for slurmd, or by --ulimit memlock=-1 for a container.");
}

void fs_info_network_check(fs_info_report *report, const fs_info_gpus *gpus, const fs_settings *settings,
                           bool one_host)
{
    const fs_locality locality = {.count = 1};
    fs_info_heading(report, "Network");
    check_interfaces(report, "Interfaces", "FARSIDE_INTERFACE", settings->interface, FS_LISTENER_ADDRESSES);
    check_interfaces(report, "For unique ids", FS_INTERFACE_SETTING, settings->uid_interface, 1);
    const fs_info_transport verbs = fs_info_transport_try(FS_REMOTE_VERBS, settings, locality, one_host);
    fs_info_ports_check(report, "/sys/class/infiniband", settings->hcas, &verbs.usable);
    fs_info_row(report, "By verbs", "%s", verbs.works ? verbs.device : verbs.why_not.text);
    const fs_info_transport ucx = fs_info_transport_try(FS_REMOTE_UCX, settings, locality, one_host);
    fs_info_row(report, "By UCX", "%s", ucx.works ? ucx.device : ucx.why_not.text);
    const fs_info_transport tcp = fs_info_transport_try(FS_REMOTE_TCP, settings, locality, one_host);
    fs_info_row(report, "By TCP", "%s", tcp.works ? tcp.device : tcp.why_not.text);
    const fs_info_transport *chosen = check_choice(report, &verbs, &ucx, &tcp, settings);
    check_gpu_paths(report, chosen, gpus, settings);
    /* A low limit may be just why a transport with RDMA did not start. */
    check_memlock(report, settings->remote_transport != FS_REMOTE_NONE && fs_topology_has_rdma());
}
