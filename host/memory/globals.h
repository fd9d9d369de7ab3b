/* Makes the executable's global variables shareable, by moving them onto a memfd in place. */
#ifndef FS_HOST_MEMORY_GLOBALS_H
#define FS_HOST_MEMORY_GLOBALS_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

int fs_globals_find(fs_globals *globals); /* returns the memfd's descriptor, or -1 */
/* Whether the range is in the executable's read-only data. */
bool fs_globals_constant(const void *address, size_t bytes);

#pragma GCC visibility pop

#endif
