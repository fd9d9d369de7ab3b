/* Messages, writes and reads over UCX, and the events that they give.
 *
 * A message's tag holds the number that the receiver gave the endpoint, and the message's place in that
 * endpoint's sequence. Every posted buffer matches any tag. UCX matches an endpoint's messages in order, but
 * a short one may complete before an earlier rendezvous, so a message that has arrived waits for its turn. */
#include "transports/ucx/ucx.h"

#include "util/clock.h"

#include <stdio.h>

enum { FINISH_NS = 100 * 1000 * 1000, SURELY_EAGER_BYTES = 4096 };

static void recycle(fs_ucx *ucx, fs_ucx_completion *completion)
{
    if (completion->region)
        ucx->base.deregister(&ucx->base, completion->region);
    STAILQ_INSERT_HEAD(&ucx->spare, completion, link);
}

void fs_ucx_break(fs_endpoint *endpoint, ucs_status_t status)
{
    if (endpoint->is_broken)
        return;
    endpoint->is_broken = true;
    snprintf(endpoint->why, sizeof endpoint->why, "UCX reports: %s", fs_ucp.status_string(status));
    STAILQ_INSERT_TAIL(&endpoint->ucx->ready, &endpoint->failure_event, link);
}

static void finish(fs_ucx_completion *completion, ucs_status_t status)
{
    fs_endpoint *endpoint = completion->endpoint;
    endpoint->ucx->unfinished--;
    if (status != UCS_OK)
        fs_ucx_break(endpoint, status);
    if (endpoint->is_broken)
        recycle(endpoint->ucx, completion);
    else
        STAILQ_INSERT_TAIL(&endpoint->ucx->ready, completion, link);
}

static void on_finished(void *request, ucs_status_t status, void *completion)
{
    finish(completion, status);
    fs_ucp.request_free(request);
}

/* Naming the memory saves UCX a look-up, and on RDMA a registration. */
static void name_memory(const fs_region *region, ucp_request_param_t *how)
{
    how->op_attr_mask |= UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    how->memory_type = region && region->memory.on_gpu ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST;
    if (region) {
        how->op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
        how->memh = region->handle;
    }
}

static ucs_status_ptr_t call_ucx(fs_post_kind kind, fs_ucx_completion *completion, const fs_transfer *what)
{
    fs_endpoint *endpoint = completion->endpoint;
    ucp_request_param_t how = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                               .cb.send = on_finished,
                               .user_data = completion};
    name_memory(completion->region ? completion->region : what->region, &how);
    if (kind == FS_POST_SEND)
        return fs_ucp.tag_send_nbx(endpoint->ep, what->local, what->bytes,
                                   (ucp_tag_t)endpoint->number << 32 | endpoint->sequence++, &how);
    if (kind == FS_POST_WRITE)
        return fs_ucp.put_nbx(endpoint->ep, what->local, what->bytes, what->remote, what->key->handle, &how);
    if (kind == FS_POST_READ)
        return fs_ucp.get_nbx(endpoint->ep, what->local, what->bytes, what->remote, what->key->handle, &how);
    return fs_ucp.ep_flush_nbx(endpoint->ep, &how);
}

static int ucx_post(fs_endpoint *endpoint, fs_post_kind kind, fs_transfer what, void *token, fs_error *error)
{
    fs_ucx *ucx = endpoint->ucx;
    if (kind == FS_POST_SEND && what.bytes > FS_MESSAGE_BYTES)
        return fs_error_set(error, "A message of %zu bytes is over the limit of %d.", what.bytes,
                            FS_MESSAGE_BYTES);
    if (!endpoint->ep)
        return fs_error_set(
            error, "An endpoint carries operations only from the side that connected, once it is ready.");
    if (endpoint->is_broken)
        return 0;
    fs_ucx_completion *completion = STAILQ_FIRST(&ucx->spare);
    if (completion)
        STAILQ_REMOVE_HEAD(&ucx->spare, link);
    else if (!(completion = fs_pool_add(&ucx->completions, sizeof *completion)))
        return fs_error_set(error, "Out of memory for a network operation.");
    *completion = (fs_ucx_completion){.endpoint = endpoint, .token = token};
    /* Without its cache, UCX 1.16 crashes on giving up a rendezvous from memory that it registered itself. */
    if (kind == FS_POST_SEND && !what.region && what.bytes > SURELY_EAGER_BYTES &&
        ucx->base.register_memory(&ucx->base, (fs_memory){what.local, what.bytes, false, -1},
                                  &completion->region, error)) {
        recycle(ucx, completion);
        return -1;
    }
    fs_ucx_mute();
    ucx->unfinished++;
    ucs_status_ptr_t request = call_ucx(kind, completion, &what);
    fs_ucx_unmute();
    if (!UCS_PTR_IS_PTR(request))
        finish(completion, UCS_PTR_STATUS(request));
    return 0;
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *message,
                        void *argument)
{
    (void)request;
    fs_ucx_slot *slot = argument;
    slot->status = status;
    slot->message = *message;
    slot->ucx->received[slot->ucx->received_count++] = slot;
}

static int post_slot(fs_ucx_slot *slot, fs_error *error)
{
    /* A message that is already there takes the callback too. */
    ucp_request_param_t how = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                                               UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
                               .cb.recv = on_received,
                               .user_data = slot};
    name_memory(slot->region, &how);
    slot->status = UCS_INPROGRESS;
    fs_ucx_mute();
    ucs_status_ptr_t request =
        fs_ucp.tag_recv_nbx(slot->ucx->worker, slot->buffer, FS_MESSAGE_BYTES, 0, 0, &how);
    fs_ucx_unmute();
    if (UCS_PTR_IS_ERR(request))
        return fs_error_set(error, "UCX does not take a receive buffer (%s).",
                            fs_ucx_explain(UCS_PTR_STATUS(request)));
    slot->request = request;
    return 0;
}

static int ucx_receive(fs_transport *self, void *buffer, fs_region *region, fs_error *error)
{
    fs_ucx *ucx = (fs_ucx *)self;
    for (fs_ucx_slot *slot = ucx->slots; slot < ucx->slots + FS_RECEIVES; slot++)
        if (!slot->request) {
            *slot = (fs_ucx_slot){.ucx = ucx, .buffer = buffer, .region = region};
            return post_slot(slot, error);
        }
    return fs_error_set(error, "More than %d receive buffers were posted.", FS_RECEIVES);
}

typedef enum action { WAIT, DELIVER, DISCARD } action;

static fs_endpoint *sender_of(const fs_ucx_slot *slot)
{
    const uint64_t number = slot->message.sender_tag >> 32;
    fs_endpoint *endpoint = number < slot->ucx->endpoints.count ? slot->ucx->endpoints.items[number] : NULL;
    return endpoint && !endpoint->connects ? endpoint : NULL;
}

/* Nothing may follow a message that was lost, so an endpoint breaks when the turn of such a one comes. */
static action action_for(const fs_ucx_slot *slot)
{
    const fs_endpoint *endpoint = sender_of(slot);
    if (!endpoint || endpoint->is_broken)
        return DISCARD;
    if ((uint32_t)slot->message.sender_tag != endpoint->sequence)
        return WAIT;
    return slot->status == UCS_OK ? DELIVER : DISCARD;
}

/* The index of the first received message that need not wait, or -1. */
static int next_received(const fs_ucx *ucx)
{
    for (int i = 0; i < ucx->received_count; i++)
        if (action_for(ucx->received[i]) != WAIT)
            return i;
    return -1;
}

static int take_messages(fs_ucx *ucx, fs_event *events, int most, fs_error *error)
{
    int count = 0;
    for (int i; count < most && (i = next_received(ucx)) >= 0;) {
        fs_ucx_slot *slot = ucx->received[i];
        for (ucx->received_count--; i < ucx->received_count; i++)
            ucx->received[i] = ucx->received[i + 1];
        fs_ucp.request_free(slot->request);
        slot->request = NULL;
        fs_endpoint *endpoint = sender_of(slot);
        if (action_for(slot) == DELIVER) {
            endpoint->sequence++;
            events[count++] =
                (fs_event){.kind = FS_EVENT_RECEIVED, .token = slot->buffer, .bytes = slot->message.length};
            continue;
        }
        if (endpoint)
            fs_ucx_break(endpoint, slot->status);
        if (post_slot(slot, error))
            return -1;
    }
    return count;
}

static int ucx_progress(fs_transport *self, fs_event *events, int most, fs_error *error)
{
    fs_ucx *ucx = (fs_ucx *)self;
    /* Messages that are here go first. To read on would only pile more up in UCX's memory. A call that
     * only posts is spared the system call, unless UCX has something queued. */
    if (most == 0 ? ucx->unfinished > 0 : next_received(ucx) < 0) {
        fs_ucx_mute();
        fs_ucp.worker_progress(ucx->worker);
        fs_ucx_unmute();
    }
    /* A peer's last messages come before the news that it has gone, but they leave room for other events. */
    fs_ucx_completion *completion = STAILQ_FIRST(&ucx->ready);
    const bool shares = completion && completion != &completion->endpoint->failure_event;
    int count = take_messages(ucx, events, shares ? most / 2 : most, error);
    while (count >= 0 && count < most && (completion = STAILQ_FIRST(&ucx->ready))) {
        const bool is_failure = completion == &completion->endpoint->failure_event;
        if (is_failure && next_received(ucx) >= 0)
            break;
        STAILQ_REMOVE_HEAD(&ucx->ready, link);
        if (is_failure) {
            events[count++] = (fs_event){
                .kind = FS_EVENT_BROKEN, .token = completion->token, .why = completion->endpoint->why};
        } else {
            events[count++] = (fs_event){.kind = FS_EVENT_DONE, .token = completion->token};
            recycle(ucx, completion);
        }
    }
    return count;
}

static bool ucx_arm(fs_transport *self)
{
    fs_ucx *ucx = (fs_ucx *)self;
    fs_ucx_mute();
    /* UCX may be armed only after a turn in which it found nothing to do. */
    const bool is_idle = fs_ucp.worker_progress(ucx->worker) == 0 && STAILQ_EMPTY(&ucx->ready) &&
                         next_received(ucx) < 0 && fs_ucp.worker_arm(ucx->worker) == UCS_OK;
    fs_ucx_unmute();
    return is_idle;
}

void fs_ucx_traffic_open(fs_ucx *ucx)
{
    STAILQ_INIT(&ucx->ready);
    STAILQ_INIT(&ucx->spare);
    ucx->base.receive = ucx_receive;
    ucx->base.post = ucx_post;
    ucx->base.progress = ucx_progress;
    ucx->base.arm = ucx_arm;
}

/* Lets UCX do what it can without a peer. Some of its deferred steps do not count as progress. */
static void finish_pending(fs_ucx *ucx, bool awaits_operations)
{
    const uint64_t deadline = fs_clock_ns() + FINISH_NS;
    for (int idle = 0; (idle < 3 || (awaits_operations && ucx->unfinished)) && fs_clock_ns() < deadline;)
        idle = fs_ucp.worker_progress(ucx->worker) ? 0 : idle + 1;
}

void fs_ucx_traffic_stop(fs_ucx *ucx)
{
    const ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_EP_CLOSE_FLAG_FORCE};
    for (int i = 0; i < FS_RECEIVES; i++)
        if (ucx->slots[i].request && ucx->slots[i].status == UCS_INPROGRESS)
            fs_ucp.request_cancel(ucx->worker, ucx->slots[i].request);
    finish_pending(ucx, false); /* UCX 1.16 would resume a deferred flush after freeing its endpoint */
    for (uint32_t i = 0; i < ucx->endpoints.count; i++) {
        const fs_endpoint *endpoint = ucx->endpoints.items[i];
        ucs_status_ptr_t request = endpoint->ep ? fs_ucp.ep_close_nbx(endpoint->ep, &force) : NULL;
        if (UCS_PTR_IS_PTR(request))
            fs_ucp.request_free(request);
    }
    finish_pending(ucx, true);
    for (int i = 0; i < FS_RECEIVES; i++)
        if (ucx->slots[i].request)
            fs_ucp.request_free(ucx->slots[i].request);
}
