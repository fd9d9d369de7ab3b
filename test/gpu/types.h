/* The types that the API promises, listed apart from the library's own lists so that a missing one shows. */
#ifndef TEST_GPU_TYPES_H
#define TEST_GPU_TYPES_H

/* clang-format off */
#define WORD_TYPES(X)                                                                                  \
    X(int, int) X(long, long) X(longlong, long long) X(uint, unsigned) X(ulong, unsigned long)         \
    X(ulonglong, unsigned long long) X(int32, int32_t) X(int64, int64_t) X(uint32, uint32_t)           \
    X(uint64, uint64_t) X(size, size_t) X(ptrdiff, ptrdiff_t)
#define WAIT_TYPES(X) WORD_TYPES(X) X(short, short) X(ushort, unsigned short)
#define INTEGER_TYPES(X)                                                                               \
    WAIT_TYPES(X) X(char, char) X(schar, signed char) X(uchar, unsigned char) X(int8, int8_t)          \
    X(int16, int16_t) X(uint8, uint8_t) X(uint16, uint16_t)
#define REAL_TYPES(X) X(float, float) X(double, double)
#define HALF_TYPES(X) X(half, __half) X(bfloat16, __nv_bfloat16)
#define STANDARD_TYPES(X) INTEGER_TYPES(X) REAL_TYPES(X)
#define ALL_TYPES(X) STANDARD_TYPES(X) HALF_TYPES(X)
#define BIT_SIZES(X) X(8) X(16) X(32) X(64) X(128)
/* clang-format on */

#endif
