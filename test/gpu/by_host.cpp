/* The collectives that the host calls, at once or on a stream: every kind, type and operation. */
#include "collective.h"
#include "types.h"

#include <shmemx.h>

/* clang-format off */
#define ROW(call, kind, T, op)                                                                             \
    {#call, FORM, kind, type_of<T>(), FARSIDE_##op,                                                        \
     [](const Call &c, [[maybe_unused]] cudaStream_t stream) { return call(kind##_ARGUMENTS(T) TAIL()); }},
#define MOVING(P, F, T)                                                                                    \
    ROW(P##_broadcast##F, BROADCAST, T, SUM) ROW(P##_fcollect##F, FCOLLECT, T, SUM)                        \
    ROW(P##_collect##F, COLLECT, T, SUM) ROW(P##_alltoall##F, ALLTOALL, T, SUM)                            \
    ROW(P##_alltoalls##F, ALLTOALLS, T, SUM)
#define REDUCING(P, F, T, op) ROW(P##_reduce##F, REDUCE, T, op) ROW(P##_reducescatter##F, REDUCE_SCATTER, T, op)
#define NUMBER(P, F, T)                                                                                    \
    MOVING(P, F, T) REDUCING(P##_sum, F, T, SUM) REDUCING(P##_prod, F, T, PROD)                            \
    REDUCING(P##_max, F, T, MAX) REDUCING(P##_min, F, T, MIN)
#define BITWISE(P, F, T) REDUCING(P##_and, F, T, AND) REDUCING(P##_or, F, T, OR) REDUCING(P##_xor, F, T, XOR)

#define FORM HOST
#define TAIL NO_STREAM
#define HOST_NUMBER(N, T) NUMBER(nvshmem_##N, , T)
#define HOST_BITWISE(N, T) BITWISE(nvshmem_##N, , T)
Collectives host_collectives()
{
    return {ALL_TYPES(HOST_NUMBER) INTEGER_TYPES(HOST_BITWISE) NUMBER(shmem_float, , float)
            MOVING(nvshmem, mem, char) ROW(farside_alltoallv, ALLTOALLV, char, SUM)};
}
#undef FORM
#undef TAIL

#define FORM STREAM
#define TAIL AND_STREAM
#define STREAM_NUMBER(N, T) NUMBER(nvshmemx_##N, _on_stream, T)
#define STREAM_BITWISE(N, T) BITWISE(nvshmemx_##N, _on_stream, T)
Collectives stream_collectives()
{
    return {ALL_TYPES(STREAM_NUMBER) INTEGER_TYPES(STREAM_BITWISE) NUMBER(shmemx_float, _on_stream, float)
            MOVING(nvshmemx, mem_on_stream, char) ROW(farside_alltoallv_on_stream, ALLTOALLV, char, SUM)};
}
/* clang-format on */

/* A premultiplied sum takes its factor from the host or from the GPU, and is destroyed at once. */
template <farside_type_t type, farside_op_t op, Kind kind> static int reduce(const Call &c, cudaStream_t s)
{
    farside_op_t made = op;
    if (op == PREMULTIPLIED_SUM && c.count % 2)
        CHECK(farside_op_create_premul_sum(&made, &c.factor, type, FARSIDE_SCALAR_ON_HOST) == 0);
    else if (op == PREMULTIPLIED_SUM)
        CHECK(farside_op_create_premul_sum(&made, c.source_counts, type, FARSIDE_SCALAR_ON_GPU) == 0);
    const int status = kind == REDUCE ? farside_allreduce(c.source, c.dest, c.count, type, made, c.team, s)
                       : kind == REDUCE_SCATTER
                           ? farside_reduce_scatter(c.source, c.dest, c.count, type, made, c.team, s)
                           : farside_reduce(c.source, c.dest, c.count, type, made, c.root, c.team, s);
    return status || (op == PREMULTIPLIED_SUM && farside_op_destroy(made));
}

template <farside_type_t type, farside_op_t op> static void add_reductions(Collectives &list, Type t)
{
    const std::string suffix = text(" of type %d, operation %d", type, op);
    list.push_back({"farside_allreduce" + suffix, STREAM, REDUCE, t, op, reduce<type, op, REDUCE>});
    list.push_back(
        {"farside_reduce_scatter" + suffix, STREAM, REDUCE_SCATTER, t, op, reduce<type, op, REDUCE_SCATTER>});
    if (op == FARSIDE_SUM || op >= FARSIDE_AVG)
        list.push_back(
            {"farside_reduce" + suffix, STREAM, REDUCE_TO_ROOT, t, op, reduce<type, op, REDUCE_TO_ROOT>});
}

template <farside_type_t type> static void add_type(Collectives &list, Type t)
{
    const std::string suffix = text(" of type %d", type);
#define ADD(call, kind, ...)                                                                 \
    list.push_back({#call + suffix, STREAM, kind, t, {}, [](const Call &c, cudaStream_t s) { \
                        return call(c.source, c.dest, c.count, type, __VA_ARGS__, s);        \
                    }})
    ADD(farside_allgather, FCOLLECT, c.team);
    ADD(farside_alltoall, ALLTOALL, c.team);
    ADD(farside_broadcast, BROADCAST, c.root, c.team);
    ADD(farside_gather, GATHER, c.root, c.team);
    ADD(farside_scatter, SCATTER, c.root, c.team);
    add_reductions<type, FARSIDE_SUM>(list, t);
    add_reductions<type, FARSIDE_PROD>(list, t);
    add_reductions<type, FARSIDE_MAX>(list, t);
    add_reductions<type, FARSIDE_MIN>(list, t);
    add_reductions<type, PREMULTIPLIED_SUM>(list, t);
    if (t.number <= ORACLE_SIGNED ||
        !job.networked()) /* where the order of a sum would show in its rounding */
        add_reductions<type, FARSIDE_AVG>(list, t);
    if (t.number <= ORACLE_SIGNED) {
        add_reductions<type, FARSIDE_AND>(list, t);
        add_reductions<type, FARSIDE_OR>(list, t);
        add_reductions<type, FARSIDE_XOR>(list, t);
    }
}

Collectives nccl_style_collectives()
{
    Collectives list;
    add_type<FARSIDE_INT8>(list, type_of<int8_t>());
    add_type<FARSIDE_UINT8>(list, type_of<uint8_t>());
    add_type<FARSIDE_INT16>(list, type_of<int16_t>());
    add_type<FARSIDE_UINT16>(list, type_of<uint16_t>());
    add_type<FARSIDE_INT32>(list, type_of<int32_t>());
    add_type<FARSIDE_UINT32>(list, type_of<uint32_t>());
    add_type<FARSIDE_INT64>(list, type_of<int64_t>());
    add_type<FARSIDE_UINT64>(list, type_of<uint64_t>());
    add_type<FARSIDE_HALF>(list, type_of<__half>());
    add_type<FARSIDE_BFLOAT16>(list, type_of<__nv_bfloat16>());
    add_type<FARSIDE_FLOAT>(list, type_of<float>());
    add_type<FARSIDE_DOUBLE>(list, type_of<double>());
    add_type<FARSIDE_FLOAT8_E4M3>(list, {ORACLE_E4M3, 1});
    add_type<FARSIDE_FLOAT8_E5M2>(list, {ORACLE_E5M2, 1});
    return list;
}
