/* Runs a group of sends and receives as one kernel. A transfer with a near peer is divided into stripes, each
 * with a channel of its own. The receiver says where its slots are:
 *
 *   receiver:  grant (the slots, or its dest if that is in the heap;  its size);  empty the slots
 *   sender:    wait for the grant;  compare the sizes;  fill the slots
 *
 * A small one goes by mail instead (mail.h). A transfer with a far peer goes through a port, where the
 * proxies do the same.
 *
 * A worker takes some stripes of each transfer of one chain, in order. A block polls all its workers, and
 * moves a slot for each that is ready. None ever waits for its peer, so all transfers advance together. */
#ifndef FS_DEVICE_COLL_SEND_RECEIVE_H
#define FS_DEVICE_COLL_SEND_RECEIVE_H

#include "block_move.h"
#include "mail.h"
#include "pool.h"

typedef enum fs_worker_state { FS_TO_BEGIN, FS_UNDER_WAY, FS_READY, FS_FINISHED } fs_worker_state;

typedef struct fs_worker {
    char *slots;      /* NULL if the stripe goes straight to the receiver's dest */
    char *dest;       /* what the receiver has granted */
    uint64_t at, end; /* what is left of the stripe, within the transfer */
    fs_channel channel;
    uint32_t slot_bytes;
    uint16_t chain, transfer, area;
    uint8_t stripe, state, kind, offered;
    bool is_mail;
} fs_worker;

/* What a block's threads share. */
typedef struct fs_group_block {
    const fs_chain *chains;
    const fs_transfer_call *transfers;
    char *areas;
    uint32_t area_bytes;
    int pool;
    fs_worker workers[FS_MOST_CHAINS];
    fs_listed_copy copies[FS_MOST_CHAINS]; /* of the workers that are ready */
} fs_group_block;

FS_INLINE fs_port fs_chain_port(const fs_chain *chain)
{
    fs_fifo *const fifo = fs_here()->fifo; /* none in a job on one node, whose chains have no port */
    const fs_port port = {chain->slots, NULL, chain->address,
                          fifo ? &fifo->ports.counters[chain->port] : NULL, chain->port};
    return port;
}

/* Moves on to the first of its stripes from `stripe` on, in this transfer or a later one. */
FS_INLINE void fs_worker_seek(const fs_group_block *b, fs_worker *w, int stripe)
{
    const fs_chain *chain = &b->chains[w->chain];
    w->state = FS_FINISHED;
    FS_NO_UNROLL
    for (; w->transfer < chain->first + chain->count; w->transfer++, stripe %= chain->workers) {
        const size_t bytes = b->transfers[w->transfer].bytes;
        const int stripes = fs_transfer_stripes(chain, bytes);
        if (stripe < stripes) {
            const fs_span whole = {0, bytes}, span = stripes > 1 ? fs_slice(bytes, stripe, stripes) : whole;
            w->stripe = (uint8_t)stripe, w->at = span.first, w->end = span.first + span.count;
            w->state = FS_TO_BEGIN, w->offered = 0,
            w->is_mail = w->kind < FS_FAR_SEND && fs_is_mail(chain, bytes);
            return;
        }
    }
}

FS_INLINE void fs_worker_grant(const fs_group_block *b, fs_worker *w, const fs_chain *chain,
                               const fs_transfer_call *t)
{
    const bool is_direct = fs_in_heap(t->dest, t->bytes);
    w->slot_bytes = is_direct ? 0 : b->area_bytes / FS_CHANNEL_SLOTS;
    w->slots = is_direct ? NULL : b->areas + (size_t)w->area * b->area_bytes;
    fs_grant(chain, w->stripe,
             w->is_mail  ? (char *)fs_mailbox(chain)
             : is_direct ? t->dest
                         : w->slots,
             w->slot_bytes, t->bytes);
    w->channel.position = w->channel.seen = fs_chain_pair(chain, w->stripe, false)->ends.in.position;
}

/* Returns whether the grant has come. It frees all the slots of earlier transfers too. */
FS_INLINE bool fs_worker_accept(const char *call, fs_worker *w, const fs_chain *chain,
                                const fs_transfer_call *t)
{
    fs_channel_pair *pair = fs_chain_pair(chain, w->stripe, false);
    w->channel.position = w->channel.seen = pair->ends.out.position;
    if (!(w->dest = fs_read_grant(call, chain, w->stripe, t->bytes, &w->slot_bytes)))
        return false;
    pair->accepted++, w->slots = w->slot_bytes ? w->dest : NULL;
    return true;
}

FS_INLINE fs_listed_copy fs_worker_copy(const fs_worker *w, const fs_transfer_call *t, bool sends, char *slot,
                                        size_t bytes)
{
    const fs_listed_copy send = {slot, (const char *)((uintptr_t)t->source + w->at), bytes, FS_TO_PEER};
    const fs_listed_copy receive = {(char *)((uintptr_t)t->dest + w->at), slot, bytes, FS_FROM_SLOT};
    return sends ? send : receive;
}

/* Returns whether a copy is ready. */
FS_INLINE bool fs_worker_poll_near(const char *call, const fs_group_block *b, fs_worker *w,
                                   const fs_chain *chain, const fs_transfer_call *t, fs_listed_copy *copy)
{
    const bool sends = w->kind == FS_NEAR_SEND;
    if (w->state == FS_TO_BEGIN && !sends)
        fs_worker_grant(b, w, chain, t);
    else if (w->state == FS_TO_BEGIN && !fs_worker_accept(call, w, chain, t))
        return false;
    w->state = FS_UNDER_WAY;
    if (w->is_mail) /* the rest of it is on its way once any has come */
        return sends || fs_load(fs_mailbox(chain), 8) != 0;
    fs_channel *channel = &w->channel;
    if (sends ? !fs_channel_has_room(*channel) : !fs_channel_has_data(*channel)) {
        const fs_channel_pair *pair = fs_chain_pair(chain, w->stripe, false);
        const uint32_t count = fs_channel_poll(sends ? &pair->freed : &pair->filled);
        /* Collectives do not advance `freed`, so it may be an old one. */
        if (!sends || count - channel->seen <= channel->position - channel->seen)
            channel->seen = count;
        if (sends ? !fs_channel_has_room(*channel) : !fs_channel_has_data(*channel))
            return false;
    }
    *copy =
        w->slots
            ? fs_worker_copy(w, t, sends, fs_channel_slot(w->slots, w->slot_bytes, channel->position),
                             fs_min(w->end - w->at, w->slot_bytes))
            : fs_worker_copy(w, t, sends, (char *)((uintptr_t)w->dest + w->at), sends ? w->end - w->at : 0);
    return true;
}

FS_INLINE void fs_worker_post(const fs_worker *w, const fs_chain *chain, const fs_transfer_call *t,
                              unsigned ahead)
{
    const fs_port port = fs_chain_port(chain);
    const bool sends = w->kind == FS_FAR_SEND;
    const uint32_t bytes =
        (uint32_t)fs_min(w->end - w->at - (size_t)ahead * FS_PORT_SLOT_BYTES, FS_PORT_SLOT_BYTES);
    const fs_slot_request r = {fs_port_address(&port, sends, w->channel.position + ahead, bytes),
                               t->bytes,
                               chain->pe,
                               bytes,
                               (uint32_t)chain->team | FS_TAG_TRANSFER,
                               chain->port,
                               (uint32_t)FS_SLOT_LAST | (sends ? FS_SLOT_SEND : 0)};
    fs_far_post(fs_far_reserve(1), r);
}

/* A send ends once its last slot has been freed, which its peer's receive does. */
FS_OUTLINE bool fs_worker_poll_far(const fs_group_block *b, fs_worker *w, const fs_chain *chain,
                                   const fs_transfer_call *t, fs_listed_copy *copy)
{
    FS_IS_SHARED(b);
    const fs_port port = fs_chain_port(chain);
    const bool sends = w->kind == FS_FAR_SEND,
               is_draining = sends && w->state == FS_UNDER_WAY && w->at == w->end;
    if (w->state == FS_TO_BEGIN) {
        w->channel = sends ? fs_port_ends(&port)->out : fs_port_ends(&port)->in;
        w->channel.seen = w->channel.position;
    }
    FS_NO_UNROLL
    for (;
         !sends && w->offered < FS_CHANNEL_SLOTS && (w->offered == 0 || w->end - w->at > FS_PORT_SLOT_BYTES);
         w->offered++)
        fs_worker_post(w, chain, t, w->offered);
    w->state = FS_UNDER_WAY;
    if (is_draining || (sends ? !fs_channel_has_room(w->channel) : !fs_channel_has_data(w->channel)))
        w->channel.seen = (uint32_t)(fs_port_poll(&port) >> (sends ? 0 : 32));
    if (is_draining && w->channel.seen == w->channel.position)
        fs_worker_seek(b, w, 1);
    if (is_draining || (sends ? !fs_channel_has_room(w->channel) : !fs_channel_has_data(w->channel)))
        return false;
    *copy = fs_worker_copy(w, t, sends, fs_port_slot(&port, sends, w->channel.position, 0),
                           fs_min(w->end - w->at, FS_PORT_SLOT_BYTES));
    return true;
}

/* A worker that has moved on looks at its next stripe at once, since the block may pause after this. */
FS_OUTLINE void fs_worker_poll(const char *call, fs_group_block *b, int index)
{
    FS_IS_SHARED(b);
    fs_worker *w = &b->workers[index];
    fs_listed_copy *copy = &b->copies[index];
    copy->bytes = 0;
    const fs_chain *chain = &b->chains[w->chain];
    FS_NO_UNROLL
    for (int polled = -1; w->state != FS_FINISHED && w->transfer != polled;) {
        const fs_transfer_call *t = &b->transfers[polled = w->transfer];
        if (w->kind == FS_SELF_COPY)
            *copy = fs_worker_copy(w, t, true, (char *)((uintptr_t)t->dest + w->at), w->end - w->at);
        if (w->kind == FS_SELF_COPY ||
            (w->kind >= FS_FAR_SEND ? fs_worker_poll_far(b, w, chain, t, copy)
                                    : fs_worker_poll_near(call, b, w, chain, t, copy)))
            w->state = FS_READY;
    }
}

/* The block has synchronised since the worker's copy. */
FS_OUTLINE void fs_worker_advance(fs_group_block *b, int index)
{
    FS_IS_SHARED(b);
    fs_worker *w = &b->workers[index];
    const fs_chain *chain = &b->chains[w->chain];
    const fs_port port = fs_chain_port(chain);
    if (w->is_mail) {
        if (w->kind == FS_NEAR_RECEIVE)
            fs_publish(); /* the zeroes, before the next grant */
        fs_worker_seek(b, w, chain->workers);
        return;
    }
    if (w->kind == FS_NEAR_SEND || w->kind == FS_FAR_SEND)
        fs_publish(); /* pairs with the acquire of the receiver, or of the proxy */
    else
        fs_publish_launch(); /* the slot has been read */
    if (w->kind == FS_NEAR_SEND) {
        fs_channel_advance(&w->channel, &fs_chain_pair(chain, w->stripe, true)->filled);
        fs_chain_pair(chain, w->stripe, false)->ends.out = w->channel;
    } else if (w->kind == FS_NEAR_RECEIVE) {
        fs_channel_advance(&w->channel, &fs_chain_pair(chain, w->stripe, true)->freed);
        fs_chain_pair(chain, w->stripe, false)->ends.in = w->channel;
    } else if (w->kind == FS_FAR_SEND) {
        fs_worker_post(w, chain, &b->transfers[w->transfer], 0);
        fs_port_ends(&port)->out.position = ++w->channel.position;
    } else if (w->kind == FS_FAR_RECEIVE) {
        fs_port_ends(&port)->in.position = ++w->channel.position, w->offered--;
    }
    w->at = w->kind == FS_NEAR_RECEIVE && !w->slots ? w->end : w->at + b->copies[index].bytes;
    w->state = FS_UNDER_WAY;
    if (w->at == w->end && w->kind != FS_FAR_SEND)
        fs_worker_seek(b, w, w->stripe + chain->workers);
}

/* The warps take small messages in turn, and the whole block takes a large one. */
FS_OUTLINE void fs_group_move_mail(const char *call, const fs_group_block *b, int count)
{
    FS_IS_SHARED(b);
    enum { FS_MOST_FOR_A_WARP = 2 << 10 };
    FS_NO_UNROLL
    for (unsigned i = 0; i < (unsigned)count; i++) {
        const fs_worker *w = &b->workers[i];
        if (w->state != FS_READY || !w->is_mail)
            continue;
        const fs_transfer_call *t = &b->transfers[w->transfer];
        const unsigned threads = t->bytes > FS_MOST_FOR_A_WARP ? FS_MOVE_GROUP : FS_COPY_LANES;
        const unsigned first = t->bytes > FS_MOST_FOR_A_WARP ? 0 : i * FS_COPY_LANES % FS_MOVE_GROUP,
                       rank = fs_group_rank(FS_BLOCK) - first;
        if (rank < threads && w->kind == FS_NEAR_SEND)
            fs_mail_send((fs_vector *)w->dest, t->source, (unsigned)t->bytes, rank, threads);
        else if (rank < threads)
            fs_mail_receive(call, &b->chains[w->chain], t->dest, (unsigned)t->bytes, rank, threads);
    }
}

/* A thread's first worker. Consecutive ones are in different warps, so that they do not wait for each other.
 */
FS_INLINE int fs_first_worker(void)
{
    const unsigned rank = fs_group_rank(FS_BLOCK);
    return (int)(rank % FS_COPY_LANES * (FS_MOVE_GROUP / FS_COPY_LANES) + rank / FS_COPY_LANES);
}

/* The block takes every `working`th worker. Returns how many that is. */
FS_INLINE int fs_group_open(fs_group_block *b, const fs_group_call *c, int index, int working)
{
    const int count = (c->workers - index + working - 1) / working;
    FS_NO_UNROLL
    for (int i = fs_first_worker(); i < count; i += (int)FS_MOVE_GROUP) {
        const int worker = index + i * working;
        int low = 0;
        FS_NO_UNROLL
        for (int high = c->chain_count; high - low > 1;)
            *(b->chains[(low + high) / 2].first_worker <= worker ? &low : &high) = (low + high) / 2;
        fs_worker *w = &b->workers[i];
        w->chain = (uint16_t)low, w->transfer = b->chains[low].first, w->kind = b->chains[low].kind;
        w->dest = NULL,
        w->area = (uint16_t)(b->chains[low].first_area + worker - b->chains[low].first_worker);
        fs_worker_seek(b, w, worker - b->chains[low].first_worker);
    }
    return count;
}

FS_INLINE void fs_group_work(const char *call, fs_group_block *b, int count)
{
    const int rank = fs_first_worker(), threads = (int)FS_MOVE_GROUP;
    for (unsigned polls = 0;;) {
        FS_NO_UNROLL
        for (int i = rank; i < count; i += threads)
            fs_worker_poll(call, b, i);
        fs_group_sync(FS_BLOCK);
        const fs_worker *waiting = NULL;
        bool has_moved = false, has_mail = false;
        FS_NO_UNROLL
        for (const fs_worker *w = b->workers; w < b->workers + count; w++) {
            has_moved |= w->state == FS_READY, has_mail |= w->state == FS_READY && w->is_mail;
            waiting = w->state == FS_FINISHED ? waiting : w;
        }
        if (!waiting)
            return;
        if (has_mail)
            fs_group_move_mail(call, b, count);
        if (has_moved)
            fs_copy_list(b->copies, count);
        fs_group_sync(FS_BLOCK);
        FS_NO_UNROLL
        for (int i = rank; i < count; i += threads)
            if (b->workers[i].state == FS_READY)
                fs_worker_advance(b, i);
        if (has_moved)
            polls = 0;
        else if (rank == 0)
            fs_pause(&polls, fs_for_peer(call, &b->chains[waiting->chain]));
    }
}

/* A whole kernel's work for one block. The kernel holds its first team's ticket, since it uses that team's
 * memory, but it is not one of the team's collectives. */
FS_INLINE void fs_group_run(const char *call, fs_group_block *b, const fs_group_call *c, int index,
                            int blocks)
{
    const fs_caller by = {call, FS_BLOCK};
    fs_team *team = fs_here()->teams + c->team;
    if (fs_group_rank(by.scope) == 0) {
        b->chains = c->chains ? c->chains : c->listed_chains;
        b->transfers = c->transfers ? c->transfers : c->listed_transfers;
    }
    if (c->chains) /* which that kernel has brought */
        fs_await_previous_kernel();
    fs_group_sync(by.scope);
    int count = fs_group_open(b, c, index, blocks);
    fs_await_previous_kernel();
    if (fs_is_last_thread(by.scope)) {
        b->pool = index == 0 ? fs_pool_take(team, c->pools, blocks) : fs_pool_await(call, team);
        b->areas = fs_pool_memory(team, b->pool);
        b->area_bytes = (uint32_t)fs_min((uint32_t)fs_pool_bytes(b->pool) / (uint32_t)(c->areas + !c->areas),
                                         FS_MOST_GRANTED_BYTES) &
                        ~31U;
    }
    fs_group_sync(by.scope);
    const bool works = index == 0 || b->pool != FS_NO_POOL;
    if (works && b->pool == FS_NO_POOL && blocks > 1)
        count = fs_group_open(b, c, 0, 1);
    if (index == 0 && fs_is_last_thread(by.scope)) {
        const fs_local_team claimed = fs_local_team_claim(by, c->team);
        if (claimed.ticket != claimed.head.calls_ended)
            fs_fail(call, FS_FAULT_BUSY, (uintptr_t)team, 0);
    }
    if (works)
        fs_group_work(call, b, count);
    fs_let_next_kernel_start();
    fs_group_sync(by.scope);
    const uint32_t done =
        fs_group_rank(by.scope) == 0 ? fs_pool_leave(team, index, blocks, b->pool, false) : 0;
    if (done) {
        fs_pool_give_back(team, done);
        fs_modify(&team->calls_begun, FS_ATOMIC_ADD, UINT32_MAX, 0, 4);
    }
}

#endif
