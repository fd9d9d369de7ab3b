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
#define FS_DO(operation) fs_host_dispatch.operation
#define FS_RUN(kind) fs_host_dispatch.run(by, r)
#define FS_GLOBAL_EXIT fs_host_global_exit
#define FS_OUTCOME fs_host_outcome()

#define FS_THIS_CALL ((fs_call){__func__, FS_NO_STREAM})
