/* Queues an endpoint's operations, posts them in batches, and turns completions into events.
 *
 * An endpoint's requests complete in order, so one completion stands for all before it. Its wr_id holds the
 * endpoint's index plus one, above the request's number. A receive's wr_id is its buffer's slot. */
#include "transports/verbs/verbs.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    BATCH = 32,           /* requests to a post, and completions to a poll */
    KEPT_REQUESTS = 1024, /* an idle endpoint gives back the room for a longer backlog */
    CALLS_A_CHECK = 1024, /* of the asynchronous events, which takes a system call */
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

static request *request_at(const fs_endpoint *endpoint, uint32_t number)
{
    return item_at(&endpoint->requests, number, sizeof(request));
}

static void report(fs_verbs *self, fs_event event)
{
    if (make_room(&self->events, 1, sizeof event, &self->failure) == 0)
        *(fs_event *)item_at(&self->events, self->events.tail++, sizeof event) = event;
}

static void break_endpoint(fs_endpoint *endpoint, const char *cause)
{
    if (endpoint->is_broken)
        return;
    endpoint->is_broken = true;
    endpoint->requests.tail = endpoint->posted;
    endpoint->verbs->ibv.modify_qp(endpoint->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR},
                                   IBV_QP_STATE);
    fs_text_append(endpoint->why, sizeof endpoint->why, "%s, between %s:%d and %s", cause,
                   endpoint->port->device->handle->name, endpoint->port->number,
                   fs_address_print(endpoint->peer.place.subnet.address).text);
    report(endpoint->verbs,
           (fs_event){.kind = FS_EVENT_BROKEN, .token = endpoint->owner, .why = endpoint->why});
}

/* Comes first in each operation, so that none is left half queued. */
static int admit(fs_endpoint *endpoint, size_t requests, fs_error *error)
{
    if (!endpoint->is_ready)
        return fs_error_set(error, "An endpoint was used before it was ready. This is a bug in Farside.");
    return make_room(&endpoint->requests, requests, sizeof(request), error);
}

static void enqueue(fs_endpoint *endpoint, request item)
{
    if (endpoint->is_broken)
        return;
    *request_at(endpoint, endpoint->requests.tail++) = item;
    if (!endpoint->is_waiting) {
        endpoint->is_waiting = true;
        endpoint->next_waiting = endpoint->verbs->waiting;
        endpoint->verbs->waiting = endpoint;
    }
}

static int submit(fs_endpoint *endpoint, enum ibv_wr_opcode opcode, fs_transfer transfer, void *token,
                  fs_error *error)
{
    if (admit(endpoint, transfer.bytes / FS_VERBS_CHUNK_BYTES + 1, error))
        return -1;
    const struct ibv_mr *mr = fs_verbs_mr(endpoint->verbs, transfer.region, endpoint->port->device, error);
    if (!mr)
        return -1;
    /* The CPU copies inline data, and cannot read a GPU's. */
    const bool is_inline = opcode != IBV_WR_RDMA_READ && transfer.bytes <= endpoint->inline_bytes &&
                           !transfer.region->memory.on_gpu;
    const size_t chunk = opcode == IBV_WR_SEND ? FS_MESSAGE_BYTES : FS_VERBS_CHUNK_BYTES;
    size_t done = 0;
    do {
        const size_t left = transfer.bytes - done;
        const uint32_t bytes = (uint32_t)(MIN(left, chunk));
        enqueue(endpoint, (request){.local = {(uintptr_t)transfer.local + done, bytes, mr->lkey},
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

static void read_mark(fs_endpoint *endpoint, const fs_verbs_mark *mark, void *token, bool gives_event)
{
    const fs_verbs_device *device = endpoint->port->device;
    enqueue(endpoint, (request){.local = {(uintptr_t)device->sink, 1, device->sink_mr->lkey},
                                .remote = mark->remote,
                                .token = token,
                                .rkey = mark->rkey,
                                .opcode = IBV_WR_RDMA_READ,
                                .gives_event = gives_event});
}

/* A write's acknowledgement says only that the peer's NIC has it. A read pushes the writes before it through
 * PCIe, but only along its own way, so host and GPU memory need one each. */
static int flush(fs_endpoint *endpoint, void *token, fs_error *error)
{
    if (admit(endpoint, 2, error))
        return -1;
    const fs_verbs_mark *last = endpoint->last_mark;
    if (!last || (!last->is_unflushed && endpoint->requests.head == endpoint->requests.tail)) {
        if (!endpoint->is_broken)
            report(endpoint->verbs, (fs_event){.kind = FS_EVENT_DONE, .token = token});
        return 0;
    }
    for (fs_verbs_mark *mark = endpoint->marks; mark < endpoint->marks + 2; mark++) {
        if (mark->is_unflushed && mark != last)
            read_mark(endpoint, mark, NULL, false);
        mark->is_unflushed = false;
    }
    read_mark(endpoint, last, token, true);
    return 0;
}

int fs_verbs_post(fs_endpoint *endpoint, fs_post_kind kind, fs_transfer transfer, void *token,
                  fs_error *error)
{
    static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ};
    if (kind == FS_POST_FLUSH)
        return flush(endpoint, token, error);
    if (kind == FS_POST_SEND && transfer.bytes > FS_MESSAGE_BYTES)
        return fs_error_set(error, "A message of %zu bytes is too long. This is a bug in Farside.",
                            transfer.bytes);
    if (kind == FS_POST_WRITE) {
        fs_verbs_mark *mark = &endpoint->marks[transfer.key->on_gpu];
        *mark = (fs_verbs_mark){transfer.remote + transfer.bytes - 1, transfer.key->rkey, true};
        endpoint->last_mark = mark;
    }
    return submit(endpoint, opcodes[kind], transfer, token, error);
}

/* How many more requests the endpoint may post. Each counts against the completion queue, since after an
 * error each completes, signalled or not. Half of that queue is kept for endpoints with nothing in flight, so
 * that those whose peers have no buffers do not stop the rest. */
static int room_of(const fs_endpoint *endpoint)
{
    const fs_verbs_device *device = endpoint->port->device;
    const int in_flight = (int)(endpoint->posted - endpoint->requests.head);
    const int all = device->most_completions - FS_RECEIVES, shared = all / 2 - device->requests;
    if (shared <= 0)
        return in_flight == 0 && device->requests < all;
    return MIN(shared, FS_VERBS_DEPTH - in_flight);
}

/* A request's event waits for the next signalled one. That is too long if a message comes between, which may
 * wait for a buffer, or if the caller may be waiting to have its own buffer back. */
static bool needs_signal(const request *item, const request *next)
{
    return next->opcode == IBV_WR_SEND || (item->gives_event && !item->is_inline);
}

static void post_batch(fs_endpoint *endpoint, int count)
{
    struct ibv_send_wr batch[BATCH], *refused = batch;
    for (int i = 0; i < count; i++) {
        const uint32_t number = endpoint->posted + (uint32_t)i;
        request *item = request_at(endpoint, number);
        const bool is_last = i == count - 1;
        const bool is_signalled = is_last || needs_signal(item, request_at(endpoint, number + 1));
        batch[i] = (struct ibv_send_wr){
            .wr_id = (uint64_t)(endpoint->index + 1) << 32 | number,
            .next = is_last ? NULL : &batch[i + 1],
            .sg_list = &item->local,
            .num_sge = item->local.length > 0, /* to some NICs a length of 0 means 2 GiB */
            .opcode = item->opcode,
            .send_flags = (is_signalled ? IBV_SEND_SIGNALED : 0U) | (item->is_inline ? IBV_SEND_INLINE : 0U),
            .wr.rdma = {item->remote, item->rkey}};
    }
    const int code = ibv_post_send(endpoint->qp, batch, &refused);
    const int taken = code && refused ? (int)(refused - batch) : count;
    endpoint->posted += (uint32_t)taken;
    endpoint->port->device->requests += taken;
    if (code)
        break_endpoint(endpoint, strerror(code));
}

static void post_waiting(fs_verbs *self)
{
    for (fs_endpoint **place = &self->waiting; *place;) {
        fs_endpoint *endpoint = *place;
        const int left = (int)(endpoint->requests.tail - endpoint->posted), room = room_of(endpoint);
        if (left > 0 && room > 0) {
            post_batch(endpoint, MIN(MIN(left, room), BATCH));
        } else if (left > 0) {
            place = &endpoint->next_waiting;
        } else {
            endpoint->is_waiting = false;
            *place = endpoint->next_waiting;
        }
    }
}

static void complete_requests(fs_verbs *self, const struct ibv_wc *completion)
{
    fs_endpoint *endpoint = self->endpoints.items[(completion->wr_id >> 32) - 1];
    if (completion->status != IBV_WC_SUCCESS)
        break_endpoint(endpoint, self->ibv.wc_status_str(completion->status));
    while (endpoint->requests.head != endpoint->posted &&
           (int32_t)((uint32_t)completion->wr_id - endpoint->requests.head) >= 0) {
        const request *item = request_at(endpoint, endpoint->requests.head++);
        endpoint->port->device->requests--;
        if (item->gives_event && !endpoint->is_broken)
            report(self, (fs_event){.kind = FS_EVENT_DONE, .token = item->token});
    }
    if (endpoint->requests.head == endpoint->requests.tail && endpoint->requests.capacity > KEPT_REQUESTS) {
        free(endpoint->requests.items);
        endpoint->requests = (fs_verbs_fifo){.head = endpoint->posted, .tail = endpoint->posted};
    }
}

/* Breaks the device's endpoint with this queue pair, or with NULL all of them. */
static void break_endpoints(fs_verbs *self, const fs_verbs_device *device, const uint32_t *qp,
                            const char *cause)
{
    for (uint32_t i = 0; i < self->endpoints.count; i++) {
        fs_endpoint *endpoint = self->endpoints.items[i];
        if (endpoint->qp && endpoint->port->device == device && (!qp || endpoint->qp->qp_num == *qp))
            break_endpoint(endpoint, cause);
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
    break_endpoints(self, device, &completion->qp_num, self->ibv.wc_status_str(completion->status));
}

/* Returns the number of completions. */
static int poll_device(fs_verbs *self, fs_verbs_device *device)
{
    struct ibv_wc completions[BATCH];
    const int count = ibv_poll_cq(device->cq, BATCH, completions), receives_before = device->receives;
    if (count < 0)
        fs_error_format(&self->failure, "The completion queue of %s has failed. See the kernel's log.",
                        device->handle->name);
    for (int i = 0; i < count; i++) {
        if (completions[i].wr_id >> 32)
            complete_requests(self, &completions[i]);
        else
            complete_receive(self, device, &completions[i]);
    }
    if (device->receives < receives_before)
        fs_verbs_share_buffers(self, &self->failure);
    return count;
}

/* A port that goes down breaks nothing by itself: it may be back before the retries run out. */
static void take_async_events(fs_verbs *self, const fs_verbs_device *device)
{
    struct ibv_async_event event;
    while (self->ibv.get_async_event(device->context, &event) == 0) {
        const enum ibv_event_type type = event.event_type;
        if (type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR || type == IBV_EVENT_QP_ACCESS_ERR)
            break_endpoint(event.element.qp->qp_context, self->ibv.event_type_str(type));
        if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR)
            break_endpoints(self, device, NULL, self->ibv.event_type_str(type));
        self->ibv.ack_async_event(&event);
    }
}

int fs_verbs_progress(fs_transport *transport, fs_event *events, int most, fs_error *error)
{
    fs_verbs *self = fs_verbs_of(transport);
    int count = 0;
    post_waiting(self);
    if (most > 0) {
        const bool checks = ++self->progress_calls % CALLS_A_CHECK == 0;
        for (fs_verbs_device *device = self->devices; device < self->devices + self->device_count; device++) {
            if (device->has_endpoints && poll_device(self, device) > 0)
                post_waiting(self);
            if (device->context && checks)
                take_async_events(self, device);
        }
    }
    if (self->failure.text[0])
        return fs_error_set(error, "%s", self->failure.text);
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
    return is_idle && !self->failure.text[0] && self->events.head == self->events.tail;
}
