/* FNV-1a, for checksums and tables. It is no defence against an attacker. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint64_t fs_hash(const void *data, size_t bytes)
{
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001b3U;
    return hash;
}
