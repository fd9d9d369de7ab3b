/* Opens and closes a device's queues, and shares the receive buffers among the devices. */
#include "transports/verbs/verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

int fs_verbs_cannot(const fs_verbs_device *device, const char *action, fs_error *error)
{
    const char *why = strerror(errno), *name = device->handle->name;
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY)
        return fs_error_set(
            error,
            "Cannot %s on %s: %s. The memlock limit is unlimited, so look for the cause in the "
            "host's free memory and the kernel's log.",
            action, name, why);
    return fs_error_set(error,
                        "Cannot %s on %s: %s. The memlock limit is %llu bytes: raise it with `ulimit -l "
                        "unlimited`, on every host.",
                        action, name, why, (unsigned long long)limit.rlim_cur);
}

static bool watch(const fs_verbs *self, int fd)
{
    return fcntl(fd, F_SETFL, O_NONBLOCK) == 0 &&
           !fs_socket_watch(self->base.fd, EPOLL_CTL_ADD, fd, EPOLLIN, NULL);
}

/* Returns the step that failed, or NULL. */
static const char *make_queues(fs_verbs *self, fs_verbs_device *device)
{
    const fs_verbs_library *ibv = &self->ibv;
    struct ibv_srq_init_attr receives = {.attr = {.max_wr = FS_RECEIVES, .max_sge = 1}};
    /* A page of its own, since after ibv_fork_init a child lacks every registered page. */
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);

    device->context = ibv->open_device(device->handle);
    device->pd = device->context ? ibv->alloc_pd(device->context) : NULL;
    if (!device->pd)
        return "make a protection domain";
    device->channel = ibv->create_comp_channel(device->context);
    if (!device->channel || !watch(self, device->channel->fd) || !watch(self, device->context->async_fd))
        return "watch for events";
    device->cq = ibv->create_cq(device->context, device->most_completions, NULL, device->channel, 0);
    /* Armed from the start, since another thread may already be asleep on the transport's descriptor. */
    if (!device->cq || ibv_req_notify_cq(device->cq, 0))
        return "make a completion queue";
    device->srq = ibv->create_srq(device->pd, &receives);
    if (!device->srq)
        return "make a shared receive queue";
    device->sink = aligned_alloc(page, page);
    if (device->sink)
        device->sink_mr = ibv->reg_mr(device->pd, device->sink, page, IBV_ACCESS_LOCAL_WRITE);
    return device->sink_mr ? NULL : "register a page";
}

int fs_verbs_device_open(fs_verbs *self, fs_verbs_device *device, fs_error *error)
{
    const char *failed = device->context ? NULL : make_queues(self, device);
    if (!failed)
        return 0;
    fs_verbs_cannot(device, failed, error);
    fs_verbs_device_close(self, device);
    return -1;
}

void fs_verbs_device_close(fs_verbs *self, fs_verbs_device *device)
{
    const fs_verbs_library *ibv = &self->ibv;
    if (device->sink_mr)
        ibv->dereg_mr(device->sink_mr);
    free(device->sink);
    if (device->srq)
        ibv->destroy_srq(device->srq);
    if (device->cq)
        ibv->destroy_cq(device->cq);
    if (device->channel)
        ibv->destroy_comp_channel(device->channel);
    if (device->pd)
        ibv->dealloc_pd(device->pd);
    if (device->context)
        ibv->close_device(device->context);
    *device = (fs_verbs_device){
        .handle = device->handle, .index = device->index, .most_completions = device->most_completions};
}

/* A posted buffer cannot be taken back. So the device that has fewest gets the next, and some are kept for
 * each device that may yet accept an endpoint, unless one that does has none. */
static fs_verbs_device *neediest(fs_verbs *self)
{
    fs_verbs_device *found = NULL;
    int provided = self->spare_buffers, unused = 0;
    for (int i = 0; i < self->device_count; i++) {
        fs_verbs_device *device = &self->devices[i];
        provided += device->receives;
        if (!device->accepts)
            unused++;
        else if (!found || device->receives < found->receives)
            found = device;
    }
    if (!found || found->receives == 0)
        return found;
    const int share = provided / (2 * self->device_count);
    return self->spare_buffers > unused * (share > 1 ? share : 1) ? found : NULL;
}

int fs_verbs_share_buffers(fs_verbs *self, fs_error *error)
{
    for (int slot = 0; slot < FS_RECEIVES && self->spare_buffers > 0; slot++) {
        fs_verbs_buffer *buffer = &self->buffers[slot];
        if (!buffer->address || buffer->is_posted)
            continue;
        fs_verbs_device *device = neediest(self);
        if (!device)
            break;
        const struct ibv_mr *mr = fs_verbs_mr(self, buffer->region, device, error);
        if (!mr)
            return -1;
        struct ibv_sge part = {(uintptr_t)buffer->address, FS_MESSAGE_BYTES, mr->lkey};
        struct ibv_recv_wr request = {.wr_id = (uint64_t)slot, .sg_list = &part, .num_sge = 1}, *refused;
        const int code = ibv_post_srq_recv(device->srq, &request, &refused);
        if (code)
            return fs_error_set(error, "%s refuses a receive buffer: %s. See the kernel's log.",
                                device->handle->name, strerror(code));
        buffer->is_posted = true;
        device->receives++;
        self->spare_buffers--;
    }
    return 0;
}

int fs_verbs_receive(fs_transport *transport, void *buffer, fs_region *region, fs_error *error)
{
    fs_verbs *self = fs_verbs_of(transport);
    for (int slot = 0; slot < FS_RECEIVES; slot++) {
        if (self->buffers[slot].address)
            continue;
        self->buffers[slot] = (fs_verbs_buffer){.address = buffer, .region = region};
        self->spare_buffers++;
        return fs_verbs_share_buffers(self, error);
    }
    return fs_error_set(error, "More than %d receive buffers were posted. This is a bug in Farside.",
                        FS_RECEIVES);
}
