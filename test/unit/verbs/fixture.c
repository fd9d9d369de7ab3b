/* See fixture.h. */
#include "test/unit/verbs/fixture.h"

#include "util/clock.h"

#include <poll.h>
#include <sys/mman.h>

enum { MOST_SIDES = 4, MOST_LINKS = 64, TIMEOUT_S = 60 };

/* A send queue as a NIC sees it: a slot is free once a completion at or behind it has been polled. */
typedef struct queue {
    struct ibv_qp *qp;
    uint64_t ids[FS_VERBS_DEPTH];
    int head, tail;
} queue;

spy_counts spied;
fs_error error;

static side sides[MOST_SIDES];
static queue queues[MOST_LINKS];
static int side_count, queue_count;
static struct ibv_context_ops provider;

static int spy_post(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **refused)
{
    queue *own = queues;
    while (own->qp != qp)
        own++;
    spied.posts++;
    for (const struct ibv_send_wr *request = first; request; request = request->next) {
        CHECK_RANGE(own->tail - own->head, 0, FS_VERBS_DEPTH - 1);
        CHECK(request->next || (request->send_flags & IBV_SEND_SIGNALED));
        own->ids[own->tail++ % FS_VERBS_DEPTH] = request->wr_id;
        spied.requests++;
        spied.signalled += (request->send_flags & IBV_SEND_SIGNALED) != 0;
        spied.inlined += (request->send_flags & IBV_SEND_INLINE) != 0;
        spied.reads += request->opcode == IBV_WR_RDMA_READ;
    }
    int in_flight = 0;
    for (int i = 0; i < queue_count; i++)
        in_flight += queues[i].qp->send_cq == qp->send_cq ? queues[i].tail - queues[i].head : 0;
    CHECK_RANGE(in_flight + FS_RECEIVES, 0, qp->send_cq->cqe);
    if (own->tail - own->head > spied.deepest_link)
        spied.deepest_link = own->tail - own->head;
    if (in_flight > spied.deepest_device)
        spied.deepest_device = in_flight;
    return provider.post_send(qp, first, refused);
}

static int spy_poll(struct ibv_cq *cq, int most, struct ibv_wc *completions)
{
    const int count = provider.poll_cq(cq, most, completions);
    for (int i = 0; i < count; i++)
        for (queue *own = queues; own < queues + queue_count; own++)
            if (own->qp->send_cq == cq && own->qp->qp_num == completions[i].qp_num)
                while (own->head < own->tail &&
                       own->ids[own->head++ % FS_VERBS_DEPTH] != completions[i].wr_id)
                    continue;
    return count;
}

static void spy_on(struct ibv_qp *qp)
{
    struct ibv_context_ops *ops = &qp->context->ops;
    CHECK_RANGE(queue_count, 0, MOST_LINKS - 1);
    queues[queue_count++] = (queue){.qp = qp};
    if (ops->post_send != spy_post)
        provider = *ops;
    ops->post_send = spy_post;
    ops->poll_cq = spy_poll;
}

fs_transport_options fixture_options(const char *hcas)
{
    return (fs_transport_options){.hcas = hcas, .gid_index = -1, .interface = "", .locality.count = 2};
}

side *fixture_open(const char *hcas, size_t bytes)
{
    const fs_transport_options options = fixture_options(hcas);
    side *self = &sides[side_count];
    *self = (side){.memory =
                       mmap(NULL, FIXTURE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
    CHECK_OK(fs_verbs_open(&self->transport, &options, &error), error);
    side_count++;
    const fs_memory memory = {self->memory, bytes, false, -1};
    CHECK_OK(self->transport->register_memory(self->transport, memory, &self->region, &error), error);
    return self;
}

fs_key *fixture_key(route way, fs_region *region)
{
    fs_blob packed;
    fs_key *key;
    CHECK_OK(way.to->transport->pack_key(way.to->transport, region, way.accepted, &packed, &error), error);
    CHECK_OK(way.from->transport->unpack_key(way.from->transport, way.endpoint, &packed, &key, &error),
             error);
    return key;
}

route fixture_join(side *from, side *to)
{
    route way = {.from = from, .to = to};
    fs_blob out, back = {0};
    for (;;) {
        CHECK_OK(from->transport->wire_up(from->transport, &way.endpoint, true, from, &back, &out, &error),
                 error);
        if (out.bytes == 0)
            break;
        CHECK_OK(to->transport->wire_up(to->transport, &way.accepted, false, to, &out, &back, &error), error);
    }
    spy_on(way.endpoint->qp);
    way.key = fixture_key(way, to->region);
    return way;
}

fs_transfer fixture_transfer(route way, size_t offset, size_t bytes)
{
    return (fs_transfer){way.from->memory + offset, way.from->region, (uintptr_t)way.to->memory + offset,
                         way.key, bytes};
}

void fixture_post_receives(side *to, int buffers)
{
    for (size_t i = 0; i < (size_t)buffers; i++)
        CHECK_OK(to->transport->receive(to->transport, to->memory + i * FS_MESSAGE_BYTES, to->region, &error),
                 error);
}

static void take_events(side *self)
{
    fs_event events[64];
    const int count = self->transport->progress(self->transport, events, COUNT(events), &error);
    CHECK_OK(count < 0, error);
    for (int i = 0; i < count; i++) {
        self->done += events[i].kind == FS_EVENT_DONE;
        self->received += events[i].kind == FS_EVENT_RECEIVED;
        if (events[i].kind == FS_EVENT_RECEIVED && self->reposts)
            CHECK_OK(self->transport->receive(self->transport, events[i].token, self->region, &error), error);
        if (events[i].kind == FS_EVENT_BROKEN) {
            CHECK(events[i].token == self);
            self->broken++;
            self->why = events[i].why;
        }
    }
}

void fixture_await(const int *count, int goal)
{
    const uint64_t deadline = fs_clock_ns() + TIMEOUT_S * 1000000000ULL;
    while (*count < goal) {
        struct pollfd fds[MOST_SIDES];
        bool may_sleep = true;
        for (int i = 0; i < side_count; i++) {
            fds[i] = (struct pollfd){.fd = sides[i].transport->fd, .events = POLLIN};
            may_sleep = may_sleep && sides[i].transport->arm(sides[i].transport);
        }
        if (may_sleep)
            poll(fds, (nfds_t)side_count, TIMEOUT_S * 1000);
        if (fs_clock_ns() > deadline)
            FAIL("%d of %d events came; %s", *count, goal, sides->why ? sides->why : "no endpoint broke");
        for (int i = 0; i < side_count; i++)
            take_events(&sides[i]);
    }
}

int fixture_close(void)
{
    for (int i = 0; i < side_count; i++) {
        sides[i].transport->close(sides[i].transport);
        munmap(sides[i].memory, FIXTURE_BYTES);
    }
    side_count = queue_count = 0;
    spied = (spy_counts){0};
    return 0;
}
