/* Collectives that kernels carry out: those on a stream, and host calls on GPU memory. The kernels check the
 * arguments and keep the epochs, so a launch is the same each time and a CUDA graph can replay it. */
#include "device/collective.h"
#include "host/audit.h"

enum {
    ONE_BLOCK_BYTES = 256 << 10, /* up to here one launch beats three, with a grid for the second */
    GRID_BLOCK_BYTES = FS_GRID_THREADS * 16 * FS_FOLD_DEPTH,
    CHANNEL_BYTES = 32 << 10
};

static fs_party prepare(fs_call by, int team)
{
    const char *call = by.name;
    const fs_party party = fs_party_open(fs_caller_of(call), team);
    if (!fs_rt.gpu.ready && party.team->roster.size < fs_host_view.n_pes)
        fs_fatal(call,
                 "The GPUs are not set up yet, which takes all PEs. Call nvshmem_barrier_all once each has "
                 "chosen its GPU.");
    fs_gpu_set_up(call);
    fs_rt.teams.on_streams[team] |= by.stream != FS_NO_STREAM;
    return party;
}

static void launch_audit(fs_call by, int team, fs_stamp stamp, unsigned steps)
{
    fs_gpu_launch(by.name, FS_KERNEL_audit, 1, 1, by.stream, (void *[]){NULL, &team, &stamp, &steps});
}

static void launch_barrier(fs_call by, int team, bool complete)
{
    fs_gpu_launch(by.name, FS_KERNEL_barrier, 1, 32, by.stream, (void *[]){NULL, &team, &complete});
}

void fs_stream_barrier(fs_call by, int team, bool complete)
{
    prepare(by, team);
    if (fs_audit_is_on())
        launch_audit(by, team, fs_stamp_of_barrier(FS_ON_SYMMETRIC, complete), 1);
    launch_barrier(by, team, complete);
}

/* The first of the variant's three kernels. */
static fs_kernel variant_for(const char *call, fs_collective r)
{
    if (!fs_reduces(r.kind))
        return FS_KERNEL_whole_move;
    if (FS_TYPE_CLASS(r.type) == FS_COMPLEX || FS_TYPE_BYTES(r.type) > 8)
        fs_fatal(call, "GPUs do not reduce complex or long double numbers. Pass host memory.");
#define IF_SUM(name, element)                  \
    if (r.op == FS_SUM && r.type == (element)) \
        return FS_KERNEL_whole_##name;
    FS_COMMON_SUMS(IF_SUM)
    return FS_KERNEL_whole_reduce;
}

static void launch(fs_call by, fs_kernel kernel, unsigned blocks, unsigned threads, fs_collective r)
{
    fs_gpu_launch(by.name, kernel, blocks, threads, by.stream, (void *[]){NULL, &r});
}

/* A thread for each pair that a member sends or receives, whichever is more. */
static unsigned packet_threads(fs_collective r, int members, size_t most)
{
    const size_t pairs = fs_bytes(fs_bytes(r.count, FS_TYPE_BYTES(r.type)) / 8 + 1, (size_t)members);
    return (unsigned)fs_round_up(fs_min(pairs, most), 32);
}

/* A kernel cannot tell pageable memory from its own, and would crash on it without a word. */
static void check_buffers(fs_call by, fs_collective r, int rank)
{
    if (r.kind == FS_ALLTOALLV) {
        fs_gpu_check_reach(by, r.source_counts);
        fs_gpu_check_reach(by, r.dest_counts);
    }
    if (r.count > 0)
        fs_gpu_check_reach(by, r.dest);
    if (r.count > 0 && (r.kind != FS_BROADCAST || r.root == rank))
        fs_gpu_check_reach(by, r.source);
}

/* How the members' launches differ does not matter: the syncs are the same for one block and for a grid. */
static void launch_direct(fs_call by, fs_collective r, fs_kernel whole, const fs_party *party)
{
    const size_t members = (size_t)party->head.size, bytes = fs_bytes(r.count, fs_row_bytes(r));
    const bool sliced = r.kind == FS_REDUCE || r.kind == FS_BROADCAST || r.kind == FS_ALLTOALLV;
    if ((sliced ? bytes : fs_bytes(bytes, members)) <= ONE_BLOCK_BYTES) {
        launch(by, whole, 1, FS_BLOCK_THREADS, r);
        return;
    }
    const unsigned blocks = fs_stream_blocks(sliced ? bytes / members : bytes, GRID_BLOCK_BYTES);
    launch(by, FS_KERNEL_open, 1, 32, r);
    launch(by, whole + 1, blocks, FS_GRID_THREADS, r);
    launch_barrier(by, r.team, false);
    if (fs_direct_defers(party, r))
        launch(by, FS_KERNEL_finish, blocks, FS_GRID_THREADS, r);
}

void fs_stream_run(fs_call by, fs_collective r)
{
    const bool from_host = by.stream == FS_NO_STREAM;
    const fs_party party = prepare(by, r.team);
    const int members = party.head.size;
    const fs_kernel whole = variant_for(by.name, r);
    const fs_algorithm algorithm =
        fs_collective_algorithm(r, members, FS_GPU_PACKET_LIMIT, fs_host_view.algorithm);
    check_buffers(by, r, party.team->roster.rank);
    if (from_host) { /* a stream for each team, so that threads can run several teams' collectives at once */
        if (!fs_rt.teams.stream[r.team])
            fs_rt.teams.stream[r.team] = fs_gpu_make_stream(by.name);
        by.stream = fs_rt.teams.stream[r.team];
    }
    if (fs_audit_is_on()) {
        fs_audit_buffers(by.name, r, false);
        if (from_host) /* two threads share that stream, where their kernels would merely take turns */
            fs_audit_take(by.name, r.team, true);
        launch_audit(by, r.team, fs_stamp_of(r.kind, FS_ON_SYMMETRIC, r),
                     fs_collective_steps(r.kind, r.count, algorithm));
    }
    if (!party.head.spans)
        fs_trace_collective(by.name, r, algorithm);
    if (party.head.spans)
        launch(by, whole, 1, FS_BLOCK_THREADS, r);
    else if (algorithm == FS_PACKETS)
        launch(by, whole, 1, packet_threads(r, members, FS_BLOCK_THREADS), r);
    else
        launch_direct(by, r, whole, &party);
    if (from_host)
        fs_gpu_wait(by.name, by.stream);
    if (fs_audit_is_on() && from_host)
        fs_audit_release(r.team, true);
}

void fs_stream_run_anywhere(fs_call by, fs_collective r)
{
    const fs_party party = prepare(by, r.team);
    const int members = party.head.size;
    const fs_party whole = fs_party_of_all(party.team->roster);
    const size_t bytes = fs_plan_check(by.name, &whole, r).bytes;
    bool by_packets =
        party.head.spans || members > FS_CHANNEL_PES ||
        fs_collective_algorithm(r, members, FS_GPU_PACKET_LIMIT, fs_host_view.algorithm) == FS_PACKETS;
    check_buffers(by, r, whole.head.rank);
    if (fs_audit_is_on()) {
        fs_audit_buffers(by.name, r, true);
        launch_audit(by, r.team, fs_stamp_of(r.kind, FS_ON_ANY, r),
                     fs_collective_steps(r.kind, r.count, FS_PACKETS));
    }
    if (!party.head.spans)
        fs_trace_collective(by.name, r, by_packets ? FS_PACKETS : FS_STAGED);
    /* All members must come to the same number of channels. */
    const size_t moved = fs_gathers(r.kind) || fs_scatters(r.kind) ? bytes * (size_t)members : bytes;
    const unsigned channels = (unsigned)fs_min(fs_stream_blocks(moved, CHANNEL_BYTES), fs_rt.gpu.channels);
    fs_gpu_launch(by.name, variant_for(by.name, r) + 2, by_packets ? 1 : channels,
                  by_packets ? packet_threads(r, members, FS_CHANNEL_THREADS) : FS_CHANNEL_THREADS, by.stream,
                  (void *[]){NULL, &r, &by_packets});
    if (fs_audit_is_on() &&
        !by_packets) /* the step that the audit expects, since channels have their own epochs */
        launch_barrier(by, r.team, false);
}
