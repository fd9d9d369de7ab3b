/* Collectives that kernels carry out: those on a stream, and host calls on GPU memory. The kernels check the
 * arguments and keep the epochs, so a launch is the same each time and a CUDA graph can replay it. */
#include "host/coll/stream_collectives.h"
#include "device/coll/select.h"
#include "host/check/bounds.h"
#include "host/coll/collectives.h"
#include "host/coll/stream_order.h"
#include "host/coll/team_state.h"
#include "host/core/failure.h"
#include "host/gpu/driver.h"
#include "host/gpu/kernels.h"
#include "host/gpu/pointers.h"

enum {
    /* Up to this size, one launch of one block is faster than three launches: open, a grid, and close. */
    ONE_BLOCK_BYTES = 256 << 10,
    GRID_BLOCK_BYTES = FS_GRID_THREADS * 16 * 4, /* one iteration of the reduction loop */
    CHANNEL_BYTES = 32 << 10
};

static fs_local_team prepare(fs_job *job, fs_call by, int team)
{
    job->teams[team].on_streams |= by.stream != FS_NO_STREAM;
    return fs_local_team_of(fs_caller_of(by.name), team);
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

/* The first of the variant's three kernels. */
static fs_kernel variant_for(fs_job *job, const char *call, fs_collective r)
{
    if (!fs_reduces(r.kind))
        return FS_KERNEL_whole_move;
    if (FS_TYPE_CLASS(r.type) == FS_COMPLEX || FS_TYPE_BYTES(r.type) > 8)
        fs_fatal(job, call, "GPUs do not reduce complex or long double numbers. Pass host memory.");
#define IF_SUM(name, element)                  \
    if (r.op == FS_SUM && r.type == (element)) \
        return FS_KERNEL_whole_##name;
    FS_COMMON_SUMS(IF_SUM)
    return FS_KERNEL_whole_reduce;
}

static void launch(fs_job *job, fs_call by, fs_kernel kernel, unsigned blocks, unsigned threads,
                   fs_collective r)
{
    fs_gpu_launch(job, by.name, kernel, blocks, threads, by.stream, (void *[]){NULL, &r});
}

/* One thread for each LL pair (8 bytes of data) that a member sends or receives, whichever is more. */
static unsigned ll_threads(fs_collective r, int members, size_t most)
{
    const size_t pairs = fs_bytes(fs_bytes(r.count, FS_TYPE_BYTES(r.type)) / 8 + 1, (size_t)members);
    return (unsigned)fs_round_up(fs_min(pairs, most), 32);
}

/* A kernel cannot tell pageable memory from GPU memory, and would crash on it with no message. */
static void check_buffers(fs_job *job, fs_call by, fs_collective r, int rank)
{
    if (r.kind == FS_ALLTOALLV) {
        fs_gpu_check_reach(job, by, r.source_counts);
        fs_gpu_check_reach(job, by, r.dest_counts);
    }
    if (r.count > 0)
        fs_gpu_check_reach(job, by, r.dest);
    if (r.count > 0 && (r.kind != FS_BROADCAST || r.root == rank))
        fs_gpu_check_reach(job, by, r.source);
    if (fs_bounds_is_on(job))
        fs_bounds_buffers(job, by.name, r);
}

/* Members may choose different launches, since the syncs are the same for one block and for a grid. Returns
 * how many blocks will add themselves to the team's count of finished blocks. */
static unsigned launch_two_shot(fs_job *job, fs_call by, fs_collective r, fs_kernel whole,
                                const fs_local_team *local_team)
{
    const size_t members = (size_t)local_team->head.size, bytes = fs_bytes(r.count, fs_row_bytes(r));
    const bool sliced = r.kind == FS_REDUCE || r.kind == FS_BROADCAST || r.kind == FS_ALLTOALLV;
    if ((sliced ? bytes : fs_bytes(bytes, members)) <= ONE_BLOCK_BYTES) {
        launch(job, by, whole, 1, FS_BLOCK_THREADS, r);
        return 1;
    }
    const unsigned blocks = fs_stream_blocks(sliced ? bytes / members : bytes, GRID_BLOCK_BYTES);
    launch(job, by, FS_KERNEL_open, 1, FS_SYNC_THREADS, r);
    launch(job, by, whole + 1, blocks, FS_GRID_THREADS, r);
    launch(job, by, FS_KERNEL_close, 1, FS_SYNC_THREADS, r);
    if (!fs_two_shot_defers(local_team, r))
        return 1;
    launch(job, by, FS_KERNEL_finish, blocks, FS_GRID_THREADS, r);
    return 1 + blocks;
}

void fs_stream_run(fs_job *job, fs_call by, fs_collective r)
{
    const bool from_host = by.stream == FS_NO_STREAM;
    const fs_local_team local_team = prepare(job, by, r.team);
    const int members = local_team.head.size;
    const fs_kernel whole = variant_for(job, by.name, r);
    const fs_algorithm algorithm = fs_collective_algorithm(r, members, FS_GPU_LL_LIMIT, job->state.algorithm);
    check_buffers(job, by, r, local_team.team->rank_map.rank);
    if (from_host) /* so that threads can run several teams' collectives at once */
        by.stream = fs_teams_stream(job, by.name, r.team);
    if (!local_team.head.is_multi_node)
        fs_trace_collective(job, by.name, r, algorithm);
    unsigned blocks = 1;
    if (!fs_stream_order_begin(job, by, r.team))
        return;
    if (local_team.head.is_multi_node)
        launch(job, by, whole, 1, FS_BLOCK_THREADS, r);
    else if (algorithm == FS_LL)
        launch(job, by, whole, 1, ll_threads(r, members, FS_BLOCK_THREADS), r);
    else
        blocks = launch_two_shot(job, by, r, whole, &local_team);
    fs_stream_order_end(job, by, r.team, blocks);
    if (from_host)
        fs_gpu_wait(job, by.name, by.stream);
    fs_stream_order_release(job, r.team);
}

void fs_stream_run_anywhere(fs_job *job, fs_call by, fs_collective r)
{
    const fs_local_team local_team = prepare(job, by, r.team);
    const int members = local_team.head.size;
    const fs_local_team whole = fs_local_team_of_all(local_team.team->rank_map);
    const size_t bytes = fs_plan_check(by.name, &whole, r).bytes;
    bool use_ll = local_team.head.is_multi_node || bytes == 0 || members > FS_CHANNEL_PES ||
                  fs_collective_algorithm(r, members, FS_GPU_LL_LIMIT, job->state.algorithm) == FS_LL;
    check_buffers(job, by, r, whole.head.rank);
    if (!local_team.head.is_multi_node)
        fs_trace_collective(job, by.name, r, use_ll ? FS_LL : FS_BUFFERED);
    /* All members must compute the same number of channels. */
    const size_t moved = fs_gathers(r.kind) || fs_scatters(r.kind) ? bytes * (size_t)members : bytes;
    const unsigned blocks =
        use_ll ? 1 : (unsigned)fs_min(fs_stream_blocks(moved, CHANNEL_BYTES), job->gpu.channels);
    const fs_kernel kernel = variant_for(job, by.name, r) + 2;
    if (!fs_stream_order_begin(job, by, r.team))
        return;
    fs_gpu_launch(job, by.name, kernel, blocks,
                  use_ll ? ll_threads(r, members, FS_CHANNEL_THREADS) : FS_CHANNEL_THREADS, by.stream,
                  (void *[]){NULL, &r, &use_ll});
    fs_stream_order_end(job, by, r.team, blocks);
    fs_stream_order_release(job, r.team);
}
