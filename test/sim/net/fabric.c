/* A transport between the PEs of one thread. It keeps only the order that transport.h promises, reads a
 * source at the last moment or reports it free long before it lands, and checks every region and key. */
#include "test/sim/net/world.h"

#include <stdlib.h>
#include <string.h>

enum { LOOK_AHEAD = 48, WIRE_UP_STEPS = 2 };

typedef enum work_kind { SEND, WRITE, READ, FLUSH } work_kind;

typedef struct work {
    struct work *next;
    work_kind kind;
    fs_transfer transfer;
    fs_event event;
    char *copy; /* of the source, once that has been reported free */
    uint64_t turn, due;
} work;

typedef struct work_list {
    work *first, **end;
} work_list;

struct fs_link {
    struct fs_link *next, *initiator;
    int from, to, wire_up_steps;
    bool is_broken;
    void *owner;
    work_list works;
};

struct fs_region {
    struct fs_region *next;
    fs_memory memory;
};

struct fs_key {
    struct fs_key *next;
    fs_link *link;
    fs_memory memory;
};

typedef struct nic {
    fs_transport transport;
    int pe, receives;
    uint64_t turn; /* counts calls of `progress`; work of this turn is held back */
    bool holds_work;
    void *buffers[FS_RECEIVES];
    fs_link *links;
    fs_region *regions;
    fs_key *keys;
    work_list events;
} nic;

static nic *nics[PES];

static void append(work_list *list, work *item)
{
    item->next = NULL;
    *(list->first ? list->end : &list->first) = item;
    list->end = &item->next;
}

static void discard(work_list *list, work **place)
{
    work *item = *place;
    if (!(*place = item->next))
        list->end = place;
    free(item->copy);
    free(item);
}

static void report(int pe, fs_event event)
{
    work *item = zeroed(sizeof *item);
    item->event = event, item->due = some_time_later();
    append(&nics[pe]->events, item);
}

static bool holds(fs_memory memory, uint64_t address, size_t bytes)
{
    const uint64_t offset = address - (uintptr_t)memory.address;
    return offset < memory.bytes && bytes <= memory.bytes - offset;
}

/* The blob is the link of the side that connects. */
static int wire_up(fs_transport *transport, fs_link **link, bool is_outgoing, void *owner,
                   const fs_blob *incoming, fs_blob *outgoing, fs_error *error)
{
    nic *self = (nic *)transport;
    fs_link *other = NULL;
    (void)error;
    CHECK(incoming->bytes == (is_outgoing && !*link ? 0 : sizeof(void *)));
    memcpy(&other, incoming->data, incoming->bytes);
    if (!*link) {
        *link = zeroed(sizeof **link);
        **link = (fs_link){self->links, is_outgoing ? *link : other, self->pe, .owner = owner};
        self->links = *link, world.links += is_outgoing;
    }
    CHECK(!other || other == (*link)->initiator);
    if (!is_outgoing)
        (*link)->initiator->to = self->pe;
    outgoing->bytes = is_outgoing && (*link)->wire_up_steps++ == WIRE_UP_STEPS ? 0 : sizeof(void *);
    memcpy(outgoing->data, &(*link)->initiator, sizeof(void *));
    return 0;
}

static bool rebind(fs_transport *self, const fs_locality *locality)
{
    (void)self, (void)locality;
    return true;
}

static int register_memory(fs_transport *transport, fs_memory memory, fs_region **region, fs_error *error)
{
    nic *self = (nic *)transport;
    (void)error;
    *region = zeroed(sizeof **region);
    **region = (fs_region){self->regions, memory};
    self->regions = *region;
    return 0;
}

static int pack_key(fs_transport *self, fs_region *region, fs_link *accepted, fs_blob *packed,
                    fs_error *error)
{
    const fs_key key = {NULL, accepted->initiator, region->memory};
    (void)self, (void)error;
    memcpy(packed->data, &key, packed->bytes = sizeof key);
    return 0;
}

static int unpack_key(fs_transport *transport, fs_link *link, const fs_blob *packed, fs_key **key,
                      fs_error *error)
{
    nic *self = (nic *)transport;
    (void)error;
    CHECK(packed->bytes == sizeof **key);
    *key = memcpy(zeroed(sizeof **key), packed->data, sizeof **key);
    CHECK((*key)->link == link);
    (*key)->next = self->keys, self->keys = *key;
    return 0;
}

static int receive(fs_transport *transport, void *buffer, fs_region *region, fs_error *error)
{
    nic *self = (nic *)transport;
    (void)error;
    CHECK(self->receives < FS_RECEIVES && holds(region->memory, (uintptr_t)buffer, FS_MESSAGE_BYTES));
    self->buffers[self->receives++] = memset(buffer, 0xdb, 256);
    return 0;
}

static int post(fs_link *link, work_kind kind, fs_transfer t, void *token)
{
    CHECK(link && link->wire_up_steps > WIRE_UP_STEPS);
    if (kind != FLUSH)
        CHECK(t.bytes > 0 && (t.region ? holds(t.region->memory, (uintptr_t)t.local, t.bytes)
                                       : kind != SEND && world.shape.any_memory));
    if (kind == WRITE || kind == READ)
        CHECK(t.key->link == link && holds(t.key->memory, t.remote, t.bytes));
    work *item = zeroed(sizeof *item);
    *item = (work){
        NULL, kind, t, {FS_EVENT_DONE, token, 0, NULL}, NULL, nics[link->from]->turn, some_time_later()};
    append(&link->works, item);
    nics[link->from]->holds_work = true;
    return 0;
}

static int post_send(fs_link *link, const void *message, size_t bytes, fs_region *region, void *token,
                     fs_error *error)
{
    (void)error, world.sends++;
    CHECK(bytes <= FS_MESSAGE_BYTES);
    return post(link, SEND, (fs_transfer){(void *)message, region, .bytes = bytes}, token);
}

static int post_write(fs_link *link, fs_transfer transfer, void *token, fs_error *error)
{
    (void)error, world.writes++;
    return post(link, WRITE, transfer, token);
}

static int post_read(fs_link *link, fs_transfer transfer, void *token, fs_error *error)
{
    (void)error, world.reads++;
    return post(link, READ, transfer, token);
}

static int post_flush(fs_link *link, void *token, fs_error *error)
{
    (void)error;
    return post(link, FLUSH, (fs_transfer){0}, token);
}

static char *fetch(int pe, const char *at, size_t bytes, bool on_gpu)
{
    char *copy = malloc(bytes);
    CHECK(copy);
    if (on_gpu)
        gpu_nic_read(pe, copy, at, bytes);
    else
        memcpy(copy, at, bytes);
    return copy;
}

static void deposit(int pe, char *at, const char *data, size_t bytes, bool on_gpu)
{
    if (on_gpu)
        gpu_nic_write(pe, at, data, bytes);
    else
        memcpy(at, data, bytes);
}

/* Returns whether the work is over. */
static bool advance(const fs_link *link, work *item)
{
    const fs_transfer t = item->transfer;
    const bool local_gpu = t.region && t.region->memory.on_gpu;
    nic *target = nics[link->to];
    if (item->kind == FLUSH || item->kind == READ) {
        if (item->kind == READ) {
            item->copy = fetch(link->to, (char *)t.remote, t.bytes, t.key->memory.on_gpu);
            deposit(link->from, t.local, item->copy, t.bytes, local_gpu);
        }
        report(link->from, item->event);
        return true;
    }
    if (item->kind == SEND && target->receives <= (world.shape.few_receives ? FS_RECEIVES - 2 : 0)) {
        world.starved++;
        return false;
    }
    if (!item->copy) {
        item->copy = fetch(link->from, t.local, t.bytes, local_gpu);
        report(link->from, item->event);
        if (world_draw(2)) {
            item->due = some_time_later();
            return false;
        }
    }
    if (item->kind == WRITE) {
        deposit(link->to, (char *)t.remote, item->copy, t.bytes, t.key->memory.on_gpu);
    } else {
        void *buffer = memcpy(target->buffers[--target->receives], item->copy, t.bytes);
        report(link->to, (fs_event){FS_EVENT_RECEIVED, buffer, t.bytes, NULL});
    }
    return true;
}

static void tick_link(fs_link *link)
{
    bool after_write = false, after_send = false;
    work **place = &link->works.first;
    for (int seen = 0; *place && (*place)->turn < nics[link->from]->turn && seen < LOOK_AHEAD; seen++) {
        work *item = *place;
        const bool waits = item->due > world.now || (item->kind == SEND && after_send) ||
                           (after_write && (world.shape.ordered || item->kind == FLUSH));
        if (!waits && advance(link, item)) {
            discard(&link->works, place);
            continue;
        }
        after_write |= item->kind == WRITE, after_send |= item->kind == SEND;
        place = &item->next;
    }
}

bool fabric_tick(void)
{
    bool busy = false;
    for (int pe = 0; pe < PES; pe++)
        for (fs_link *link = nics[pe]->links; link; link = link->next)
            if (link->works.first && !link->is_broken)
                tick_link(link), busy = true;
    return busy;
}

bool fabric_has_news(int pe)
{
    return nics[pe]->events.first;
}

void fabric_break(int from, int to)
{
    for (fs_link *link = nics[from]->links; link; link = link->next)
        if (link->initiator == link && link->to == to) {
            link->is_broken = true;
            report(from, (fs_event){FS_EVENT_BROKEN, link->owner, 0, "the cable was cut"});
        }
}

/* Events pass each other, except for those of messages. */
static int progress(fs_transport *transport, fs_event *events, int most, fs_error *error)
{
    nic *self = (nic *)transport;
    bool after_message = false;
    int count = 0;
    (void)error;
    self->turn++, self->holds_work = false;
    work **place = &self->events.first;
    for (int seen = 0; *place && count < most && seen < LOOK_AHEAD; seen++) {
        const bool is_message = (*place)->event.kind == FS_EVENT_RECEIVED;
        if ((*place)->due > world.now || (is_message && after_message)) {
            after_message |= is_message;
            place = &(*place)->next;
        } else {
            events[count++] = (*place)->event;
            discard(&self->events, place);
        }
    }
    return count;
}

static bool arm(fs_transport *transport)
{
    const nic *self = (nic *)transport;
    return !self->holds_work && !self->events.first;
}

#define FREE_ALL(type, first)                    \
    for (type * next; (first); (first) = next) { \
        next = (first)->next;                    \
        free(first);                             \
    }

static void close_nic(fs_transport *transport)
{
    nic *self = (nic *)transport;
    for (fs_link *link = self->links; link; link = link->next)
        while (link->works.first)
            discard(&link->works, &link->works.first);
    FREE_ALL(work, self->events.first)
    FREE_ALL(fs_link, self->links)
    FREE_ALL(fs_region, self->regions)
    FREE_ALL(fs_key, self->keys)
    free(self);
}

fs_transport *fabric_open(int pe)
{
    nics[pe] = zeroed(sizeof(nic));
    nics[pe]->pe = pe;
    nics[pe]->transport = (fs_transport){.name = "fabric",
                                         .has_rdma = world.shape.has_rdma,
                                         .ordered = world.shape.ordered,
                                         .any_memory = world.shape.any_memory,
                                         .fd = -1,
                                         .wire_up = wire_up,
                                         .rebind = rebind,
                                         .register_memory = register_memory,
                                         .pack_key = pack_key,
                                         .unpack_key = unpack_key,
                                         .receive = receive,
                                         .send = post_send,
                                         .write = post_write,
                                         .read = post_read,
                                         .flush = post_flush,
                                         .progress = progress,
                                         .arm = arm,
                                         .close = close_nic};
    return &nics[pe]->transport;
}
