/* Runs a team's collectives in the order of their calls, across streams and graphs.
 *
 * An event after each launch would slow every collective. So the kernels count themselves as they finish,
 * and a call on a different stream from the previous call makes its stream wait for that count.
 *
 * The host cannot count a graph's replays. So once a team has been captured it gets an event, which each of
 * its graphs and later calls waits for and then records. Within a graph, each call depends on the one
 * before. */
#include "host/coll/stream_order.h"
#include "host/coll/team_state.h"
#include "host/core/disagreement.h"
#include "host/core/failure.h"
#include "host/core/job.h"
#include "host/gpu/driver.h"
#include "util/cuda_driver.h"

#include <stdlib.h>

enum { CAPTURES_AT_ONCE = 8 };

typedef struct fs_capture {
    unsigned long long id;
    CUgraph graph;
    CUstream stream;
    CUgraphNode last, record; /* the last call, and the event record after it */
    bool takes_events;
} fs_capture;

typedef struct fs_graph_order {
    CUevent event;
    unsigned captures_begun;
    fs_capture captures[CAPTURES_AT_ONCE];
} fs_graph_order;

void *fs_teams_stream(fs_job *job, const char *call, int team)
{
    if (!job->teams[team].stream)
        job->teams[team].stream = fs_gpu_make_stream(job, call);
    return job->teams[team].stream;
}

static bool check(fs_job *job, fs_call by, CUresult result)
{
    return fs_gpu_check(job, by.name, result, "order this collective after the team's earlier ones");
}

/* Uses a stream wait, since a waiting kernel would take room that an earlier cooperative launch may need. */
static void await_kernels(fs_job *job, fs_call by, int team)
{
    check(job, by,
          FS_ENQUEUE(job, by.stream,
                     job->gpu.cuda->StreamWaitValue64(
                         by.stream, (CUdeviceptr)&job->gpu.state.teams[team].finished_kernels,
                         job->teams[team].order.kernels, CU_STREAM_WAIT_VALUE_GEQ)));
}

/* The event's first record covers all the calls so far. */
static bool make_event(fs_job *job, fs_call by, int team)
{
    const fs_cuda *cuda = job->gpu.cuda;
    fs_graph_order *graphs = fs_allocate(job, by.name, 1, sizeof *graphs);
    job->teams[team].order.graphs = graphs;
    if (!graphs || !check(job, by, cuda->EventCreate(&graphs->event, CU_EVENT_DISABLE_TIMING)))
        return false;
    void *stream = fs_teams_stream(job, by.name, team);
    await_kernels(job, (fs_call){by.name, stream}, team);
    return check(job, by, cuda->EventRecord(graphs->event, stream));
}

/* Whether the graph is the body of a conditional node. CUDA refuses an event there, but only when the graph
 * is instantiated, and has no query for this. It can clone most other graphs. For the rest, an update from
 * the graph tells: it fails for any, but only a body counts as an invalid argument. */
static bool is_conditional_body(fs_job *job, fs_call by, CUgraph graph)
{
    const fs_cuda *cuda = job->gpu.cuda;
    CUgraph other = NULL;
    CUgraphExec empty = NULL;
    bool is_body = false;
    const unsigned mode = fs_gpu_relax_capture(job);
    if (cuda->GraphClone(&other, graph) != CUDA_SUCCESS && check(job, by, cuda->GraphCreate(&other, 0)) &&
        check(job, by, cuda->GraphInstantiateWithFlags(&empty, other, 0))) {
        is_body = cuda->GraphExecUpdate(empty, graph, &(CUgraphExecUpdateResultInfo){0}) ==
                  CUDA_ERROR_INVALID_VALUE;
        cuda->GraphExecDestroy(empty);
    }
    cuda->GraphDestroy(other);
    fs_gpu_restore_capture(job, mode);
    return is_body;
}

static fs_capture *begin_captured(fs_job *job, fs_call by, fs_graph_order *graphs, unsigned long long id,
                                  CUgraph graph)
{
    for (unsigned i = 0; i < CAPTURES_AT_ONCE && i < graphs->captures_begun; i++) {
        fs_capture *capture = &graphs->captures[i];
        if (capture->id == id && capture->stream != by.stream)
            check(job, by,
                  job->gpu.cuda->StreamUpdateCaptureDependencies(by.stream, &capture->last, 1,
                                                                 CU_STREAM_ADD_CAPTURE_DEPENDENCIES));
        if (capture->id == id)
            return capture;
    }
    fs_capture *capture = &graphs->captures[graphs->captures_begun++ % CAPTURES_AT_ONCE];
    *capture =
        (fs_capture){id, graph, by.stream,
                     .takes_events = job->settings.order_graphs && !is_conditional_body(job, by, graph)};
    if (capture->takes_events)
        check(job, by, job->gpu.cuda->StreamWaitEvent(by.stream, graphs->event, CU_EVENT_WAIT_EXTERNAL));
    return capture;
}

static void end_captured(fs_job *job, fs_call by, fs_capture *capture, CUevent event)
{
    const fs_cuda *cuda = job->gpu.cuda;
    const CUgraphNode *nodes = NULL;
    size_t count = 0;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (!check(job, by, cuda->StreamGetCaptureInfo(by.stream, &status, NULL, NULL, &nodes, &count)))
        return;
    CUgraphNode last = nodes[0]; /* the kernel that has just been launched */
    if (capture->record) {
        /* This only tidies up, and fails in a graph that allocates. */
        cuda->GraphRemoveDependencies(capture->graph, &capture->last, &capture->record, 1);
        check(job, by, cuda->GraphAddDependencies(capture->graph, &last, &capture->record, 1));
    } else if (capture->takes_events) {
        check(job, by, cuda->GraphAddEventRecordNode(&capture->record, capture->graph, &last, 1, event));
    }
    capture->last = last, capture->stream = by.stream;
}

bool fs_stream_order_begin(fs_job *job, fs_call by, int team)
{
    const fs_cuda *cuda = job->gpu.cuda;
    fs_stream_order *order = &job->teams[team].order;
    const char *other = atomic_exchange(&order->caller, by.name);
    if (other)
        return fs_fatal(job, by.name, "Another thread is in %s on team %d. " FS_ONE_AT_A_TIME, other, team);
    if (fs_job_has_failed(job)) /* `kernels` may count a kernel that was never launched */
        return false;
    void *previous = fs_gpu_enter(job, by.name);
    CUgraph graph = NULL;
    cuuint64_t id = 0;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    fs_gpu_check(job, by.name, cuda->StreamGetCaptureInfo(by.stream, &status, &id, &graph, NULL, NULL),
                 "use this stream");
    order->capture = NULL;
    if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
        if (order->graphs || make_event(job, by, team))
            order->capture = begin_captured(job, by, order->graphs, id, graph);
    } else if (order->graphs) {
        check(job, by, FS_ENQUEUE(job, by.stream, cuda->StreamWaitEvent(by.stream, order->graphs->event, 0)));
    } else {
        unsigned long long stream = 0; /* a new stream can have an old one's handle */
        check(job, by, cuda->StreamGetId(by.stream, &stream));
        if (order->kernels > 0 && stream != order->stream)
            await_kernels(job, by, team);
        order->stream = stream;
    }
    fs_gpu_leave(job, previous);
    return !fs_job_has_failed(job);
}

void fs_stream_order_end(fs_job *job, fs_call by, int team, unsigned counted_kernels)
{
    fs_stream_order *order = &job->teams[team].order;
    order->kernels += counted_kernels;
    if (!order->graphs || fs_job_has_failed(job))
        return;
    void *previous = fs_gpu_enter(job, by.name);
    if (order->capture)
        end_captured(job, by, order->capture, order->graphs->event);
    else
        check(job, by, job->gpu.cuda->EventRecord(order->graphs->event, by.stream));
    fs_gpu_leave(job, previous);
}

bool fs_stream_order_counts(fs_job *job, int team)
{
    return !job->teams[team].order.graphs;
}

void fs_stream_order_release(fs_job *job, int team)
{
    atomic_store_explicit(&job->teams[team].order.caller, NULL, memory_order_release);
}

void fs_stream_follow(fs_job *job, fs_call by, void *other)
{
    const fs_cuda *cuda = job->gpu.cuda;
    const char *const action = "make one stream of a group wait for another";
    CUevent event = NULL;
    void *previous = fs_gpu_enter(job, by.name);
    if (fs_gpu_check(job, by.name, cuda->EventCreate(&event, CU_EVENT_DISABLE_TIMING), action)) {
        if (fs_gpu_check(job, by.name, FS_ENQUEUE(job, other, cuda->EventRecord(event, other)), action))
            fs_gpu_check(job, by.name, FS_ENQUEUE(job, by.stream, cuda->StreamWaitEvent(by.stream, event, 0)),
                         action);
        cuda->EventDestroy(event);
    }
    fs_gpu_leave(job, previous);
}

void fs_stream_order_close(fs_job *job, int team, bool has_gpu)
{
    fs_stream_order *order = &job->teams[team].order;
    if (has_gpu && order->graphs && order->graphs->event)
        job->gpu.cuda->EventDestroy(order->graphs->event);
    free(order->graphs);
    *order = (fs_stream_order){.graphs = NULL};
}
