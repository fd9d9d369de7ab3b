/* Explains and raises faults: the argument errors that the host or a kernel detects. */
#ifndef FS_HOST_CORE_FAULT_H
#define FS_HOST_CORE_FAULT_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

static inline bool fs_fault_is_of_host(const fs_fault *fault) /* left by a kernel run for a host call */
{
    return (uintptr_t)fault->host_call & FS_HOST_NAME;
}
static inline const char *fs_fault_call(const fs_fault *fault)
{
    return fs_fault_is_of_host(fault) ? (const char *)((uintptr_t)fault->host_call & ~FS_HOST_NAME)
                                      : fault->call;
}
void fs_fault_explain(const fs_fault *fault, bool on_gpu, fs_error *error);
_Noreturn void fs_fault_raise(const char *call, const fs_fault *fault, bool on_gpu);

#pragma GCC visibility pop

#endif
