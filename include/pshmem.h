/* OpenSHMEM's profiling interface: each function of shmem.h under a second name, with a p in front. A tool
 * defines shmem_long_put itself, and calls pshmem_long_put to do the work. */
#ifndef FS_PSHMEM_H
#define FS_PSHMEM_H

#include "shmem.h"

#define FS_DECLARE_PROFILED(name) extern __typeof__(name) p##name;

FS_BEGIN_C

FS_SINGLE_CALLS(FS_DECLARE_PROFILED)
FS_CURRENT_CALLS(pshmem)
FS_CONTEXT_CALLS(pshmem)
FS_DEPRECATED_CALLS(pshmem)

FS_END_C

#endif
