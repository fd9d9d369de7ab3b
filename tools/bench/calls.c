/* The table of calls. Point-to-point calls go round a ring: each PE addresses the next. */
#include "tools/bench/calls.h"

#define WORLD SHMEM_TEAM_WORLD

const char *const fs_bench_memory_names[] = {"host", "gpu", "cudamalloc"};
const char *const fs_bench_type_names[] = {"int8",  "uint8",  "int16", "uint16",   "int32", "uint32",
                                           "int64", "uint64", "half",  "bfloat16", "float", "double"};
const char *const fs_bench_op_names[] = {"sum", "prod", "max", "min", "and", "or", "xor"};
const size_t fs_bench_type_bytes[] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};

/* clang-format off */
#define SHIM(name, ...) static void name(fs_bench_arguments *a) { (void)a; __VA_ARGS__; }
#define HOST_AND_STREAM(name, call, ...)                                                                      \
    SHIM(name, shmem_##call(__VA_ARGS__))                                                                     \
    SHIM(name##_on_stream, shmemx_##call##_on_stream(__VA_ARGS__, a->stream))

HOST_AND_STREAM(broadcast, broadcastmem, WORLD, a->dest, a->source, a->bytes, a->root)
HOST_AND_STREAM(fcollect, fcollectmem, WORLD, a->dest, a->source, a->bytes)
HOST_AND_STREAM(collect, collectmem, WORLD, a->dest, a->source, a->bytes)
HOST_AND_STREAM(alltoall, alltoallmem, WORLD, a->dest, a->source, a->bytes)
HOST_AND_STREAM(team_sync, team_sync, WORLD)
HOST_AND_STREAM(put, putmem, a->dest, a->source, a->bytes, fs_bench_next(a))
HOST_AND_STREAM(put_nbi, putmem_nbi, a->dest, a->source, a->bytes, fs_bench_next(a))
HOST_AND_STREAM(get, getmem, a->dest, a->source, a->bytes, fs_bench_next(a))
HOST_AND_STREAM(get_nbi, getmem_nbi, a->dest, a->source, a->bytes, fs_bench_next(a))
HOST_AND_STREAM(send, putmem_signal, a->dest, a->source, a->bytes, a->signal, 1, SHMEM_SIGNAL_ADD, fs_bench_next(a))
HOST_AND_STREAM(send_nbi, putmem_signal_nbi, a->dest, a->source, a->bytes, a->signal, 1, SHMEM_SIGNAL_ADD, fs_bench_next(a))
HOST_AND_STREAM(receive, signal_wait_until, a->signal, SHMEM_CMP_GE, ++a->signals)

SHIM(put_signal, send(a); receive(a))
SHIM(put_signal_on_stream, send_on_stream(a); receive_on_stream(a))
SHIM(put_signal_nbi, send_nbi(a); receive(a))
SHIM(put_signal_nbi_on_stream, send_nbi_on_stream(a); receive_on_stream(a))
SHIM(barrier, shmem_barrier_all())
SHIM(barrier_on_stream, shmemx_barrier_all_on_stream(a->stream))

#define ALLTOALLV_ARGUMENTS                                                                                   \
    WORLD, a->dest, a->count * (size_t)a->pes, a->counts + a->pes, a->source, a->counts, fs_bench_type_bytes[a->type]
SHIM(alltoallv, farside_alltoallv(ALLTOALLV_ARGUMENTS))
SHIM(alltoallv_on_stream, farside_alltoallv_on_stream(ALLTOALLV_ARGUMENTS, a->stream))

#define ANYWHERE(name, call, ...) SHIM(name, call(a->source, a->dest, a->count, __VA_ARGS__, WORLD, a->stream))
ANYWHERE(reduce_anywhere, farside_allreduce, a->type, a->op)
ANYWHERE(reduce_scatter_anywhere, farside_reduce_scatter, a->type, a->op)
ANYWHERE(fcollect_anywhere, farside_allgather, a->type)
ANYWHERE(broadcast_anywhere, farside_broadcast, a->type, a->root)
ANYWHERE(alltoall_anywhere, farside_alltoall, a->type)

/* A call for each 4-byte word, and p or g for the bytes that are left. */
#define WORD_BY_WORD(name, word, byte)                                                                        \
    static void name(fs_bench_arguments *a)                                                                   \
    {                                                                                                         \
        const int pe = fs_bench_next(a);                                                                      \
        uint32_t *dest = a->dest, *source = a->source;                                                        \
        for (size_t i = 0; i < a->bytes / 4; i++)                                                             \
            word;                                                                                             \
        for (size_t i = a->bytes / 4 * 4; i < a->bytes; i++)                                                  \
            byte;                                                                                             \
    }
#define P_BYTE shmem_uint8_p((uint8_t *)dest + i, ((uint8_t *)source)[i], pe)
#define G_BYTE ((uint8_t *)dest)[i] = shmem_uint8_g((uint8_t *)source + i, pe)
WORD_BY_WORD(each_p, shmem_uint32_p(dest + i, source[i], pe), P_BYTE)
WORD_BY_WORD(each_g, dest[i] = shmem_uint32_g(source + i, pe), G_BYTE)
WORD_BY_WORD(each_swap, shmem_uint32_atomic_swap(dest + i, source[i], pe), P_BYTE)
WORD_BY_WORD(each_fetch_add, dest[i] = shmem_uint32_atomic_fetch_add(source + i, 0, pe), G_BYTE)

const fs_bench_call fs_bench_calls[] = {
    {"all_reduce",     FS_BENCH_COMBINED, false, 1, {fs_bench_reduce, fs_bench_reduce, reduce_anywhere}},
    {"reduce_scatter", FS_BENCH_COMBINED, true,  1, {fs_bench_reduce_scatter, fs_bench_reduce_scatter,
                                                     reduce_scatter_anywhere}},
    {"all_gather",     FS_BENCH_EACH,     false, 1, {fcollect, fcollect_on_stream, fcollect_anywhere}},
    {"broadcast",      FS_BENCH_ROOT,     false, 1, {broadcast, broadcast_on_stream, broadcast_anywhere}},
    {"alltoall",       FS_BENCH_EACH,     true,  1, {alltoall, alltoall_on_stream, alltoall_anywhere}},
    {"alltoallv",      FS_BENCH_EACH,     true,  1, {alltoallv, alltoallv_on_stream}},
    {"alltoalls",      FS_BENCH_EACH,     true,  FS_BENCH_STRIDE, {fs_bench_alltoalls, fs_bench_alltoalls}},
    {"collect",        FS_BENCH_EACH,     false, 1, {collect, collect_on_stream}},
    {"barrier",        FS_BENCH_NOBODY,   false, 1, {barrier, barrier_on_stream}},
    {"sync",           FS_BENCH_NOBODY,   false, 1, {team_sync, team_sync_on_stream}},
    {"put",            FS_BENCH_PREVIOUS, false, 1, {put, put_on_stream}},
    {"put_nbi",        FS_BENCH_PREVIOUS, false, 1, {put_nbi, put_nbi_on_stream}},
    {"put_signal",     FS_BENCH_PREVIOUS, false, 1, {put_signal, put_signal_on_stream}},
    {"iput",           FS_BENCH_PREVIOUS, false, FS_BENCH_STRIDE, {fs_bench_iput, fs_bench_iput}},
    {"get",            FS_BENCH_NEXT,     false, 1, {get, get_on_stream}},
    {"get_nbi",        FS_BENCH_NEXT,     false, 1, {get_nbi, get_nbi_on_stream}},
    {"iget",           FS_BENCH_NEXT,     false, FS_BENCH_STRIDE, {fs_bench_iget, fs_bench_iget}},
    {"put_signal_nbi", FS_BENCH_PREVIOUS, false, 1, {put_signal_nbi, put_signal_nbi_on_stream}},
    {"p",              FS_BENCH_PREVIOUS, false, 1, {each_p}},
    {"g",              FS_BENCH_NEXT,     false, 1, {each_g}},
    {"atomic_swap",    FS_BENCH_PREVIOUS, false, 1, {each_swap}},
    {"atomic_fetch_add", FS_BENCH_NEXT,   false, 1, {each_fetch_add}},
    {0},
};
/* clang-format on */
