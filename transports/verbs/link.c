/* Sets a link up: the handshake of wire.h, and the queue pair's way to ready. */
#include "transports/verbs/verbs.h"
#include "util/clock.h"

#include <stdlib.h>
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

static fs_link *add_link(fs_verbs *self, bool dials, void *owner)
{
    fs_link **links = realloc(self->links, (self->link_count + 1) * sizeof(fs_link *));
    if (!links)
        return NULL;
    self->links = links;
    fs_link *link = malloc(sizeof *link);
    if (!link)
        return NULL;
    /* A fresh sequence number keeps out late packets for an earlier queue pair of the same number. */
    *link = (fs_link){.verbs = self,
                      .owner = owner,
                      .index = self->link_count,
                      .dials = dials,
                      .expected = dials ? FS_VERBS_CHOICE : FS_VERBS_OFFER,
                      .psn = (uint32_t)fs_clock_ns() & FS_VERBS_24_BITS};
    self->links[self->link_count++] = link;
    return link;
}

void fs_verbs_link_free(fs_link *link)
{
    if (link->qp)
        link->verbs->ibv.destroy_qp(link->qp);
    while (link->keys) {
        fs_key *key = link->keys;
        link->keys = key->next;
        free(key);
    }
    free(link->requests.items);
    free(link);
}

/* The dialler never receives, and the accepter never posts. */
static int make_qp(fs_link *link, int port, fs_verbs_address peer, fs_error *error)
{
    fs_verbs *self = link->verbs;
    fs_verbs_device *device = self->ports[port].device;
    link->port = &self->ports[port];
    link->peer = peer;
    if (fs_verbs_device_open(self, device, error))
        return -1;
    /* A device tells how much it can inline only by refusing more. */
    for (uint32_t bytes = link->dials ? INLINE_BYTES : 0;; bytes /= 2) {
        struct ibv_qp_init_attr shape = {.qp_context = link,
                                         .send_cq = device->cq,
                                         .recv_cq = device->cq,
                                         .srq = link->dials ? NULL : device->srq,
                                         .cap = {.max_send_wr = link->dials ? FS_VERBS_DEPTH : 1,
                                                 .max_recv_wr = link->dials,
                                                 .max_send_sge = 1,
                                                 .max_recv_sge = link->dials,
                                                 .max_inline_data = bytes},
                                         .qp_type = IBV_QPT_RC};
        link->qp = self->ibv.create_qp(device->pd, &shape);
        if (link->qp) {
            link->inline_bytes = bytes;
            device->has_links = true;
            return 0;
        }
        if (bytes == 0)
            return fs_verbs_cannot(device, "make a queue pair", error);
    }
}

static struct ibv_ah_attr path_of(const fs_link *link)
{
    const fs_verbs_address *own = &link->port->address, *peer = &link->peer;
    struct ibv_ah_attr path = {
        .dlid = peer->lid, .sl = link->verbs->service_level, .port_num = link->port->number};
    if (own->needs_grh || peer->needs_grh ||
        !fs_subnet_holds(&own->place.subnet, peer->place.subnet.address)) {
        path.is_global = 1;
        path.grh.sgid_index = link->port->gid_index;
        path.grh.hop_limit = HOPS;
        path.grh.traffic_class = link->verbs->traffic_class;
        memcpy(path.grh.dgid.raw, peer->place.subnet.address, sizeof path.grh.dgid.raw);
    }
    return path;
}

static int connect_qp(fs_link *link, const fs_verbs_word *heard, fs_error *error)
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
    const fs_verbs_port *port = link->port;
    const uint8_t reads = MIN(port->address.reads, link->peer.reads);
    struct ibv_qp_attr values = {
        .port_num = port->number,
        .qp_access_flags = link->dials ? 0 : IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
        .ah_attr = path_of(link),
        .path_mtu = (enum ibv_mtu)MIN(port->address.mtu, link->peer.mtu),
        .dest_qp_num = heard->qp,
        .rq_psn = heard->psn,
        .max_dest_rd_atomic = reads,
        .min_rnr_timer = RNR_TIMER,
        .sq_psn = link->psn,
        .max_rd_atomic = reads,
        .timeout = TIMEOUT,
        .retry_cnt = RETRIES,
        .rnr_retry = RNR_RETRIES,
    };
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        values.qp_state = steps[i].state;
        const int code = link->verbs->ibv.modify_qp(link->qp, &values, IBV_QP_STATE | steps[i].fields);
        if (code == 0)
            continue;
        return fs_error_set(error,
                            "Cannot connect %s:%d, GID %d, to %s: %s. Check that the two ports reach each "
                            "other, or choose others with FARSIDE_HCA_LIST and FARSIDE_IB_GID_INDEX.",
                            port->device->handle->name, port->number, port->gid_index,
                            fs_address_print(link->peer.place.subnet.address).text, strerror(code));
    }
    return 0;
}

static fs_verbs_word offer_of(const fs_verbs *self)
{
    fs_verbs_word offer = {.kind = FS_VERBS_OFFER, .count = (uint8_t)self->port_count};
    for (int i = 0; i < self->port_count; i++)
        offer.ports[i] = self->ports[self->order[i]].address;
    return offer;
}

static int take_offer(fs_link *link, const fs_verbs_word *offer, fs_blob *say, fs_error *error)
{
    const fs_verbs_word mine = offer_of(link->verbs);
    int here, there;
    if (fs_verbs_choose(&mine, offer, &here, &there, error) ||
        make_qp(link, mine.ports[here].index, offer->ports[there], error))
        return -1;
    fs_verbs_say(&(fs_verbs_word){.kind = FS_VERBS_CHOICE,
                                  .count = 1,
                                  .chosen = link->peer.index,
                                  .qp = link->qp->qp_num,
                                  .psn = link->psn,
                                  .ports = {link->port->address}},
                 say);
    link->expected = FS_VERBS_ANSWER;
    return 0;
}

static int take_choice(fs_link *link, const fs_verbs_word *choice, fs_blob *say, fs_error *error)
{
    const fs_verbs_word mine = offer_of(link->verbs);
    if (fs_verbs_check_choice(&mine, choice, error) ||
        make_qp(link, choice->chosen, choice->ports[0], error) || connect_qp(link, choice, error))
        return -1;
    fs_verbs_say(&(fs_verbs_word){.kind = FS_VERBS_ANSWER, .qp = link->qp->qp_num, .psn = link->psn}, say);
    link->expected = FS_VERBS_READY;
    return 0;
}

static int take_answer(fs_link *link, const fs_verbs_word *answer, fs_blob *say, fs_error *error)
{
    if (connect_qp(link, answer, error))
        return -1;
    link->port->device->accepts = true;
    fs_verbs_say(&(fs_verbs_word){.kind = FS_VERBS_READY}, say);
    return fs_verbs_share_buffers(link->verbs, error);
}

int fs_verbs_wire_up(fs_transport *transport, fs_link **link, bool dials, void *owner, const fs_blob *heard,
                     fs_blob *say, fs_error *error)
{
    fs_verbs *self = fs_verbs_of(transport);
    fs_verbs_word word;
    if (!*link) {
        *link = add_link(self, dials, owner);
        if (!*link)
            return fs_verbs_no_memory(error);
        if (dials) {
            word = offer_of(self);
            fs_verbs_say(&word, say);
            return 0;
        }
    }
    const fs_verbs_kind kind = (*link)->expected;
    if (!kind)
        return fs_error_set(error,
                            "A peer went on with a handshake that had ended. This is a bug in Farside.");
    if (fs_verbs_read_word(heard, kind, &word, error))
        return -1;
    (*link)->expected = 0;
    switch (kind) {
    case FS_VERBS_OFFER:
        return take_offer(*link, &word, say, error);
    case FS_VERBS_CHOICE:
        return take_choice(*link, &word, say, error);
    case FS_VERBS_ANSWER:
        return take_answer(*link, &word, say, error);
    default:
        (*link)->is_ready = true;
        say->bytes = 0;
        return 0;
    }
}
