/* Makes the rows of farside/calls.h define the library's functions, rather than declare them. Include it
 * after the public headers. */
#pragma once

#include "farside/forms.h"
#include "host/api/dispatch.h"

#define FS_SHIM(stream, result, name, parameters, ...) \
    result name parameters                             \
    {                                                  \
        const fs_call by = {#name, stream};            \
        __VA_ARGS__;                                   \
    }
#undef FS_DEFINE_HOST
#define FS_DEFINE_HOST FS_SHIM
#define FS_DO(operation) (*fs_host_dispatch.operation) /* without the *, GCC's load is not atomic */
#define FS_RUN(kind) FS_DO(run)(by, r)
#define FS_GLOBAL_EXIT fs_host_global_exit
#define FS_OUTCOME fs_host_outcome()

#define FS_THIS_CALL ((fs_call){__func__, FS_NO_STREAM})

/* Defines the calls that shmem.h and nvshmem.h each declare, and that differ only in their prefix. Each file
 * has its own contexts_of. */
#define FS_SHARED_CALLS(P)                                                                             \
    void P##_finalize(void)                                                                            \
    {                                                                                                  \
        fs_host_finalize(__func__);                                                                    \
    }                                                                                                  \
    void P##_free(void *ptr)                                                                           \
    {                                                                                                  \
        FS_DO(deallocate)(__func__, ptr);                                                              \
    }                                                                                                  \
    int P##_team_split_strided(int32_t parent_team, int start, int stride, int size,                   \
                               const P##_team_config_t *config, long config_mask, int32_t *new_team)   \
    {                                                                                                  \
        return FS_DO(team_split)(__func__, parent_team, start, stride, size,                           \
                                 contexts_of(config, config_mask), new_team);                          \
    }                                                                                                  \
    int P##_team_split_2d(int32_t parent_team, int xrange, const P##_team_config_t *xaxis_config,      \
                          long xaxis_mask, int32_t *xaxis_team, const P##_team_config_t *yaxis_config, \
                          long yaxis_mask, int32_t *yaxis_team)                                        \
    {                                                                                                  \
        const int contexts[2] = {contexts_of(xaxis_config, xaxis_mask),                                \
                                 contexts_of(yaxis_config, yaxis_mask)};                               \
        return FS_DO(team_split_2d)(__func__, parent_team, xrange, contexts, xaxis_team, yaxis_team);  \
    }                                                                                                  \
    void P##_team_destroy(int32_t team)                                                                \
    {                                                                                                  \
        FS_DO(team_destroy)(__func__, team);                                                           \
    }
