/* The typed OpenSHMEM names. They stand apart from the other rows so that all compile side by side. */
#include "shmem.h"

#include "host/api/profiled.h"

/* Two deprecated functions have the names of type-generic macros. */
#undef shmem_sync
#undef shmem_wait_until

FS_CURRENT_CALLS(shmem)
FS_DEPRECATED_CALLS(shmem)
