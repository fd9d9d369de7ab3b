/* The version check: the first record that PEs exchange. Its size and layout never change, so that any two
 * versions of Farside can tell that they differ. */
#pragma once

#include <stdint.h>

typedef struct fs_version_check {
    char version[32];
    char host[72];
    uint64_t process_space; /* identifies the host and PID namespace of `process`; 0 if not known */
    uint32_t process;
    uint32_t abi; /* big-endian */
    char spare[8];
} fs_version_check;

_Static_assert(sizeof(fs_version_check) == 128, "other versions read this");
