/* Gathers a peer's records into parcels, sends them in order, and keeps count of what has taken effect there.
 */
#include "transports/engine/engine.h"

enum {
    MOST_PARCELS = 8, /* for one peer, so that a slow one leaves some for the rest */
    ACK_EVERY = 16,
    WINDOW = 64 /* messages that may be unacknowledged, which bounds what a receiver's transport must keep */
};

void fs_parcel_free(fs_net *net, fs_parcel *parcel)
{
    fs_parcel **pool = parcel->capacity == FS_SMALL_PARCEL ? &net->small_parcels : &net->large_parcels;
    if (parcel->peer && parcel->capacity > FS_SMALL_PARCEL)
        parcel->peer->parcels--;
    parcel->next = *pool;
    *pool = parcel;
}

void fs_parcels_open(fs_net *net)
{
    char *data = net->buffers + FS_RECEIVE_AREA;
    for (int i = 0; i < FS_SMALL_PARCELS + FS_LARGE_PARCELS; i++) {
        fs_parcel *parcel = &net->parcels[i];
        *parcel =
            (fs_parcel){.data = data, .capacity = i < FS_SMALL_PARCELS ? FS_SMALL_PARCEL : FS_MESSAGE_BYTES};
        data += parcel->capacity;
        fs_parcel_free(net, parcel);
    }
}

static void filled(fs_net *net, fs_task *task)
{
    fs_peer_wake(net, FS_OWNER(fs_parcel, filling, task)->peer);
}

static void sent(fs_net *net, fs_task *task)
{
    fs_parcel_free(net, FS_OWNER(fs_parcel, sending, task));
}

fs_parcel *fs_parcel_take(fs_net *net, fs_peer *peer, size_t bytes)
{
    const bool large = bytes > FS_SMALL_PARCEL;
    fs_parcel **pool = large ? &net->large_parcels : &net->small_parcels, *parcel = *pool;
    if (!parcel || (large && peer->parcels >= MOST_PARCELS))
        return NULL;
    *pool = parcel->next;
    peer->parcels += large;
    *parcel = (fs_parcel){NULL,  peer, parcel->data, sizeof(fs_header), parcel->capacity,
                          false, true, {0, filled},  {1, sent},         NULL,
                          NULL};
    return parcel;
}

static fs_parcel *with_room(fs_net *net, fs_peer *peer, size_t bytes, bool has_effects)
{
    fs_parcel *parcel = peer->last_parcel;
    if (!peer->first_parcel || parcel->capacity - parcel->used < bytes) {
        fs_parcels_send(net, peer, true);
        if (has_effects && peer->last_effect + peer->unsent_effects >= peer->acked + WINDOW &&
            !fs_messages_landed(peer))
            return NULL;
        if (!(parcel = fs_parcel_take(net, peer, sizeof(fs_header) + bytes)))
            return NULL;
        *(peer->first_parcel ? &peer->last_parcel->next : &peer->first_parcel) = parcel;
        peer->last_parcel = parcel;
        fs_peer_wake(net, peer);
    }
    peer->unsent_effects += has_effects && !parcel->has_effects;
    parcel->has_effects |= has_effects;
    return parcel;
}

void *fs_parcels_add(fs_net *net, fs_peer *peer, fs_record record)
{
    const size_t size = fs_record_size(record.bytes);
    fs_parcel *parcel =
        with_room(net, peer, size, record.kind == FS_RECORD_PUT || record.kind == FS_RECORD_ATOMIC);
    if (!parcel)
        return NULL;
    fs_record *place = (fs_record *)(parcel->data + parcel->used);
    memset((char *)place + size - 8, 0, 8); /* the padding */
    *place = record;
    parcel->used += size;
    parcel->only_puts &= record.kind == FS_RECORD_PUT;
    net->activity++;
    return place + 1;
}

/* A message that the peer must acknowledge, though it may hold nothing. */
bool fs_parcels_add_empty(fs_net *net, fs_peer *peer)
{
    fs_parcel *parcel = with_room(net, peer, 0, true);
    if (parcel)
        parcel->only_puts = false;
    return parcel != NULL;
}

bool fs_messages_landed(fs_peer *peer)
{
    peer->needs_ack = peer->unsent_effects || peer->acked < peer->last_effect;
    return !peer->needs_ack;
}

static void flushed(fs_net *net, fs_task *task)
{
    fs_peer_wake(net, FS_OWNER(fs_peer, flushing, task));
}

bool fs_writes_landed(fs_net *net, fs_peer *peer)
{
    if (peer->has_written && peer->flushing.parts == 0) {
        peer->has_written = false;
        peer->flushing = (fs_task){1, flushed};
        (void)FS_TRY(net, net->transport->flush, peer->link, &peer->flushing);
    }
    return peer->flushing.parts == 0;
}

/* The record after `last`, or the first if that is NULL; NULL at the end. */
static const fs_record *next_record(const fs_parcel *parcel, const fs_record *last)
{
    const char *next =
        last ? (const char *)last + fs_record_size(last->bytes) : parcel->data + sizeof(fs_header);
    return next < parcel->data + parcel->used ? (const fs_record *)next : NULL;
}

/* Puts need not trouble the peer's CPU where RDMA keeps their order, once no message could be overtaken.
 * `keyless` gets a record whose key is worth asking for. */
static bool can_write(const fs_net *net, const fs_parcel *parcel, const fs_record **keyless)
{
    const fs_peer *peer = parcel->peer;
    if (!net->transport->ordered || !parcel->only_puts)
        return false;
    for (const fs_record *record = NULL; (record = next_record(parcel, record));) {
        const fs_piece *piece = fs_piece_holding(peer->keys[record->segment], record->offset);
        if (!piece && net->pieces[record->segment])
            *keyless = record;
        if (!piece || piece->needs_flush || record->offset + record->bytes > piece->first + piece->bytes)
            return false;
    }
    return peer->acked >= peer->last_effect && !peer->wrote_gpu;
}

static void write_records(fs_net *net, fs_parcel *parcel)
{
    fs_peer *peer = parcel->peer;
    for (const fs_record *record = NULL; (record = next_record(parcel, record));) {
        const fs_piece *piece = fs_piece_holding(peer->keys[record->segment], record->offset);
        const fs_transfer transfer = {(void *)fs_payload(record), net->region,
                                      piece->address + (record->offset - piece->first), piece->key,
                                      record->bytes};
        parcel->sending.parts++;
        (void)FS_TRY(net, net->transport->write, peer->link, transfer, &parcel->sending);
    }
    peer->has_written = true;
    fs_task_drop(net, &parcel->sending);
}

static bool has_yet_to_ask(const fs_peer *peer)
{
    return peer->needs_ack && !peer->unsent_effects && peer->asked < peer->last_effect &&
           peer->acked < peer->last_effect;
}

static void send_message(fs_net *net, fs_parcel *parcel, bool numbered)
{
    fs_peer *peer = parcel->peer;
    fs_header header = {net->job.token, numbered ? ++peer->sent : 0, peer->applied, net->job.pe, 0};
    if (parcel->has_effects)
        peer->last_effect = peer->sent;
    /* Where puts can go by RDMA, they do so again only once all is acknowledged. */
    if (has_yet_to_ask(peer) ||
        (parcel->has_effects && (net->transport->ordered || peer->sent - peer->asked >= ACK_EVERY)))
        header.flags |= FS_WANTS_ACK, peer->asked = peer->sent;
    if (peer->wrote_gpu && parcel->has_effects)
        header.flags |= FS_AFTER_GPU_WRITE, peer->wrote_gpu = false;
    peer->owes_ack = false;
    memcpy(parcel->data, &header, sizeof header);
    net->activity++, net->messages++;
    (void)FS_TRY(net, net->transport->send, peer->link, parcel->data, parcel->used, net->region,
                 &parcel->sending);
}

void fs_parcels_send(fs_net *net, fs_peer *peer, bool even_the_last)
{
    for (fs_parcel *parcel; (parcel = peer->first_parcel) && !net->failed;) {
        const fs_record *keyless = NULL;
        if (parcel->filling.parts || (!parcel->next && !even_the_last) ||
            (parcel->has_effects && !net->transport->ordered && !fs_writes_landed(net, peer)))
            return;
        peer->first_parcel = parcel->next;
        peer->unsent_effects -= parcel->has_effects;
        if (can_write(net, parcel, &keyless)) {
            write_records(net, parcel);
            continue;
        }
        if (keyless)
            fs_issue_ask_key(net, peer, keyless->segment, keyless->offset);
        send_message(net, parcel, true);
    }
    if ((peer->owes_ack || has_yet_to_ask(peer)) && fs_peer_is_linked(net, peer)) {
        fs_parcel *bare = fs_parcel_take(net, peer, 0);
        if (bare)
            send_message(net, bare, has_yet_to_ask(peer));
    }
}
