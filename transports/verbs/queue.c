/* Queues a link's operations, posts them in batches, and turns completions into events.
 *
 * A link's requests complete in order, so one completion stands for all before it. Its wr_id holds the link's
 * index plus one, above the request's number. A receive's wr_id is its buffer's slot. */
#include "transports/verbs/verbs.h"

#include <stdlib.h>

enum {
    BATCH = 32,           /* requests to a post, and completions to a poll */
    KEPT_REQUESTS = 1024, /* an idle link gives back the room for a longer backlog */
    TURNS_A_CHECK = 1024, /* of the asynchronous events, which takes a system call */
};

typedef struct request {
    struct ibv_sge local;
    uint64_t remote;
    void *token;
    uint32_t rkey;
    uint8_t opcode;
    bool is_inline;
    bool gives_event; /* it is its operation's last */
} request;

static void *item_at(const fs_verbs_fifo *fifo, uint32_t number, size_t size)
{
    return fifo->items + (number & (fifo->capacity - 1)) * size;
}

static int make_room(fs_verbs_fifo *fifo, size_t more, size_t size, fs_error *error)
{
    const size_t needed = fifo->tail - fifo->head + more;
    if (needed <= fifo->capacity)
        return 0;
    if (needed > INT32_MAX)
        return fs_verbs_no_memory(error);
    fs_verbs_fifo grown = {.head = fifo->head, .tail = fifo->tail, .capacity = 16};
    while (grown.capacity < needed)
        grown.capacity *= 2;
    grown.items = malloc(grown.capacity * size);
    if (!grown.items)
        return fs_verbs_no_memory(error);
    for (uint32_t i = fifo->head; i != fifo->tail; i++)
        memcpy(item_at(&grown, i, size), item_at(fifo, i, size), size);
    free(fifo->items);
    *fifo = grown;
    return 0;
}

static request *request_at(const fs_link *link, uint32_t number)
{
    return item_at(&link->requests, number, sizeof(request));
}

static void report(fs_verbs *self, fs_event event)
{
    if (make_room(&self->events, 1, sizeof event, &self->failure))
        self->has_failed = true;
    else
        *(fs_event *)item_at(&self->events, self->events.tail++, sizeof event) = event;
}

static void break_link(fs_link *link, const char *cause)
{
    if (link->is_broken)
        return;
    link->is_broken = true;
    link->requests.tail = link->posted;
    link->verbs->ibv.modify_qp(link->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
    fs_text_append(link->why, sizeof link->why, "%s, between %s:%d and ", cause,
                   link->port->device->handle->name, link->port->number);
    fs_verbs_append_gid(link->why, sizeof link->why, link->peer.place.subnet.address);
    report(link->verbs, (fs_event){.kind = FS_EVENT_BROKEN, .token = link->owner, .why = link->why});
}

/* Comes first in each operation, so that none is left half queued. */
static int admit(fs_link *link, size_t requests, fs_error *error)
{
    if (!link->is_ready)
        return fs_error_set(error, "A link was used before it was ready. This is a bug in Farside.");
    return make_room(&link->requests, requests, sizeof(request), error);
}

static void enqueue(fs_link *link, request item)
{
    if (link->is_broken)
        return;
    *request_at(link, link->requests.tail++) = item;
    if (!link->is_waiting) {
        link->is_waiting = true;
        link->next_waiting = link->verbs->waiting;
        link->verbs->waiting = link;
    }
}

static int submit(fs_link *link, enum ibv_wr_opcode opcode, fs_transfer transfer, void *token,
                  fs_error *error)
{
    if (admit(link, transfer.bytes / FS_VERBS_PIECE_BYTES + 1, error))
        return -1;
    const struct ibv_mr *mr = fs_verbs_mr(link->verbs, transfer.region, link->port->device, error);
    if (!mr)
        return -1;
    /* The CPU copies inline data, and cannot read a GPU's. */
    const bool is_inline =
        opcode != IBV_WR_RDMA_READ && transfer.bytes <= link->inline_bytes && !transfer.region->memory.on_gpu;
    const size_t piece = opcode == IBV_WR_SEND ? FS_MESSAGE_BYTES : FS_VERBS_PIECE_BYTES;
    size_t done = 0;
    do {
        const size_t left = transfer.bytes - done;
        const uint32_t bytes = (uint32_t)(left < piece ? left : piece);
        enqueue(link, (request){.local = {(uintptr_t)transfer.local + done, bytes, mr->lkey},
                                .remote = transfer.remote + done,
                                .token = token,
                                .rkey = transfer.key ? transfer.key->rkey : 0,
                                .opcode = (uint8_t)opcode,
                                .is_inline = is_inline,
                                .gives_event = bytes == left});
        done += bytes;
    } while (done < transfer.bytes);
    return 0;
}

int fs_verbs_send(fs_link *link, const void *message, size_t bytes, fs_region *region, void *token,
                  fs_error *error)
{
    if (bytes > FS_MESSAGE_BYTES)
        return fs_error_set(error, "A message of %zu bytes is too long. This is a bug in Farside.", bytes);
    const fs_transfer transfer = {.local = (void *)message, .region = region, .bytes = bytes};
    return submit(link, IBV_WR_SEND, transfer, token, error);
}

int fs_verbs_write(fs_link *link, fs_transfer transfer, void *token, fs_error *error)
{
    fs_verbs_mark *mark = &link->marks[transfer.key->on_gpu];
    *mark = (fs_verbs_mark){transfer.remote + transfer.bytes - 1, transfer.key->rkey, true};
    link->last_mark = mark;
    return submit(link, IBV_WR_RDMA_WRITE, transfer, token, error);
}

int fs_verbs_read(fs_link *link, fs_transfer transfer, void *token, fs_error *error)
{
    return submit(link, IBV_WR_RDMA_READ, transfer, token, error);
}

static void read_mark(fs_link *link, const fs_verbs_mark *mark, void *token, bool gives_event)
{
    const fs_verbs_device *device = link->port->device;
    enqueue(link, (request){.local = {(uintptr_t)device->sink, 1, device->sink_mr->lkey},
                            .remote = mark->remote,
                            .token = token,
                            .rkey = mark->rkey,
                            .opcode = IBV_WR_RDMA_READ,
                            .gives_event = gives_event});
}

/* A write's acknowledgement says only that the peer's NIC has it. A read pushes the writes before it through
 * PCIe, but only along its own way, so host and GPU memory need one each. */
int fs_verbs_flush(fs_link *link, void *token, fs_error *error)
{
    if (admit(link, 2, error))
        return -1;
    const fs_verbs_mark *last = link->last_mark;
    if (!last || (!last->is_unflushed && link->requests.head == link->requests.tail)) {
        if (!link->is_broken)
            report(link->verbs, (fs_event){.kind = FS_EVENT_DONE, .token = token});
        return 0;
    }
    for (fs_verbs_mark *mark = link->marks; mark < link->marks + 2; mark++) {
        if (mark->is_unflushed && mark != last)
            read_mark(link, mark, NULL, false);
        mark->is_unflushed = false;
    }
    read_mark(link, last, token, true);
    return 0;
}

/* How many more requests the link may post. Each counts against the completion queue, since after an error
 * each completes, signalled or not. Half of that queue is kept for links with nothing in flight, so that
 * those whose peers have no buffers do not stop the rest. */
static int room_of(const fs_link *link)
{
    const fs_verbs_device *device = link->port->device;
    const int in_flight = (int)(link->posted - link->requests.head);
    const int all = device->most_completions - FS_RECEIVES, shared = all / 2 - device->requests;
    if (shared <= 0)
        return in_flight == 0 && device->requests < all;
    return shared < FS_VERBS_DEPTH - in_flight ? shared : FS_VERBS_DEPTH - in_flight;
}

/* A request's event waits for the next signalled one. That is too long if a message comes between, which may
 * wait for a buffer, or if the caller may be waiting to have its own buffer back. */
static bool needs_signal(const request *item, const request *next)
{
    return next->opcode == IBV_WR_SEND || (item->gives_event && !item->is_inline);
}

static void post_batch(fs_link *link, int count)
{
    struct ibv_send_wr batch[BATCH], *refused = batch;
    for (int i = 0; i < count; i++) {
        const uint32_t number = link->posted + (uint32_t)i;
        request *item = request_at(link, number);
        const bool is_last = i == count - 1;
        const bool is_signalled = is_last || needs_signal(item, request_at(link, number + 1));
        batch[i] = (struct ibv_send_wr){
            .wr_id = (uint64_t)(link->index + 1) << 32 | number,
            .next = is_last ? NULL : &batch[i + 1],
            .sg_list = &item->local,
            .num_sge = item->local.length > 0, /* to some NICs a length of 0 means 2 GiB */
            .opcode = item->opcode,
            .send_flags = (is_signalled ? IBV_SEND_SIGNALED : 0U) | (item->is_inline ? IBV_SEND_INLINE : 0U),
            .wr.rdma = {item->remote, item->rkey}};
    }
    const int code = ibv_post_send(link->qp, batch, &refused);
    const int taken = code && refused ? (int)(refused - batch) : count;
    link->posted += (uint32_t)taken;
    link->port->device->requests += taken;
    if (code)
        break_link(link, strerror(code));
}

static void post_waiting(fs_verbs *self)
{
    for (fs_link **place = &self->waiting; *place;) {
        fs_link *link = *place;
        const int left = (int)(link->requests.tail - link->posted), room = room_of(link);
        const int count = left < room ? left : room;
        if (count > 0) {
            post_batch(link, count < BATCH ? count : BATCH);
        } else if (left > 0) {
            place = &link->next_waiting;
        } else {
            link->is_waiting = false;
            *place = link->next_waiting;
        }
    }
}

static void complete_requests(fs_verbs *self, const struct ibv_wc *completion)
{
    fs_link *link = self->links[(completion->wr_id >> 32) - 1];
    if (completion->status != IBV_WC_SUCCESS)
        break_link(link, self->ibv.wc_status_str(completion->status));
    while (link->requests.head != link->posted &&
           (int32_t)((uint32_t)completion->wr_id - link->requests.head) >= 0) {
        const request *item = request_at(link, link->requests.head++);
        link->port->device->requests--;
        if (item->gives_event && !link->is_broken)
            report(self, (fs_event){.kind = FS_EVENT_DONE, .token = item->token});
    }
    if (link->requests.head == link->requests.tail && link->requests.capacity > KEPT_REQUESTS) {
        free(link->requests.items);
        link->requests = (fs_verbs_fifo){.head = link->posted, .tail = link->posted};
    }
}

static void complete_receive(fs_verbs *self, fs_verbs_device *device, const struct ibv_wc *completion)
{
    fs_verbs_buffer *buffer = &self->buffers[completion->wr_id];
    device->receives--;
    buffer->is_posted = false;
    if (completion->status == IBV_WC_SUCCESS) {
        report(self, (fs_event){
                         .kind = FS_EVENT_RECEIVED, .token = buffer->address, .bytes = completion->byte_len});
        buffer->address = NULL;
        return;
    }
    self->spare_buffers++;
    for (uint32_t i = 0; i < self->link_count; i++) {
        fs_link *link = self->links[i];
        if (link->qp && link->port->device == device && link->qp->qp_num == completion->qp_num)
            break_link(link, self->ibv.wc_status_str(completion->status));
    }
}

/* Returns the number of completions. */
static int poll_device(fs_verbs *self, fs_verbs_device *device)
{
    struct ibv_wc completions[BATCH];
    const int count = ibv_poll_cq(device->cq, BATCH, completions), receives_before = device->receives;
    if (count < 0) {
        fs_error_format(&self->failure, "The completion queue of %s has failed. See the kernel's log.",
                        device->handle->name);
        self->has_failed = true;
    }
    for (int i = 0; i < count; i++) {
        if (completions[i].wr_id >> 32)
            complete_requests(self, &completions[i]);
        else
            complete_receive(self, device, &completions[i]);
    }
    if (device->receives < receives_before && fs_verbs_share_buffers(self, &self->failure))
        self->has_failed = true;
    return count;
}

/* A port that goes down breaks nothing by itself: it may be back before the retries run out. */
static void take_async_events(fs_verbs *self, const fs_verbs_device *device)
{
    struct ibv_async_event event;
    while (self->ibv.get_async_event(device->context, &event) == 0) {
        const enum ibv_event_type type = event.event_type;
        if (type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR || type == IBV_EVENT_QP_ACCESS_ERR)
            break_link(event.element.qp->qp_context, self->ibv.event_type_str(type));
        if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR)
            for (uint32_t i = 0; i < self->link_count; i++)
                if (self->links[i]->qp && self->links[i]->port->device == device)
                    break_link(self->links[i], self->ibv.event_type_str(type));
        self->ibv.ack_async_event(&event);
    }
}

int fs_verbs_progress(fs_transport *transport, fs_event *events, int most, fs_error *error)
{
    fs_verbs *self = fs_verbs_of(transport);
    int count = 0;
    post_waiting(self);
    if (most > 0) {
        const bool checks = ++self->turns % TURNS_A_CHECK == 0;
        for (fs_verbs_device *device = self->devices; device < self->devices + self->device_count; device++) {
            if (device->has_links && poll_device(self, device) > 0)
                post_waiting(self);
            if (device->context && checks)
                take_async_events(self, device);
        }
    }
    if (self->has_failed) {
        *error = self->failure;
        return -1;
    }
    while (count < most && self->events.head != self->events.tail)
        events[count++] = *(fs_event *)item_at(&self->events, self->events.head++, sizeof *events);
    return count;
}

/* Only this empties the completion channels. If `progress` did, one thread could take another's wake-up. */
bool fs_verbs_arm(fs_transport *transport)
{
    fs_verbs *self = fs_verbs_of(transport);
    bool is_idle = true;
    post_waiting(self);
    for (fs_verbs_device *device = self->devices; device < self->devices + self->device_count; device++) {
        struct ibv_cq *cq;
        void *unused;
        if (!device->context)
            continue;
        while (self->ibv.get_cq_event(device->channel, &cq, &unused) == 0)
            self->ibv.ack_cq_events(cq, 1);
        /* What completed before the request wakes nobody, so poll after it. */
        if (ibv_req_notify_cq(device->cq, 0) || poll_device(self, device) != 0)
            is_idle = false;
        take_async_events(self, device);
    }
    return is_idle && !self->has_failed && self->events.head == self->events.tail;
}
