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

template <farside_type_t type, farside_op_t op> static void add_reductions(Collectives &list, Type t)
{
    const std::string suffix = text(" of type %d, operation %d", type, op);
    list.push_back({"farside_allreduce" + suffix, STREAM, REDUCE, t, op, [](const Call &c, cudaStream_t s) {
                        return farside_allreduce(c.source, c.dest, c.count, type, op, c.team, s);
                    }});
    list.push_back(
        {"farside_reduce_scatter" + suffix, STREAM, REDUCE_SCATTER, t, op, [](const Call &c, cudaStream_t s) {
             return farside_reduce_scatter(c.source, c.dest, c.count, type, op, c.team, s);
         }});
}

template <farside_type_t type, class T> static void add_type(Collectives &list)
{
    const Type t = type_of<T>();
    const std::string suffix = text(" of type %d", type);
    list.push_back({"farside_allgather" + suffix, STREAM, FCOLLECT, t, {}, [](const Call &c, cudaStream_t s) {
                        return farside_allgather(c.source, c.dest, c.count, type, c.team, s);
                    }});
    list.push_back(
        {"farside_broadcast" + suffix, STREAM, BROADCAST, t, {}, [](const Call &c, cudaStream_t s) {
             return farside_broadcast(c.source, c.dest, c.count, type, c.root, c.team, s);
         }});
    list.push_back({"farside_alltoall" + suffix, STREAM, ALLTOALL, t, {}, [](const Call &c, cudaStream_t s) {
                        return farside_alltoall(c.source, c.dest, c.count, type, c.team, s);
                    }});
    add_reductions<type, FARSIDE_SUM>(list, t);
    add_reductions<type, FARSIDE_PROD>(list, t);
    add_reductions<type, FARSIDE_MAX>(list, t);
    add_reductions<type, FARSIDE_MIN>(list, t);
    if constexpr (std::is_integral_v<T>) {
        add_reductions<type, FARSIDE_AND>(list, t);
        add_reductions<type, FARSIDE_OR>(list, t);
        add_reductions<type, FARSIDE_XOR>(list, t);
    }
}

Collectives nccl_style_collectives()
{
    Collectives list;
    add_type<FARSIDE_INT8, int8_t>(list);
    add_type<FARSIDE_UINT8, uint8_t>(list);
    add_type<FARSIDE_INT16, int16_t>(list);
    add_type<FARSIDE_UINT16, uint16_t>(list);
    add_type<FARSIDE_INT32, int32_t>(list);
    add_type<FARSIDE_UINT32, uint32_t>(list);
    add_type<FARSIDE_INT64, int64_t>(list);
    add_type<FARSIDE_UINT64, uint64_t>(list);
    add_type<FARSIDE_HALF, __half>(list);
    add_type<FARSIDE_BFLOAT16, __nv_bfloat16>(list);
    add_type<FARSIDE_FLOAT, float>(list);
    add_type<FARSIDE_DOUBLE, double>(list);
    return list;
}
