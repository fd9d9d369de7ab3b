/* Finds the program that the PEs run. */
#pragma once

#include "util/error.h"

#include <limits.h>

/* Looks a name without a slash up in PATH, then here. Returns 0, or the launcher's exit status. */
int fs_program_find(const char *name, char found[PATH_MAX], fs_error *error);
