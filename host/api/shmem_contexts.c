/* The OpenSHMEM transfers and atomics that take a context. */
#include "shmem.h"

#include "host/api/profiled.h"

FS_CONTEXT_CALLS(shmem)
