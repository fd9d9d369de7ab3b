/* Seeded random numbers (SplitMix64), the same on every machine and in kernels. */
#ifndef FS_TEST_COMMON_RANDOM_H
#define FS_TEST_COMMON_RANDOM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define RANDOM_FUNCTION static inline __host__ __device__
#else
#define RANDOM_FUNCTION static inline
#endif

#define RANDOM_STEP UINT64_C(0x9e3779b97f4a7c15)

/* A hash of one number. */
RANDOM_FUNCTION uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* A hash of two, such as a seed and an index. */
RANDOM_FUNCTION uint64_t mix(uint64_t a, uint64_t b)
{
    return scramble((a + 1) * RANDOM_STEP + b);
}

/* The next number in the sequence of `state`, which begins as any seed. */
RANDOM_FUNCTION uint64_t next_random(uint64_t *state)
{
    return scramble(*state += RANDOM_STEP);
}

/* The same, but below `limit`, or 0 if that is 0. */
RANDOM_FUNCTION size_t draw(uint64_t *state, size_t limit)
{
    const uint64_t bits = next_random(state);
    return limit ? bits % limit : 0;
}

#endif
