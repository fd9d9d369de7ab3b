/* Like shims.h, but each function is weak, so that a tool can replace it, and keeps a profiling name. */
#pragma once

#include "host/api/shims.h"

#define FS_PROFILED(name)                               \
    extern __typeof__(name) name __attribute__((weak)); \
    extern __typeof__(name) p##name __attribute__((alias(#name)));

#undef FS_DEFINE_HOST
/* The first declaration gives the alias the attributes that come with `result`, which typeof drops. */
#define FS_DEFINE_HOST(stream, result, name, parameters, ...) \
    result p##name parameters;                                \
    FS_PROFILED(name) FS_SHIM(stream, result, name, parameters, __VA_ARGS__)
