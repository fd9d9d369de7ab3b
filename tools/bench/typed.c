/* Chooses among the calls that have the element type, and the operation, in their names. */
#include "tools/bench/calls.h"

typedef fs_bench_function *forms[2]; /* by the host, and on a stream */

typedef struct reductions {
    forms whole, scattered;
} reductions;

typedef struct strided {
    forms alltoalls, iput, iget;
} strided;

/* clang-format off */
#define INTEGERS(ROW)                                                                                         \
    ROW(shmem, int8, INT8)   ROW(shmem, uint8, UINT8)   ROW(shmem, int16, INT16) ROW(shmem, uint16, UINT16)   \
    ROW(shmem, int32, INT32) ROW(shmem, uint32, UINT32) ROW(shmem, int64, INT64) ROW(shmem, uint64, UINT64)
#define REALS(ROW)                                                                                            \
    ROW(shmemx, half, HALF) ROW(shmemx, bfloat16, BFLOAT16) ROW(shmem, float, FLOAT) ROW(shmem, double, DOUBLE)

#define SHIMS(prefix, call, ...)                                                                              \
    static void call(fs_bench_arguments *a) { prefix##_##call(__VA_ARGS__); }                                 \
    static void call##_on_stream(fs_bench_arguments *a) { shmemx_##call##_on_stream(__VA_ARGS__, a->stream); }
#define FORMS(call) {call, call##_on_stream}

#define REDUCTION_SHIMS(prefix, stem, ...)                                                                    \
    SHIMS(prefix, stem##_reduce, SHMEM_TEAM_WORLD, a->dest, a->source, a->count)                              \
    SHIMS(prefix, stem##_reducescatter, SHMEM_TEAM_WORLD, a->dest, a->source, a->count)
#define REDUCTION_ENTRY(prefix, stem, type, op)                                                               \
    [FARSIDE_##type][FARSIDE_##op] = {FORMS(stem##_reduce), FORMS(stem##_reducescatter)},

#define ARITHMETIC(ROW, prefix, name, type)                                                                   \
    ROW(prefix, name##_sum, type, SUM) ROW(prefix, name##_prod, type, PROD)                                   \
    ROW(prefix, name##_max, type, MAX) ROW(prefix, name##_min, type, MIN)
#define BITWISE(ROW, prefix, name, type)                                                                      \
    ROW(prefix, name##_and, type, AND) ROW(prefix, name##_or, type, OR) ROW(prefix, name##_xor, type, XOR)

#define STRIDED_ARGUMENTS a->dest, a->source, FS_BENCH_STRIDE, FS_BENCH_STRIDE, a->count
#define NUMBER_SHIMS(prefix, name, type)                                                                      \
    ARITHMETIC(REDUCTION_SHIMS, prefix, name, type)                                                           \
    SHIMS(prefix, name##_alltoalls, SHMEM_TEAM_WORLD, STRIDED_ARGUMENTS)                                      \
    SHIMS(prefix, name##_iput, STRIDED_ARGUMENTS, fs_bench_next(a))                                           \
    SHIMS(prefix, name##_iget, STRIDED_ARGUMENTS, fs_bench_next(a))
#define BITWISE_SHIMS(...) BITWISE(REDUCTION_SHIMS, __VA_ARGS__)
#define ARITHMETIC_ENTRIES(...) ARITHMETIC(REDUCTION_ENTRY, __VA_ARGS__)
#define BITWISE_ENTRIES(...) BITWISE(REDUCTION_ENTRY, __VA_ARGS__)
#define STRIDED_ENTRY(prefix, name, type)                                                                     \
    [FARSIDE_##type] = {FORMS(name##_alltoalls), FORMS(name##_iput), FORMS(name##_iget)},

INTEGERS(NUMBER_SHIMS)
REALS(NUMBER_SHIMS)
INTEGERS(BITWISE_SHIMS)

static const reductions reductions_of[FS_BENCH_TYPES][FS_BENCH_OPS] = {
    INTEGERS(ARITHMETIC_ENTRIES) REALS(ARITHMETIC_ENTRIES) INTEGERS(BITWISE_ENTRIES)};
static const strided strided_of[FS_BENCH_TYPES] = {INTEGERS(STRIDED_ENTRY) REALS(STRIDED_ENTRY)};
/* clang-format on */

void fs_bench_reduce(fs_bench_arguments *a)
{
    reductions_of[a->type][a->op].whole[a->memory == FS_BENCH_GPU](a);
}

void fs_bench_reduce_scatter(fs_bench_arguments *a)
{
    reductions_of[a->type][a->op].scattered[a->memory == FS_BENCH_GPU](a);
}

void fs_bench_alltoalls(fs_bench_arguments *a)
{
    strided_of[a->type].alltoalls[a->memory == FS_BENCH_GPU](a);
}

void fs_bench_iput(fs_bench_arguments *a)
{
    strided_of[a->type].iput[a->memory == FS_BENCH_GPU](a);
}

void fs_bench_iget(fs_bench_arguments *a)
{
    strided_of[a->type].iget[a->memory == FS_BENCH_GPU](a);
}
