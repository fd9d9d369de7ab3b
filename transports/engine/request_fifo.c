/* The proxy's side of the request ring: turns kernels' requests into operations. device/request_fifo.h has
 * the protocol. */
#include "transports/engine/engine.h"
#include "util/clock.h"

#include <stdlib.h>

enum {
    SLOTS_A_TURN = 2048,
    MORE_TIMEOUT_NS = 10000 /* for the signal that a put has promised; a send on TCP costs about as much */
};

typedef struct request {
    fs_op op;
    uint64_t *words; /* its slot, if the kernel waits for an answer there */
    unsigned slots;
    bool is_done;
} request;

typedef struct fs_drain {
    fs_fifo *fifo;
    const uint64_t *tickets;
    uint64_t read, freed;
    uint64_t timeouts; /* when to stop waiting for more, or 0 */
    struct {
        uint16_t team, kind;
    } collectives[FS_MOST_TEAMS]; /* a queue */
    unsigned first_collective, collective_count;
    request requests[FS_FIFO_SLOTS];
} fs_drain;

typedef struct contents {
    unsigned code;
    int pe;
    uint64_t offset, a, b;
} contents;

int fs_net_use_fifo(fs_net *net, fs_fifo *fifo, const uint64_t *tickets, fs_error *error)
{
    if (!(net->drain = calloc(1, sizeof *net->drain)))
        return fs_error_set(error, "Out of host memory.");
    net->drain->fifo = fifo, net->drain->tickets = tickets;
    return 0;
}

/* False while any word has yet to come. */
static bool read_slot(const fs_drain *drain, uint64_t ticket, contents *c)
{
    const uint64_t *slot = drain->fifo->slots[ticket % FS_FIFO_SLOTS].word;
    uint64_t w[4];
    if (ticket - drain->freed >= FS_FIFO_SLOTS)
        return false;
    for (int i = 0; i < 4; i++)
        if (!((w[i] = fs_word_load_acquire(slot + i, 8)) & FS_SLOT_FULL)) /* pairs with the kernel's fence */
            return false;
    *c = (contents){(unsigned)(w[0] >> 32) & 0xffff, (int)(uint32_t)w[0], w[1] ^ FS_SLOT_FULL,
                    (w[2] ^ FS_SLOT_FULL) | (w[0] << 1 & FS_SLOT_FULL),
                    (w[3] ^ FS_SLOT_FULL) | (w[0] << 2 & FS_SLOT_FULL)};
    return true;
}

static void done(fs_op *op)
{
    request *r = FS_OWNER(request, op, op);
    r->is_done = true;
    if (r->words) {
        fs_word_store(r->words + 1, op->value, 8);
        fs_word_store_release(r->words, FS_SLOT_ANSWERED, 8); /* pairs with fs_fifo_await_answer */
    }
}

/* Gathers a warp's stores to neighbouring elements into one put. Those that have an order are never joined,
 * since the bytes of one put have none. */
static void join_words(const fs_drain *drain, request *r, contents first)
{
    enum { JOINS = FS_FAR_WORD | FS_FAR_FOLLOWS };
    for (contents c = first;;) {
        fs_word_store(r->op.local + r->op.bytes, c.a, (unsigned)first.b);
        r->op.bytes += first.b;
        if (!read_slot(drain, drain->read + r->slots, &c) || c.code != JOINS || c.pe != first.pe ||
            c.b != first.b || c.offset != first.offset + r->op.bytes)
            return;
        r->slots++;
    }
}

static void take(fs_net *net, contents c)
{
    fs_drain *drain = net->drain;
    const unsigned kind = c.code & FS_FAR_KIND;
    request *r = &drain->requests[drain->read % FS_FIFO_SLOTS];
    fs_op *op = &r->op;
    *r = (request){{FS_OP_PUT, FS_GPU_HEAP, c.pe, false, c.offset,
                    fs_inline_data_of(drain->fifo, drain->read), c.b, .done = done},
                   c.code & FS_FAR_WAIT ? drain->fifo->slots[drain->read % FS_FIFO_SLOTS].word : NULL,
                   1,
                   false};
    if (kind == FS_FAR_WORD) {
        op->bytes = 0;
        join_words(drain, r, c);
    } else if (kind == FS_FAR_FETCH) {
        op->kind = FS_OP_GET, op->local = (char *)&op->value;
    } else if (kind == FS_FAR_PUT_INLINE || kind == FS_FAR_GET_INLINE) {
        op->kind = kind == FS_FAR_PUT_INLINE ? FS_OP_PUT : FS_OP_GET;
        r->slots = fs_inline_slots(c.b);
    } else if (kind == FS_FAR_PUT || kind == FS_FAR_GET) {
        op->kind = kind == FS_FAR_PUT ? FS_OP_PUT : FS_OP_GET;
        op->local = (char *)(uintptr_t)c.a, op->on_gpu = !(c.code & FS_FAR_ON_HOST);
    } else if (kind == FS_FAR_ATOMIC) {
        op->kind = FS_OP_ATOMIC;
        op->atomic = (fs_atomic_request){c.code >> FS_FAR_OP_SHIFT, c.code >> FS_FAR_SIZE_SHIFT & 0xf,
                                         r->words != NULL, c.a, c.b};
    } else if (kind == FS_FAR_QUIET) {
        op->kind = FS_OP_QUIET;
    } else if (drain->collective_count < FS_MOST_TEAMS) {
        const unsigned last = (drain->first_collective + drain->collective_count++) % FS_MOST_TEAMS;
        drain->collectives[last].team = (uint16_t)c.a, drain->collectives[last].kind = (uint16_t)kind;
        r->is_done = true;
    } else {
        fs_net_fail(net,
                    "Kernels run several collectives on one team at once. Make each call from one thread, "
                    "warp or block of a PE.");
        return;
    }
    drain->read += r->slots;
    if (!r->is_done)
        fs_net_submit(net, op);
}

static void free_slots(fs_net *net)
{
    fs_drain *drain = net->drain;
    const uint64_t before = drain->freed;
    while (drain->freed < drain->read) {
        const request *r = &drain->requests[drain->freed % FS_FIFO_SLOTS];
        if (!r->is_done || (r->words && fs_word_load_acquire(r->words, 8) != 0)) /* pairs with its emptying */
            break;
        for (const uint64_t end = drain->freed + r->slots; drain->freed < end; drain->freed++)
            for (int i = 0; i < 4; i++)
                fs_word_store(&drain->fifo->slots[drain->freed % FS_FIFO_SLOTS].word[i], 0, 8);
    }
    if (drain->freed != before) {
        fs_word_store_release(&drain->fifo->freed, drain->freed, 8); /* the zeroes, to fs_fifo_reserve */
        net->activity++;
    }
}

/* Returns whether the last one promised more. */
static bool take_some(fs_net *net, uint64_t most)
{
    const uint64_t end = net->drain->read + most;
    bool more = false;
    for (contents c; net->drain->read < end && !net->failed && read_slot(net->drain, net->drain->read, &c);) {
        more = c.code & FS_FAR_MORE;
        take(net, c);
        net->activity++;
    }
    return more;
}

void fs_net_catch_up(fs_net *net)
{
    if (net->drain)
        take_some(net, FS_FIFO_SLOTS);
}

bool fs_drain_progress(fs_net *net)
{
    fs_drain *drain = net->drain;
    const uint64_t before = drain->read;
    const bool more = take_some(net, SLOTS_A_TURN);
    free_slots(net);
    if (drain->read != before)
        drain->timeouts = more ? fs_clock_ns() + MORE_TIMEOUT_NS : 0;
    else if (drain->timeouts && fs_clock_ns() > drain->timeouts)
        drain->timeouts = 0;
    return drain->timeouts != 0;
}

uint64_t fs_net_count_requests(fs_net *net)
{
    return net->drain ? fs_memory_peek_gpu(net, net->drain->tickets, 8) : 0;
}

bool fs_net_has_taken(const fs_net *net, uint64_t requests)
{
    return !net->drain || net->drain->read >= requests;
}

bool fs_net_has_collective(const fs_net *net)
{
    return net->drain && net->drain->collective_count > 0;
}

bool fs_net_take_collective(fs_net *net, int *team, unsigned *kind)
{
    fs_drain *drain = net->drain;
    if (!fs_net_has_collective(net))
        return false;
    *team = drain->collectives[drain->first_collective].team;
    *kind = drain->collectives[drain->first_collective].kind;
    drain->first_collective = (drain->first_collective + 1) % FS_MOST_TEAMS, drain->collective_count--;
    return true;
}
