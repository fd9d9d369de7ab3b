/* The host's RMA, atomics and tagged messages to far PEs. They go straight to the net, not through the
 * kernels' request FIFO. Their arguments have already been checked. */
#include "host/remote/remote_rma.h"
#include "host/coll/conduct.h"
#include "host/core/failure.h"
#include "host/core/platform.h"
#include "host/gpu/driver.h"
#include "host/gpu/pointers.h"
#include "host/remote/connect.h"
#include "host/remote/proxy.h"
#include "host/remote/traffic.h"
#include "host/team/rendezvous.h"
#include "host/watchdog/sequence_check.h"
#include "host/watchdog/status_query.h"
#include "transports/engine/net.h"
#include "util/clock.h"

#include <stdlib.h>
#include <sys/queue.h>

enum {
    MOST_UNFINISHED = 4096,
    COPIED_BYTES = 8 << 10, /* a put up to this size is copied at once, so waiting for its buffer is free */
    PROBE_AFTER_MS = 100,
    PROBE_EVERY_MS = 500
};

/* Asks whether a PE has exited, and carries the tag that the sender is waiting for. A PE that has exited
 * replies with that tag and HAS_EXITED. */
#define PROBE (FS_SERVICE_TAG | FS_TAG_EXIT)
#define HAS_EXITED ((uint64_t)1 << 62)

/* An op that nobody waits for. */
typedef struct async_op {
    fs_op op;
    LIST_ENTRY(async_op) link;
} async_op;

static LIST_HEAD(, async_op) in_flight; /* under the net's lock */
static _Atomic unsigned unfinished;
static uint64_t tagged_sent; /* under the net's lock */

typedef struct blocking_op {
    fs_op op;
    _Atomic bool is_done;
} blocking_op;

/* For a symmetric address of any segment. */
static fs_op op_on(fs_op_kind kind, const void *symmetric, int pe)
{
    const fs_range globals = fs_rt.globals.data;
    fs_op op = {kind, FS_GLOBALS, pe, .offset = (uintptr_t)symmetric - globals.base};
    if (fs_on_gpu(symmetric))
        op.segment = FS_GPU_HEAP, op.offset = fs_heap_offset(&fs_rt.gpu.view, symmetric);
    else if (fs_range_holds(fs_heap_range(&fs_host_view), symmetric, 1))
        op.segment = FS_HOST_HEAP, op.offset = fs_heap_offset(&fs_host_view, symmetric);
    return op;
}

static fs_op transfer(fs_op_kind kind, const void *symmetric, const void *local, size_t bytes, int pe)
{
    fs_op op = op_on(kind, symmetric, pe);
    op.local = (char *)local, op.bytes = bytes, op.on_gpu = fs_on_gpu(local);
    return op;
}

/* Service messages, such as status queries, do not count as the program's work. */
static bool is_counted(const fs_op *op)
{
    return op->kind != FS_OP_TAGGED || !(op->offset & FS_SERVICE_TAG);
}

/* When an op is sent. Each send on a socket costs microseconds, so small puts are batched there. */
typedef enum send_policy { BATCHED, AT_ONCE_IF_RDMA, AT_ONCE } send_policy;

/* The caller has called fs_proxy_enter, and this calls fs_proxy_leave. */
static void submit(fs_net *net, fs_op *op, send_policy when)
{
    if (!net) { /* a message from the watchdog, at the very end of finalize */
        op->done(op);
        fs_proxy_leave();
        return;
    }
    if (op->kind != FS_OP_TAGGED)
        fs_net_catch_up(net); /* the requests of a kernel that has finished go first */
    else
        tagged_sent += is_counted(op);
    fs_net_submit(net, op);
    if (when == AT_ONCE || (when == AT_ONCE_IF_RDMA && fs_net_transport(net)->has_rdma))
        fs_net_push(net);
    fs_proxy_leave();
}

static void mark_done(fs_op *op)
{
    ((blocking_op *)op)->is_done = true;
}

static uint64_t run(const char *call, fs_op op, send_policy when)
{
    blocking_op mine = {op, false};
    mine.op.done = mark_done;
    submit(fs_proxy_enter(), &mine.op, when);
    for (unsigned polls = 0; !mine.is_done;)
        fs_wait_for_pe(call, op.kind == FS_OP_QUIET ? -1 : op.pe, &polls);
    return mine.op.value;
}

static void discard(fs_op *op)
{
    LIST_REMOVE((async_op *)op, link);
    unfinished -= is_counted(op);
    free(op);
}

bool fs_far_is_busy(void)
{
    return unfinished > 0;
}

void fs_far_close(void)
{
    for (async_op *own = LIST_FIRST(&in_flight), *next; own; own = next) {
        next = LIST_NEXT(own, link);
        free(own);
    }
    LIST_INIT(&in_flight);
    unfinished = 0;
    tagged_sent = 0;
}

fs_traffic fs_host_traffic(void)
{
    const fs_net *net = fs_proxy_enter();
    const fs_traffic sent = {tagged_sent, net ? fs_net_count_messages(net) : 0,
                             net ? fs_net_count_peers(net) : 0};
    fs_proxy_leave();
    return sent;
}

/* With `copy`, the op keeps its own copy of the local data. */
static void launch(const char *call, fs_op op, bool copy, send_policy when)
{
    async_op *own = fs_hold(malloc(sizeof *own + (copy ? op.bytes : 0)));
    if (!own)
        fs_fatal(call, "Out of host memory.");
    own->op = op;
    own->op.done = discard;
    if (copy && op.bytes)
        own->op.local = memcpy(own + 1, op.local, op.bytes);
    fs_net *net = fs_proxy_enter();
    fs_undo_drop(own);
    LIST_INSERT_HEAD(&in_flight, own, link);
    unfinished += is_counted(&op);
    submit(net, &own->op, when);
}

static void start(const char *call, fs_op op, bool copy, send_policy when)
{
    for (unsigned polls = 0; unfinished >= MOST_UNFINISHED;)
        fs_wait_step(call, &polls);
    launch(call, op, copy, when);
}

void fs_far_p(const char *call, void *dest, uint64_t value, unsigned bytes, int pe)
{
    start(call, transfer(FS_OP_PUT, dest, &value, bytes, pe), true, AT_ONCE_IF_RDMA);
}

void fs_far_signal(const char *call, uint64_t *signal, uint64_t value, int pe)
{
    start(call, transfer(FS_OP_PUT, signal, &value, sizeof value, pe), true, AT_ONCE);
}

uint64_t fs_far_g(const char *call, const void *source, unsigned bytes, int pe)
{
    uint64_t value = 0;
    run(call, transfer(FS_OP_GET, source, &value, bytes, pe), AT_ONCE);
    return value;
}

uint64_t fs_far_atomic(const char *call, const void *dest, fs_atomic_request r, int pe)
{
    fs_op op = op_on(FS_OP_ATOMIC, dest, pe);
    op.atomic = r;
    if (r.fetch)
        return run(call, op, AT_ONCE);
    start(call, op, false, AT_ONCE);
    return 0;
}

bool fs_far_put(fs_caller by, void *dest, const void *source, size_t bytes, int pe, unsigned how)
{
    const fs_op op = transfer(FS_OP_PUT, dest, source, bytes, pe);
    const send_policy when = how & FS_FAR_MORE ? BATCHED : bytes > COPIED_BYTES ? AT_ONCE : AT_ONCE_IF_RDMA;
    const bool waits = how & FS_FAR_WAIT || (how & FS_FAR_MORE && bytes <= COPIED_BYTES);
    if (waits)
        run(by.call, op, when);
    else
        start(by.call, op, false, when);
    return !waits;
}

void fs_far_get(fs_caller by, void *dest, const void *source, size_t bytes, int pe, unsigned how)
{
    const fs_op op = transfer(FS_OP_GET, source, dest, bytes, pe);
    if (how & FS_FAR_WAIT)
        run(by.call, op, AT_ONCE);
    else
        start(by.call, op, false, AT_ONCE_IF_RDMA);
}

void fs_far_push(void)
{
    fs_net_push(fs_proxy_enter());
    fs_proxy_leave();
}

void fs_far_complete(const char *call)
{
    run(call, (fs_op){.kind = FS_OP_QUIET}, AT_ONCE);
}

/* A kernel that crashes leaves an unfilled slot in the request FIFO, and only its CUDA context can report the
 * crash. */
void fs_far_follow_kernels(const char *call)
{
    const uint64_t requests = fs_net_count_requests(fs_proxy_enter());
    fs_proxy_leave();
    for (unsigned polls = 0;; fs_wait_step(call, &polls)) {
        const bool taken = fs_net_has_taken(fs_proxy_enter(), requests);
        fs_proxy_leave();
        if (taken)
            return;
        if (polls % 4096 == 4095)
            fs_gpu_check_health(call);
    }
}

void fs_far_quiet(const char *call)
{
    if (fs_rt.gpu.ready)
        fs_far_follow_kernels(call);
    fs_far_complete(call);
}

static fs_op tagged_op(int pe, uint64_t tag, const void *data, size_t bytes)
{
    return (fs_op){FS_OP_TAGGED, .pe = pe, .offset = tag, .local = (char *)data, .bytes = bytes};
}

void fs_far_send(const char *call, int pe, uint64_t tag, const void *data, size_t bytes)
{
    if (bytes <= COPIED_BYTES)
        start(call, tagged_op(pe, tag, data, bytes), true, AT_ONCE);
    else
        run(call, tagged_op(pe, tag, data, bytes), AT_ONCE);
}

void fs_far_reply(int pe, uint64_t tag, const void *data, size_t bytes)
{
    launch("the network", tagged_op(pe, tag, data, bytes), true, AT_ONCE);
}

fs_tagged_message *fs_far_await(const char *call, int pe, uint32_t tag)
{
    uint64_t probe_time = fs_clock_ns() + PROBE_AFTER_MS * UINT64_C(1000000);
    for (unsigned polls = 0;;
         tag & FS_TAG_JOIN ? fs_wait_for_members(call, &polls) : fs_wait_for_pe(call, pe, &polls)) {
        fs_tagged_message *message = fs_net_take_tagged(fs_proxy_enter(), pe, tag);
        fs_proxy_leave();
        if (message && message->tag & HAS_EXITED) {
            free(message);
            fs_sequence_blame_exit(call, pe);
        }
        if (message)
            return message;
        if (polls % 64 == 63 && !(tag & FS_TAG_EXIT) && fs_clock_ns() > probe_time) {
            fs_far_send(call, pe, PROBE, &tag, sizeof tag);
            probe_time = fs_clock_ns() + PROBE_EVERY_MS * UINT64_C(1000000);
        }
    }
}

void fs_far_serve(const fs_tagged_message *message)
{
    uint32_t tag;
    if (message->tag & (FS_TAG_QUERY | FS_TAG_REPLY)) {
        fs_query_serve(message);
    } else if (message->tag != PROBE) {
        fs_rendezvous_serve(message);
    } else if (fs_rt.control_block->left_at && message->bytes == sizeof tag) {
        memcpy(&tag, message->data, sizeof tag);
        fs_far_reply(message->from, tag | HAS_EXITED, NULL, 0);
    }
}

/* A near PE's memory outlives its process, but a far PE's memory is reachable only while its proxy runs. */
void fs_far_teardown(void)
{
    static const char call[] = "exit";
    fflush(NULL); /* the job may be aborted before this PE finishes its exit */
    fs_far_complete(call);
    fs_query_mark_left(fs_rt.control_block);
    fs_conduct_exit_barrier(call);
    fs_rt.control_block->has_torn_down = true;
    fs_network_disconnect(call);
}
