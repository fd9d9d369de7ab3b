/* Collectives that kernels carry out: those on a stream, and host calls on GPU memory. The kernels keep the
 * epochs, so a launch is the same each time and a CUDA graph can replay it. */
#include "host/coll/stream_collectives.h"
#include "device/coll/select.h"
#include "host/check/bounds.h"
#include "host/coll/collectives.h"
#include "host/coll/far_team.h"
#include "host/coll/launch_plan.h"
#include "host/coll/stream_order.h"
#include "host/coll/team_state.h"
#include "host/core/failure.h"
#include "host/gpu/driver.h"
#include "host/gpu/kernels.h"
#include "host/gpu/pointers.h"

enum {
    /* Up to this size, one launch of one block is faster than three launches: open, a grid, and close. */
    ONE_BLOCK_BYTES = 256 << 10,
    GRID_BLOCK_BYTES = FS_GRID_THREADS * 16 * 4 /* one iteration of the copy loop */
};

static fs_local_team prepare(fs_job *job, fs_call by, int team)
{
    job->teams[team].on_streams |= by.stream != FS_NO_STREAM;
    return (fs_local_team){&job->state.teams[team], job->teams[team].gpu_head, by.name, 0, 0};
}

void fs_stream_barrier(fs_job *job, fs_call by, int team, bool complete)
{
    prepare(job, by, team);
    if (!fs_stream_order_begin(job, by, team))
        return;
    fs_gpu_launch(job, by.name, FS_KERNEL_barrier, 1, FS_SYNC_THREADS, by.stream,
                  (void *[]){NULL, &team, &complete});
    fs_stream_order_end(job, by, team, 1);
    fs_stream_order_release(job, team);
}

/* A kernel cannot tell pageable memory from GPU memory, and would crash on it with no message. */
static void check_buffers(fs_job *job, fs_call by, fs_collective r, const fs_local_team *whole)
{
    if (fs_reduces(r.kind) && (FS_TYPE_CLASS(r.type) == FS_COMPLEX || FS_TYPE_BYTES(r.type) > 8))
        fs_fatal(job, by.name, "GPUs do not reduce complex or long double numbers. Pass host memory.");
    if (r.kind == FS_ALLTOALLV) {
        fs_gpu_check_reach(job, by, r.source_counts);
        fs_gpu_check_reach(job, by, r.dest_counts);
    }
    if (r.count > 0 && fs_plan_writes_dest(whole, fs_plan_of(r)))
        fs_gpu_check_reach(job, by, r.dest);
    if (r.count > 0 && fs_plan_reads_source(whole, fs_plan_of(r)))
        fs_gpu_check_reach(job, by, r.source);
    if (fs_bounds_is_on(job))
        fs_bounds_buffers(job, by.name, r);
}

static void launch(fs_job *job, fs_call by, fs_kernel kernel, unsigned blocks, unsigned threads,
                   void *argument)
{
    fs_gpu_launch(job, by.name, kernel, blocks, threads, by.stream, (void *[]){NULL, argument});
}

/* For the grids that never wait, which have as many blocks as is best unless the user lowers the limit. */
static unsigned blocks_for_copy(fs_job *job, size_t bytes)
{
    const unsigned blocks = fs_stream_blocks(bytes, GRID_BLOCK_BYTES);
    return job->settings.collective_blocks < FS_MOST_BLOCKS
               ? (unsigned)fs_min(blocks, job->settings.collective_blocks)
               : blocks;
}

/* Members may choose different launches, since the syncs are the same for one block and for a grid. */
static void launch_variable(fs_job *job, fs_call by, fs_collective r, fs_team_head head)
{
    const size_t members = (size_t)head.size, bytes = fs_bytes(r.count, fs_row_bytes(r));
    const bool is_total = r.kind == FS_ALLTOALLV;
    fs_trace_collective(job, by.name, r, head.is_multi_node ? FS_PAIRWISE : FS_TWO_SHOT);
    if (head.is_multi_node || (is_total ? bytes : fs_bytes(bytes, members)) <= ONE_BLOCK_BYTES) {
        launch(job, by, FS_KERNEL_variable, 1, FS_BLOCK_THREADS, &r);
        return;
    }
    launch(job, by, FS_KERNEL_open, 1, FS_SYNC_THREADS, &r);
    launch(job, by, FS_KERNEL_variable_move, blocks_for_copy(job, is_total ? bytes / members : bytes),
           FS_GRID_THREADS, &r);
    launch(job, by, FS_KERNEL_close, 1, FS_SYNC_THREADS, &r);
}

/* Returns how much the kernels will add to the team's count. */
static unsigned launch_equal_shares(fs_job *job, fs_call by, fs_grid_call *c, const fs_local_team *local_team)
{
    const fs_team_state *state = &job->teams[c->request.team];
    fs_launch_context context = {.head = local_team->head,
                                 .rank_map = local_team->team->rank_map,
                                 .far = &state->far.of_gpu,
                                 .links = fs_job_links(job, true),
                                 .heap = fs_heap_range(&job->gpu.state),
                                 .forced = job->state.algorithm,
                                 .blocks = fs_team_blocks(job, c->request.team),
                                 .may_fill_gpu = job->settings.collective_blocks == FS_MOST_BLOCKS,
                                 .wide_area = fs_team_wide_area(job, c->request.team),
                                 .takes_first_pool = fs_job_takes_first_pool(job),
                                 .is_compact = fs_job_is_compact(job)};

    const fs_launch_plan plan = fs_launch_plan_make(&context, c);
    c->is_counted = fs_stream_order_counts(job, c->request.team);
    fs_trace_collective(job, by.name, c->request, plan.expected);
    const bool is_move = plan.kernel == FS_KERNEL_move;
    const unsigned counted = is_move ? 1 : plan.blocks;
    if (is_move)
        launch(job, by, FS_KERNEL_open, 1, FS_SYNC_THREADS, &c->request);
    fs_gpu_launch_grid(job, by.name, plan.kernel,
                       (fs_grid){plan.blocks, plan.threads,
                                 .early = is_move                  ? FS_EARLY_ALWAYS
                                          : context.wide_area >= 0 ? FS_EARLY_IF_SMALL
                                                                   : FS_EARLY_IF_ONE},
                       by.stream, (void *[]){NULL, c});
    if (is_move)
        launch(job, by, FS_KERNEL_close, 1, FS_SYNC_THREADS, &c->request);
    if (!plan.needs_finish)
        return counted;
    const unsigned blocks = blocks_for_copy(job, fs_bytes(c->request.count, FS_TYPE_BYTES(c->request.type)));
    launch(job, by, FS_KERNEL_finish, blocks, FS_GRID_THREADS, &c->request);
    return counted + blocks;
}

static void run(fs_job *job, fs_call by, fs_grid_call *c, const fs_local_team *local_team)
{
    const bool from_host = by.stream == FS_NO_STREAM;
    const int team = c->request.team;
    unsigned counted = 1;
    if (from_host) /* so that threads can run several teams' collectives at once */
        by.stream = fs_teams_stream(job, by.name, team);
    if (!fs_stream_order_begin(job, by, team))
        return;
    if (c->request.kind >= FS_COLLECT)
        launch_variable(job, by, c->request, local_team->head);
    else
        counted = launch_equal_shares(job, by, c, local_team);
    fs_stream_order_end(job, by, team, counted);
    if (from_host)
        fs_gpu_wait(job, by.name, by.stream);
    fs_stream_order_release(job, team);
}

void fs_stream_run(fs_job *job, fs_call by, fs_collective r)
{
    const fs_local_team local_team = prepare(job, by, r.team), whole = fs_whole_team(&local_team);
    check_buffers(job, by, r, &whole);
    run(job, by, &(fs_grid_call){.request = r}, &local_team);
}

static void check_aligned(fs_call by, fs_collective r, const fs_local_team *whole)
{
    const fs_plan p = fs_plan_of(r);
    if (fs_reduces(r.kind) && p.bytes > 0)
        fs_check_aligned(by.name, r.source, FS_TYPE_BYTES(r.type));
    if (fs_reduces(r.kind) && p.bytes > 0 && fs_plan_writes_dest(whole, p))
        fs_check_aligned(by.name, r.dest, FS_TYPE_BYTES(r.type));
}

void fs_stream_run_anywhere(fs_job *job, fs_call by, fs_collective r, fs_scalar scalar)
{
    const fs_local_team local_team = prepare(job, by, r.team), whole = fs_whole_team(&local_team);
    fs_plan_check(by.name, &whole, r);
    check_aligned(by, r, &whole);
    check_buffers(job, by, r, &whole);
    if (scalar.on_gpu)
        fs_gpu_check_reach(job, by, scalar.on_gpu);
    if (r.op == FS_PREMULTIPLIED_SUM && !local_team.head.is_multi_node && local_team.head.size > FS_MESH_PES)
        fs_fatal(job, by.name, "A premultiplied sum takes at most %d members on one node.", FS_MESH_PES);
    run(job, by, &(fs_grid_call){r, scalar, .is_anywhere = true}, &local_team);
}
