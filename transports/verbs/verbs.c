/* The verbs transport as a whole: opens it, ranks its ports, and closes it. */
#include "transports/verbs/verbs.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

static void rank_ports(fs_verbs *self, const fs_locality *locality)
{
    const char *names[FS_MOST_PORTS] = {0};
    for (int i = 0; i < self->port_count; i++)
        names[i] = self->ports[i].device->handle->name;
    fs_topology_rank(names, self->port_count, locality, self->order);
    const fs_verbs_port *best = &self->ports[self->order[0]];
    snprintf(self->base.device, sizeof self->base.device, "%s:%d, GID %d", best->device->handle->name,
             best->number, best->gid_index);
}

static bool rebind(fs_transport *transport, const fs_locality *locality)
{
    fs_verbs *self = fs_verbs_of(transport);
    const fs_verbs_port *before = &self->ports[self->order[0]];
    rank_ports(self, locality);
    const fs_verbs_port *after = &self->ports[self->order[0]];
    /* Each registration counts against the memlock limit, so give up those that nothing can have used. */
    if (after->device != before->device && !before->device->has_endpoints)
        for (uint32_t i = 0; i < self->regions.count; i++)
            fs_verbs_release_mr(self, self->regions.items[i], before->device);
    return after != before;
}

static void close_transport(fs_transport *transport)
{
    fs_verbs *self = fs_verbs_of(transport);
    for (uint32_t i = 0; i < self->endpoints.count; i++) {
        const fs_endpoint *endpoint = self->endpoints.items[i];
        if (endpoint->qp)
            self->ibv.destroy_qp(endpoint->qp);
        free(endpoint->requests.items);
    }
    while (self->regions.count > 0)
        fs_verbs_deregister(transport, self->regions.items[0]);
    for (int i = 0; i < self->device_count; i++)
        fs_verbs_device_close(self, &self->devices[i]);
    if (self->list)
        self->ibv.free_device_list(self->list);
    if (transport->fd >= 0)
        close(transport->fd);
    fs_pool_free(&self->endpoints);
    fs_pool_free(&self->regions);
    fs_pool_free(&self->keys);
    free(self->events.items);
    free(self);
}

static int start(fs_verbs *self, const fs_transport_options *options, fs_error *error)
{
    if (self->base.fd < 0)
        return fs_error_set(error, "Cannot make an epoll descriptor: %s.", strerror(errno));
    /* Asked first, since some versions of libibverbs print a warning where there is no device. */
    if (!fs_topology_has_rdma())
        return fs_error_set(error, "This host has no RDMA device: /sys/class/infiniband lists none. Load the "
                                   "NIC's driver, or set FARSIDE_REMOTE_TRANSPORT=tcp.");
    if (fs_verbs_load(&self->ibv, error) || fs_verbs_find_ports(self, options, error))
        return -1;
    self->service_level = options->service_level, self->traffic_class = options->traffic_class;
    rank_ports(self, &options->locality);
    return fs_verbs_device_open(self, self->ports[self->order[0]].device, error);
}

int fs_verbs_open(fs_transport **out, const fs_transport_options *options, fs_error *error)
{
    *out = NULL;
    fs_verbs *self = calloc(1, sizeof *self);
    if (!self)
        return fs_verbs_no_memory(error);
    self->base = (fs_transport){
        .name = "verbs",
        .has_rdma = true,
        .has_transfers = true,
        .ordered = true,
        .takes_gpu = true,
        .fd = epoll_create1(EPOLL_CLOEXEC),
        .wire_up = fs_verbs_wire_up,
        .rebind = rebind,
        .register_memory = fs_verbs_register,
        .deregister = fs_verbs_deregister,
        .pack_key = fs_verbs_pack_key,
        .unpack_key = fs_verbs_unpack_key,
        .receive = fs_verbs_receive,
        .post = fs_verbs_post,
        .progress = fs_verbs_progress,
        .arm = fs_verbs_arm,
        .close = close_transport,
    };
    if (start(self, options, error)) {
        close_transport(&self->base);
        return -1;
    }
    *out = &self->base;
    return 0;
}
