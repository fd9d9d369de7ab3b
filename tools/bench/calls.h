/* The calls that farside-bench can time, and the shape of each one's data. */
#pragma once

#include <farside.h>
#include <shmemx.h>
#include <stdbool.h>

enum { FS_BENCH_TYPES = FARSIDE_DOUBLE + 1, FS_BENCH_OPS = FARSIDE_XOR + 1 };

typedef enum fs_bench_memory {
    FS_BENCH_HOST,        /* the host heap, by host calls */
    FS_BENCH_GPU,         /* the GPU heap, by stream calls */
    FS_BENCH_CUDA_MALLOC, /* ordinary GPU buffers, by the calls of farside.h */
    FS_BENCH_MEMORIES
} fs_bench_memory;

/* The arguments of one call. */
typedef struct fs_bench_arguments {
    int pe, pes, root;
    fs_bench_memory memory;
    farside_type_t type;
    farside_op_t op;
    size_t count, bytes; /* what one PE sends to one other */
    void *dest, *source;
    size_t *counts;   /* for alltoallv: one for each PE to send, then room for those received */
    uint64_t *signal; /* for put_signal, which has raised it `signals` times */
    uint64_t signals;
    cudaStream_t stream;
} fs_bench_arguments;

typedef void fs_bench_function(fs_bench_arguments *a);

/* Whose source a PE's dest comes from. */
typedef enum fs_bench_origin {
    FS_BENCH_NOBODY,
    FS_BENCH_PREVIOUS,
    FS_BENCH_NEXT,
    FS_BENCH_ROOT,
    FS_BENCH_EACH,     /* dest has a share from each PE */
    FS_BENCH_COMBINED, /* a reduction */
} fs_bench_origin;

typedef struct fs_bench_call {
    const char *name;
    fs_bench_origin origin;
    bool scatters; /* the source has a share for each PE */
    size_t stride;
    fs_bench_function *run[FS_BENCH_MEMORIES]; /* NULL where there is no such form */
} fs_bench_call;

extern const fs_bench_call fs_bench_calls[]; /* ends with a NULL name */
extern const char *const fs_bench_memory_names[FS_BENCH_MEMORIES];
extern const char *const fs_bench_type_names[FS_BENCH_TYPES];
extern const char *const fs_bench_op_names[FS_BENCH_OPS];
extern const size_t fs_bench_type_bytes[FS_BENCH_TYPES];

static inline bool fs_bench_op_suits(farside_op_t op, farside_type_t type)
{
    return op < FARSIDE_AND || type < FARSIDE_HALF;
}

/* How many shares make up the size that is reported. */
static inline size_t fs_bench_shares(const fs_bench_call *call, int pes)
{
    return call->scatters || call->origin == FS_BENCH_EACH ? (size_t)pes : 1;
}

/* Defined in typed.c. */
fs_bench_function fs_bench_reduce, fs_bench_reduce_scatter, fs_bench_alltoalls, fs_bench_iput, fs_bench_iget;
enum { FS_BENCH_STRIDE = 2 };

static inline int fs_bench_next(const fs_bench_arguments *a)
{
    return (a->pe + 1) % a->pes;
}
