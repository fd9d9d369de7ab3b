/* The kernels behind the stream calls. They are compiled to a fat binary that the host library embeds and
 * loads through the driver, so it needs no CUDA runtime. `call` carries the FS_HOST_NAME mark. */
#define FS_DRIVER_MODULE
#define FS_COPY_HELD 8 /* these kernels have the registers for a whole chunk */
#include "coll/buffered.h"
#include "coll/select.h"
#include "kernels.h"

#define KERNEL(name, ...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__) fs_kernel_##name

KERNEL(p, 1)(const char *call, void *dest, uint64_t value, unsigned bytes, int pe)
{
    fs_await_previous_kernel();
    fs_p({call, FS_THREAD}, dest, value, bytes, pe);
}

KERNEL(atomic, 1)(const char *call, void *dest, fs_atomic_request r, int pe, uint64_t *fetched)
{
    fs_await_previous_kernel();
    fs_order(); /* the host's fence is the order of its stream: release what came before on it */
    const uint64_t old = fs_atomic({call, FS_THREAD}, dest, r, pe);
    if (r.fetch)
        fs_store(fetched, old, 8);
}

KERNEL(put_signal, FS_BLOCK_THREADS)
(const char *call, void *dest, const void *source, size_t bytes, uint64_t *signal, uint64_t value, int op,
 int pe, bool blocking)
{
    fs_await_previous_kernel();
    fs_put_signal({call, FS_BLOCK}, dest, source, bytes, signal, value, op, pe, blocking);
}

/* put, get and zero_copy are for far PEs. */
KERNEL(put, FS_GRID_THREADS)
(const char *call, void *dest, const void *source, size_t bytes, int pe, unsigned how)
{
    fs_await_previous_kernel();
    fs_far_put({call, FS_GRID}, dest, source, bytes, pe, how);
}

KERNEL(get, FS_GRID_THREADS)
(const char *call, void *dest, const void *source, size_t bytes, int pe, unsigned how)
{
    fs_await_previous_kernel();
    fs_far_get({call, FS_GRID}, dest, source, bytes, pe, how);
}

/* The local buffer is in host memory, which the proxy reaches and a kernel may not. */
KERNEL(zero_copy, 1)
(const char *, unsigned code, const void *symmetric, const void *local, size_t bytes, int pe)
{
    fs_await_previous_kernel();
    fs_fifo_zero_copy(code, symmetric, local, bytes, pe);
}

KERNEL(strided, FS_GRID_THREADS)(const char *call, fs_strided_request r, bool put, int pe)
{
    fs_await_previous_kernel();
    fs_strided({call, FS_GRID}, r, put, pe);
}

KERNEL(wait, 1)(const char *call, fs_wait_request r)
{
    fs_await_previous_kernel();
    r.quantifier = FS_ALL, r.block = true;
    fs_wait({call, FS_THREAD}, r);
}

KERNEL(quiet, 1)(const char *call)
{
    fs_await_previous_kernel();
    fs_quiet({call, FS_THREAD});
}

/* Counts this block as finished. Each block that can end a collective calls it last. See
 * host/coll/stream_order.c. */
FS_INLINE void count_block(int team)
{
    __syncthreads();
    if (threadIdx.x == 0) /* releases the block's work to the stream that waits for the count */
        fs_count_on_gpu(&fs_here()->teams[team].finished_blocks);
}

KERNEL(barrier, FS_SYNC_THREADS)(const char *call, int team, bool complete)
{
    fs_await_previous_kernel();
    fs_barrier({call, FS_BLOCK}, team, complete);
    count_block(team);
}

/* A large collective is the kernels open, work, close and perhaps finish. Only single blocks ever wait, so a
 * late PE keeps no GPU busy, and nothing depends on a grid being resident. */
KERNEL(open, FS_SYNC_THREADS)(const char *call, fs_collective r)
{
    fs_await_previous_kernel();
    const fs_caller by = {call, FS_BLOCK};
    fs_local_team local_team = fs_local_team_begin(by, r.team);
    if (r.kind < FS_COLLECT)
        fs_collective_check(by, &local_team, r.kind, r);
    fs_collective_enter(by.scope, &local_team, r.kind, r);
    fs_two_shot_begin(by, &local_team, r.kind, r);
}

KERNEL(close, FS_SYNC_THREADS)(const char *call, fs_collective r)
{
    fs_await_previous_kernel();
    fs_local_team local_team = fs_local_team_open({call, FS_BLOCK}, r.team);
    fs_local_team_sync(FS_BLOCK, &local_team);
    fs_local_team_leave(FS_BLOCK, &local_team);
    count_block(r.team);
}

/* The kernels that were queued behind a failed one must not act on the arguments that it refused. */
FS_INLINE bool has_failed()
{
    return fs_here()->workspace->reporter != 0;
}

KERNEL(finish, FS_GRID_THREADS)(const char *call, fs_collective r)
{
    fs_await_previous_kernel();
    const fs_local_team local_team = fs_local_team_open({call, FS_GRID}, r.team);
    if (!has_failed())
        fs_two_shot_finish(FS_GRID, &local_team, fs_plan_of(r));
    count_block(r.team);
}

/* Tells the compiler what the host has already checked. */
FS_INLINE fs_collective narrowed(fs_collective r, bool reduces, fs_type type)
{
    if (reduces)
        r.kind = r.kind == FS_REDUCE ? FS_REDUCE : FS_REDUCE_SCATTER;
    else if (fs_reduces(r.kind))
        __builtin_unreachable();
    if (type)
        r.type = type, r.op = FS_SUM;
    return r;
}

FS_INLINE void work(const char *call, fs_collective r)
{
    const fs_caller by = {call, FS_GRID};
    const bool failed = has_failed();
    fs_local_team local_team = fs_local_team_open(by, r.team);
    if (!failed)
        fs_two_shot_work(by, &local_team, r.kind, r);
}

FS_INLINE void buffered(const char *call, fs_collective r, bool use_ll)
{
    if (use_ll)
        fs_collective_local({call, FS_BLOCK}, fs_signature_of(r.kind, FS_ON_ANY, r), r);
    else
        fs_buffered({call, FS_BLOCK}, r, blockIdx.x, gridDim.x);
    count_block(r.team);
}

/* Without a launch bound of one block, ptxas may limit a whole_* kernel to 64 registers, and spill. */
#define NARROWED(name, type) narrowed(r, FS_KERNEL_whole_##name != FS_KERNEL_whole_move, type)
#define VARIANT(name, type)                                                                        \
    KERNEL(whole_##name, FS_BLOCK_THREADS, 1)(const char *call, fs_collective r)                   \
    {                                                                                              \
        fs_await_previous_kernel();                                                                \
        r = NARROWED(name, type);                                                                  \
        fs_run({call, FS_BLOCK}, r.kind, r);                                                       \
        count_block(r.team);                                                                       \
    }                                                                                              \
    KERNEL(work_##name, FS_GRID_THREADS)(const char *call, fs_collective r)                        \
    {                                                                                              \
        fs_await_previous_kernel();                                                                \
        work(call, NARROWED(name, type));                                                          \
    }                                                                                              \
    KERNEL(buffered_##name, FS_CHANNEL_THREADS, 2)(const char *call, fs_collective r, bool use_ll) \
    {                                                                                              \
        fs_await_previous_kernel();                                                                \
        buffered(call, NARROWED(name, type), use_ll);                                              \
    }
FS_KERNEL_VARIANTS(VARIANT)
