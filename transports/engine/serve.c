/* Applies the messages that come in, and keeps notes until they are taken. */
#include "transports/engine/engine.h"

#include <stdlib.h>

static void landed(fs_net *net, fs_task *task);

static void post(fs_net *net, fs_receive *arrival)
{
    char *buffer = net->buffers + (arrival - net->arrivals) * FS_MESSAGE_BYTES;
    *arrival = (fs_receive){.landing = {1, landed}};
    (void)FS_TRY(net, net->transport->receive, net->transport, buffer, net->region);
}

static void landed(fs_net *net, fs_task *task)
{
    fs_receive *arrival = FS_OWNER(fs_receive, landing, task);
    fs_peer *peer = arrival->peer;
    peer->landings--;
    peer->applied = arrival->number;
    if (arrival->wants_ack) {
        peer->owes_ack = true;
        fs_peer_wake(net, peer);
    }
    post(net, arrival);
}

void fs_serve_open(fs_net *net)
{
    for (fs_receive *arrival = net->arrivals; arrival < net->arrivals + FS_RECEIVES; arrival++)
        post(net, arrival);
}

void fs_serve_tagged(fs_net *net, fs_peer *from, uint64_t tag, const void *data, size_t bytes)
{
    const bool service = tag & FS_SERVICE_TAG;
    fs_tagged_message **first = service ? &net->first_service : &from->first_note;
    fs_tagged_message **last = service ? &net->last_service : &from->last_note;
    fs_tagged_message *note = malloc(sizeof *note + bytes);
    if (!note) {
        fs_net_fail(net, "Out of host memory.");
        return;
    }
    *note = (fs_tagged_message){NULL, tag, bytes, from->pe};
    if (bytes > 0)
        memcpy(note->data, data, bytes);
    *(*first ? &(*last)->next : first) = note;
    *last = note;
}

fs_tagged_message *fs_net_take_tagged(fs_net *net, int from, uint32_t tag)
{
    fs_peer *peer = net->peers[from];
    for (fs_tagged_message *note = peer ? peer->first_note : NULL, *before = NULL; note;
         before = note, note = note->next) {
        if ((uint32_t)note->tag != tag)
            continue;
        *(before ? &before->next : &peer->first_note) = note->next;
        if (!note->next)
            peer->last_note = before;
        return note;
    }
    return NULL;
}

fs_tagged_message *fs_net_take_service(fs_net *net)
{
    fs_tagged_message *note = net->first_service;
    if (note)
        net->first_service = note->next;
    return note;
}

/* `extra` bytes follow the op, and are what it sends. */
static fs_op *answer(fs_net *net, fs_peer *peer, fs_op_kind kind, fs_segment segment, size_t extra)
{
    fs_op *op = fs_net_allocate(net, sizeof *op + extra);
    if (op) {
        *op = (fs_op){kind, segment, .local = (char *)(op + 1), .bytes = extra};
        fs_issue_answer(net, peer, op);
    }
    return op;
}

static void serve_get(fs_net *net, fs_peer *peer, const fs_record *record)
{
    fs_op *op = answer(net, peer, FS_OP_ANSWER, record->segment, 0);
    if (op) {
        op->on_gpu = record->segment == FS_GPU_HEAP;
        op->local = net->bases[record->segment] + record->offset;
        op->bytes = *(const uint64_t *)fs_payload(record);
    }
}

static void serve_atomic(fs_net *net, fs_peer *peer, const fs_record *record)
{
    const fs_wire_atomic *wire = fs_payload(record);
    const fs_atomic_request r = {wire->op, wire->bytes, wire->fetch, wire->operand, wire->expected};
    const uint64_t old = fs_memory_modify(net, record->segment, record->offset, r);
    fs_op *op = r.fetch ? answer(net, peer, FS_OP_ANSWER, record->segment, r.bytes) : NULL;
    if (op)
        fs_from_bits(op->local, old, r.bytes);
}

/* This and the next two return NULL, or what is wrong with the record. */
static const char *serve_ask_key(fs_net *net, fs_peer *peer, const fs_record *record)
{
    const fs_piece *piece = fs_piece_holding(net->pieces[record->segment], record->offset);
    fs_blob packed;
    if (!piece || !peer->accepted_link)
        return "a request for the key of memory that is not registered";
    if (!FS_TRY(net, net->transport->pack_key, net->transport, piece->region, peer->accepted_link, &packed))
        return NULL;
    const fs_wire_key key = {piece->address, piece->bytes, piece->needs_flush};
    fs_op *op = answer(net, peer, FS_OP_KEY, record->segment, sizeof key + packed.bytes);
    if (op) {
        op->offset = piece->first;
        memcpy(op->local, &key, sizeof key);
        memcpy(op->local + sizeof key, packed.data, packed.bytes);
    }
    return NULL;
}

static const char *serve_key(fs_net *net, fs_peer *peer, const fs_record *record)
{
    const fs_wire_key *wire = fs_payload(record);
    fs_blob packed = {.bytes = record->bytes - sizeof *wire};
    if (!peer->asks_key || !peer->linked)
        return "a key that was not asked for";
    fs_piece *piece = fs_net_allocate(net, sizeof *piece);
    if (!piece)
        return NULL;
    *piece = (fs_piece){peer->keys[record->segment], record->offset, wire->bytes, wire->address,
                        .needs_flush = wire->needs_flush};
    peer->keys[record->segment] = piece, peer->asks_key = false;
    memcpy(packed.data, wire + 1, packed.bytes);
    (void)FS_TRY(net, net->transport->unpack_key, net->transport, peer->link, &packed, &piece->key);
    return NULL;
}

static const char *serve_data(fs_net *net, fs_peer *peer, const fs_record *record, bool *uses_gpu)
{
    fs_op *op = peer->unanswered.first;
    if (!op || record->bytes == 0 || record->bytes > op->bytes - op->moved)
        return "data that was not asked for";
    fs_memory_write(net, op->on_gpu, op->local + op->moved, fs_payload(record), record->bytes);
    *uses_gpu |= op->on_gpu;
    op->moved += record->bytes;
    if (op->moved == op->bytes) {
        if (op->on_gpu)
            fs_memory_await(net, FS_INBOUND, &op->task);
        fs_task_drop(net, &fs_queue_pop(&peer->unanswered)->task);
    }
    return NULL;
}

static const char *serve_record(fs_net *net, fs_peer *peer, const fs_record *record, bool *uses_gpu)
{
    const bool on_gpu = record->segment == FS_GPU_HEAP;
    switch ((fs_record_kind)record->kind) {
    case FS_RECORD_PUT:
        *uses_gpu |= on_gpu;
        fs_memory_write(net, on_gpu, net->bases[record->segment] + record->offset, fs_payload(record),
                        record->bytes);
        return NULL;
    case FS_RECORD_GET:
        serve_get(net, peer, record);
        return NULL;
    case FS_RECORD_ATOMIC:
        *uses_gpu |= on_gpu;
        serve_atomic(net, peer, record);
        return NULL;
    case FS_RECORD_ASK_KEY:
        return serve_ask_key(net, peer, record);
    case FS_RECORD_KEY:
        return serve_key(net, peer, record);
    case FS_RECORD_DATA:
        return serve_data(net, peer, record, uses_gpu);
    default:
        fs_serve_tagged(net, peer, record->offset, fs_payload(record), record->bytes);
        return NULL;
    }
}

/* NULL for a stray, which is dropped without a word. */
static fs_peer *sender_of(const fs_net *net, const fs_header *header, size_t bytes)
{
    if (bytes < sizeof *header || header->token != net->job.token || header->from < 0 ||
        header->from >= net->job.n_pes)
        return NULL;
    return net->peers[header->from];
}

void fs_serve(fs_net *net, char *buffer, size_t bytes)
{
    fs_receive *arrival = &net->arrivals[(buffer - net->buffers) / FS_MESSAGE_BYTES];
    const fs_header *header = (const fs_header *)buffer;
    fs_peer *peer = sender_of(net, header, bytes);
    const char *wrong = NULL;
    bool uses_gpu = false;
    if (peer && header->applied > peer->acked)
        peer->acked = header->applied;
    if (!peer || header->number == 0) {
        post(net, arrival);
        return;
    }
    if (header->number != ++peer->received)
        wrong = "a message out of order";
    if (header->flags & FS_AFTER_GPU_WRITE)
        fs_memory_flush_rdma(net);
    for (size_t at = sizeof *header; at < bytes && !wrong && !net->failed;) {
        const fs_record *record = (const fs_record *)(buffer + at);
        if ((wrong = fs_record_check(record, bytes - at, net->sizes)))
            break;
        wrong = serve_record(net, peer, record, &uses_gpu);
        at += fs_record_size(record->bytes);
    }
    if (wrong)
        fs_net_fail(
            net,
            "PE %d sent %s, which was refused. Check that all PEs run the same program, and that nothing "
            "writes over memory that it does not own.",
            peer->pe, wrong);
    arrival->peer = peer, arrival->number = header->number, arrival->wants_ack = header->flags & FS_WANTS_ACK;
    if (peer->landings++ > 0 || uses_gpu) /* messages are acknowledged in order */
        fs_memory_await(net, FS_INBOUND, &arrival->landing);
    fs_task_drop(net, &arrival->landing);
}
