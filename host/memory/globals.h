/* Makes the executable's global variables shareable, by moving them onto a memfd in place. */
#ifndef FS_HOST_MEMORY_GLOBALS_H
#define FS_HOST_MEMORY_GLOBALS_H

#include "host/core/job.h"

int fs_globals_find(fs_globals *globals); /* returns the memfd's descriptor, or -1 */
#endif
