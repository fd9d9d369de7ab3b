/* A collective call as data, so that one serial model checks it for every caller, type and team. */
#ifndef TEST_GPU_COLLECTIVE_H
#define TEST_GPU_COLLECTIVE_H

#include "harness.h"
#include "test/common/oracle.h"

#include <farside.h>
#include <type_traits>

enum Kind {
    BROADCAST,
    FCOLLECT,
    COLLECT,
    ALLTOALL,
    ALLTOALLS,
    ALLTOALLV,
    REDUCE,
    REDUCE_SCATTER,
    REDUCE_TO_ROOT,
    GATHER,
    SCATTER
};

/* Stands for the operation that a call makes from its factor. */
constexpr farside_op_t PREMULTIPLIED_SUM = farside_op_t(ORACLE_PREMULTIPLIED_SUM);

using Type = oracle_type;

template <class T> constexpr Type type_of()
{
    if (std::is_integral_v<T>)
        return {std::is_signed_v<T> ? ORACLE_SIGNED : ORACLE_UNSIGNED, sizeof(T)};
    return {std::is_same_v<T, __nv_bfloat16> ? ORACLE_BFLOAT : ORACLE_REAL, sizeof(T)};
}

struct Call {
    nvshmem_team_t team;
    void *dest;
    const void *source;
    size_t count; /* for alltoallv, the rows that dest holds */
    int root;
    ptrdiff_t dest_stride, source_stride;
    size_t *dest_counts, *source_counts, row_bytes;
    dim3 shape;
    uint64_t factor; /* which `source_counts` points to as well */
};

/* One function of the API. A kernel's is launched on the stream; the host's ignores it. */
struct Collective {
    std::string name;
    Form form;
    Kind kind;
    Type type;
    farside_op_t op;
    int (*issue)(const Call &, cudaStream_t);
};

using Collectives = std::vector<Collective>;
Collectives host_collectives(), stream_collectives();
Collectives thread_collectives(), warp_collectives(), block_collectives();
Collectives nccl_style_collectives(); /* farside.h's, for buffers that are not symmetric */

/* The arguments of each kind, from a Call named c. */
#define PLAIN_ARGUMENTS(T) c.team, (T *)c.dest, (const T *)c.source, c.count
#define BROADCAST_ARGUMENTS(T) PLAIN_ARGUMENTS(T), c.root
#define FCOLLECT_ARGUMENTS PLAIN_ARGUMENTS
#define COLLECT_ARGUMENTS PLAIN_ARGUMENTS
#define ALLTOALL_ARGUMENTS PLAIN_ARGUMENTS
#define REDUCE_ARGUMENTS PLAIN_ARGUMENTS
#define REDUCE_SCATTER_ARGUMENTS PLAIN_ARGUMENTS
#define ALLTOALLS_ARGUMENTS(T) \
    c.team, (T *)c.dest, (const T *)c.source, c.dest_stride, c.source_stride, c.count
#define ALLTOALLV_ARGUMENTS(T) c.team, c.dest, c.count, c.dest_counts, c.source, c.source_counts, c.row_bytes

/* Makes the list `function` from LIST(X), whose rows are X(form, call, kind, type, operation). Each row
 * costs about a second of compile time. */
#define COLLECTIVE_KERNEL(form, call, kind, T, op) \
    static __global__ void run_##call(Call c)      \
    {                                              \
        if (is_caller(form))                       \
            call(kind##_ARGUMENTS(T));             \
    }
#define COLLECTIVE_ENTRY(form, call, kind, T, op)                                            \
    {#call, form, kind, type_of<T>(), FARSIDE_##op, [](const Call &c, cudaStream_t stream) { \
         run_##call<<<1, c.shape, 0, stream>>>(c);                                           \
         return (int)cudaGetLastError();                                                     \
     }},
#define KERNEL_COLLECTIVES(function, LIST) \
    LIST(COLLECTIVE_KERNEL)                \
    Collectives function()                 \
    {                                      \
        return {LIST(COLLECTIVE_ENTRY)};   \
    }

#endif
