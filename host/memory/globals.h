/* Makes the executable's global variables shareable, by moving them onto a memfd in place. */
#pragma once

#include "host/core/job.h"

int fs_globals_find(fs_globals *globals); /* returns the memfd's descriptor, or -1 */
