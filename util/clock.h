/* The monotonic clock. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline uint64_t fs_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

#define FS_CLOCK_NEVER UINT64_MAX

/* The time in `ms` from now, or never if that is negative. */
static inline uint64_t fs_clock_after_ms(int64_t ms)
{
    return ms < 0 ? FS_CLOCK_NEVER : fs_clock_ns() + (uint64_t)ms * 1000000;
}
