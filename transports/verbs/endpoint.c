/* Sets an endpoint up: the handshake of wire.h, and the queue pair's way to ready. */
#include "transports/verbs/verbs.h"
#include "util/clock.h"

#include <sys/param.h>

enum {
    INLINE_BYTES = 220, /* with a write's header, four of mlx5's 64-byte blocks */
    /* Seven tries of 4.096 us << 16 take 1.9 s, and a NIC may wait four times as long. Soft-RoCE takes a
     * count of 7 to mean for ever. */
    TIMEOUT = 16,
    RETRIES = 6,
    /* A message that finds no buffer is sent again after 0.12 ms, for ever: that is the back-pressure. */
    RNR_TIMER = 7,
    RNR_RETRIES = 7,
    HOPS = 255
};

static fs_endpoint *add_endpoint(fs_verbs *self, bool connects, void *owner)
{
    fs_endpoint *endpoint = fs_pool_add(&self->endpoints, sizeof *endpoint);
    if (!endpoint)
        return NULL;
    /* A fresh sequence number keeps out late packets for an earlier queue pair of the same number. */
    *endpoint = (fs_endpoint){.verbs = self,
                              .owner = owner,
                              .index = self->endpoints.count - 1,
                              .connects = connects,
                              .expected = connects ? FS_VERBS_CHOICE : FS_VERBS_OFFER,
                              .psn = (uint32_t)fs_clock_ns() & FS_VERBS_24_BITS};
    return endpoint;
}

/* The initiator never receives, and the acceptor never posts. */
static int make_qp(fs_endpoint *endpoint, int port, fs_verbs_address peer, fs_error *error)
{
    fs_verbs *self = endpoint->verbs;
    fs_verbs_device *device = self->ports[port].device;
    endpoint->port = &self->ports[port];
    endpoint->peer = peer;
    if (fs_verbs_device_open(self, device, error))
        return -1;
    /* A device tells how much it can inline only by refusing more. */
    for (uint32_t bytes = endpoint->connects ? INLINE_BYTES : 0;; bytes /= 2) {
        struct ibv_qp_init_attr shape = {.qp_context = endpoint,
                                         .send_cq = device->cq,
                                         .recv_cq = device->cq,
                                         .srq = endpoint->connects ? NULL : device->srq,
                                         .cap = {.max_send_wr = endpoint->connects ? FS_VERBS_DEPTH : 1,
                                                 .max_recv_wr = endpoint->connects,
                                                 .max_send_sge = 1,
                                                 .max_recv_sge = endpoint->connects,
                                                 .max_inline_data = bytes},
                                         .qp_type = IBV_QPT_RC};
        endpoint->qp = self->ibv.create_qp(device->pd, &shape);
        if (endpoint->qp) {
            endpoint->inline_bytes = bytes;
            device->has_endpoints = true;
            return 0;
        }
        if (bytes == 0)
            return fs_verbs_cannot(device, "make a queue pair", error);
    }
}

static struct ibv_ah_attr path_of(const fs_endpoint *endpoint)
{
    const fs_verbs_address *own = &endpoint->port->address, *peer = &endpoint->peer;
    struct ibv_ah_attr path = {
        .dlid = peer->lid, .sl = endpoint->verbs->service_level, .port_num = endpoint->port->number};
    if (own->needs_grh || peer->needs_grh ||
        !fs_subnet_holds(&own->place.subnet, peer->place.subnet.address)) {
        path.is_global = 1;
        path.grh.sgid_index = endpoint->port->gid_index;
        path.grh.hop_limit = HOPS;
        path.grh.traffic_class = endpoint->verbs->traffic_class;
        memcpy(path.grh.dgid.raw, peer->place.subnet.address, sizeof path.grh.dgid.raw);
    }
    return path;
}

static int connect_qp(fs_endpoint *endpoint, const fs_verbs_message *incoming, fs_error *error)
{
    static const struct {
        enum ibv_qp_state state;
        int fields;
    } steps[] = {
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
        {IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER},
        {IBV_QPS_RTS,
         IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY},
    };
    const fs_verbs_port *port = endpoint->port;
    const uint8_t reads = MIN(port->address.reads, endpoint->peer.reads);
    struct ibv_qp_attr values = {
        .port_num = port->number,
        .qp_access_flags = endpoint->connects ? 0 : IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
        .ah_attr = path_of(endpoint),
        .path_mtu = (enum ibv_mtu)MIN(port->address.mtu, endpoint->peer.mtu),
        .dest_qp_num = incoming->qp,
        .rq_psn = incoming->psn,
        .max_dest_rd_atomic = reads,
        .min_rnr_timer = RNR_TIMER,
        .sq_psn = endpoint->psn,
        .max_rd_atomic = reads,
        .timeout = TIMEOUT,
        .retry_cnt = RETRIES,
        .rnr_retry = RNR_RETRIES,
    };
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        values.qp_state = steps[i].state;
        const int code =
            endpoint->verbs->ibv.modify_qp(endpoint->qp, &values, IBV_QP_STATE | steps[i].fields);
        if (code == 0)
            continue;
        return fs_error_set(error,
                            "Cannot connect %s:%d, GID %d, to %s: %s. Check that the two ports reach each "
                            "other, or choose others with FARSIDE_HCA_LIST and FARSIDE_IB_GID_INDEX.",
                            port->device->handle->name, port->number, port->gid_index,
                            fs_address_print(endpoint->peer.place.subnet.address).text, strerror(code));
    }
    return 0;
}

static fs_verbs_message offer_of(const fs_verbs *self)
{
    fs_verbs_message offer = {.kind = FS_VERBS_OFFER, .count = (uint8_t)self->port_count};
    for (int i = 0; i < self->port_count; i++)
        offer.ports[i] = self->ports[self->order[i]].address;
    return offer;
}

/* Acts on a message of the handshake, other than the last, and fills in the reply. */
static int take_step(fs_endpoint *endpoint, fs_verbs_kind kind, const fs_verbs_message *incoming,
                     fs_verbs_message *reply, fs_error *error)
{
    const fs_verbs_message mine = offer_of(endpoint->verbs);
    int here, there;
    if (kind == FS_VERBS_OFFER) {
        if (fs_verbs_choose(&mine, incoming, &here, &there, error) ||
            make_qp(endpoint, mine.ports[here].index, incoming->ports[there], error))
            return -1;
        *reply = (fs_verbs_message){.kind = FS_VERBS_CHOICE,
                                    .count = 1,
                                    .chosen = endpoint->peer.index,
                                    .qp = endpoint->qp->qp_num,
                                    .psn = endpoint->psn,
                                    .ports = {endpoint->port->address}};
        endpoint->expected = FS_VERBS_ANSWER;
        return 0;
    }
    if (kind == FS_VERBS_CHOICE) {
        if (fs_verbs_check_choice(&mine, incoming, error) ||
            make_qp(endpoint, incoming->chosen, incoming->ports[0], error) ||
            connect_qp(endpoint, incoming, error))
            return -1;
        *reply =
            (fs_verbs_message){.kind = FS_VERBS_ANSWER, .qp = endpoint->qp->qp_num, .psn = endpoint->psn};
        endpoint->expected = FS_VERBS_READY;
        return 0;
    }
    if (connect_qp(endpoint, incoming, error))
        return -1;
    endpoint->port->device->accepts = true;
    *reply = (fs_verbs_message){.kind = FS_VERBS_READY};
    return fs_verbs_share_buffers(endpoint->verbs, error);
}

int fs_verbs_wire_up(fs_transport *transport, fs_endpoint **endpoint, bool connects, void *owner,
                     const fs_blob *incoming, fs_blob *outgoing, fs_error *error)
{
    fs_verbs *self = fs_verbs_of(transport);
    fs_verbs_message message, reply;
    if (!*endpoint) {
        *endpoint = add_endpoint(self, connects, owner);
        if (!*endpoint)
            return fs_verbs_no_memory(error);
        if (connects) {
            message = offer_of(self);
            fs_verbs_write_message(&message, outgoing);
            return 0;
        }
    }
    const fs_verbs_kind kind = (*endpoint)->expected;
    if (!kind)
        return fs_error_set(error,
                            "A peer went on with a handshake that had ended. This is a bug in Farside.");
    if (fs_verbs_read_message(incoming, kind, &message, error))
        return -1;
    (*endpoint)->expected = 0;
    if (kind == FS_VERBS_READY) {
        (*endpoint)->is_ready = true;
        outgoing->bytes = 0;
        return 0;
    }
    if (take_step(*endpoint, kind, &message, &reply, error))
        return -1;
    fs_verbs_write_message(&reply, outgoing);
    return 0;
}
