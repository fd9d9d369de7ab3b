/* The calls of farside.h. */
#include "farside.h"

#include "farside/launch.h"
#include "host/api/shims.h"
#include "util/error.h"

FS_FARSIDE_CALLS

_Static_assert((int)FARSIDE_SUM == FS_SUM && (int)FARSIDE_PROD == FS_PROD && (int)FARSIDE_MAX == FS_MAX &&
                   (int)FARSIDE_MIN == FS_MIN && (int)FARSIDE_AND == FS_AND && (int)FARSIDE_XOR == FS_XOR,
               "the public operations are the internal ones");

static int run(fs_call by, fs_collective r, farside_type_t type, farside_op_t op, int root)
{
    static const fs_type types[] = {
        [FARSIDE_INT8] = FS_TYPE(FS_SIGNED, 1),  [FARSIDE_UINT8] = FS_TYPE(FS_UNSIGNED, 1),
        [FARSIDE_INT16] = FS_TYPE(FS_SIGNED, 2), [FARSIDE_UINT16] = FS_TYPE(FS_UNSIGNED, 2),
        [FARSIDE_INT32] = FS_TYPE(FS_SIGNED, 4), [FARSIDE_UINT32] = FS_TYPE(FS_UNSIGNED, 4),
        [FARSIDE_INT64] = FS_TYPE(FS_SIGNED, 8), [FARSIDE_UINT64] = FS_TYPE(FS_UNSIGNED, 8),
        [FARSIDE_HALF] = FS_TYPE(FS_FLOAT, 2),   [FARSIDE_BFLOAT16] = FS_TYPE(FS_BFLOAT, 2),
        [FARSIDE_FLOAT] = FS_TYPE(FS_FLOAT, 4),  [FARSIDE_DOUBLE] = FS_TYPE(FS_FLOAT, 8)};
    fs_error why;
    if ((unsigned)type > FARSIDE_DOUBLE) {
        fs_error_format(&why, "%d is not a type. Pass a farside_type_t.", (int)type);
    } else if ((unsigned)op > FARSIDE_XOR || (op >= FARSIDE_AND && type >= FARSIDE_HALF)) {
        fs_error_format(
            &why,
            "%d is not an operation on type %d. Pass a farside_op_t, and a bitwise one only with integers.",
            (int)op, (int)type);
    } else {
        r.type = types[type], r.op = (fs_reduce_op)op, r.root = root;
        return FS_DO(run_anywhere)(by, r);
    }
    FS_DO(refuse)(by, why.text);
    return 1;
}

#define RUN(kind, op, root) \
    run((fs_call){__func__, stream}, fs_collective_of(kind, team, dest, source, count, 0), type, op, root)

int farside_allreduce(const void *source, void *dest, size_t count, farside_type_t type, farside_op_t op,
                      int32_t team, cudaStream_t stream)
{
    return RUN(FS_REDUCE, op, 0);
}

int farside_reduce_scatter(const void *source, void *dest, size_t count, farside_type_t type, farside_op_t op,
                           int32_t team, cudaStream_t stream)
{
    return RUN(FS_REDUCE_SCATTER, op, 0);
}

int farside_allgather(const void *source, void *dest, size_t count, farside_type_t type, int32_t team,
                      cudaStream_t stream)
{
    return RUN(FS_FCOLLECT, FARSIDE_SUM, 0);
}

int farside_broadcast(const void *source, void *dest, size_t count, farside_type_t type, int root,
                      int32_t team, cudaStream_t stream)
{
    return RUN(FS_BROADCAST, FARSIDE_SUM, root);
}

int farside_alltoall(const void *source, void *dest, size_t count, farside_type_t type, int32_t team,
                     cudaStream_t stream)
{
    return RUN(FS_ALLTOALL, FARSIDE_SUM, 0);
}

int farside_module_launch(const fs_launch *launch, int *most_blocks)
{
    return FS_DO(launch)((fs_call){launch->call, FS_NO_STREAM}, launch, most_blocks);
}
