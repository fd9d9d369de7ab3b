/* The types that the specifications list, written out apart from the headers' own lists so that a slip in
 * those shows. Each list applies F(prefix, _name, type, kind). */
#ifndef API_TYPES_H
#define API_TYPES_H

typedef enum number_kind { SIGNED, UNSIGNED, REAL, HALF, BFLOAT, COMPLEX } number_kind;

/* clang-format off */
#define WORD_TYPES(F, P)                                                                                      \
    F(P, _int, int, SIGNED)              F(P, _uint, unsigned, UNSIGNED)                                      \
    F(P, _long, long, SIGNED)            F(P, _ulong, unsigned long, UNSIGNED)                                \
    F(P, _longlong, long long, SIGNED)   F(P, _ulonglong, unsigned long long, UNSIGNED)                       \
    F(P, _int32, int32_t, SIGNED)        F(P, _uint32, uint32_t, UNSIGNED)                                    \
    F(P, _int64, int64_t, SIGNED)        F(P, _uint64, uint64_t, UNSIGNED)                                    \
    F(P, _ptrdiff, ptrdiff_t, SIGNED)    F(P, _size, size_t, UNSIGNED)
#define WAIT_TYPES(F, P) WORD_TYPES(F, P)                                                                     \
    F(P, _short, short, SIGNED)          F(P, _ushort, unsigned short, UNSIGNED)
#define INTEGER_TYPES(F, P) WAIT_TYPES(F, P)                                                                  \
    F(P, _char, char, CHAR_MIN < 0 ? SIGNED : UNSIGNED)                                                       \
    F(P, _schar, signed char, SIGNED)    F(P, _uchar, unsigned char, UNSIGNED)                                \
    F(P, _int8, int8_t, SIGNED)          F(P, _uint8, uint8_t, UNSIGNED)                                      \
    F(P, _int16, int16_t, SIGNED)        F(P, _uint16, uint16_t, UNSIGNED)
#define REAL_TYPES(F, P)    F(P, _float, float, REAL) F(P, _double, double, REAL)
#define LONG_DOUBLE(F, P)   F(P, _longdouble, long double, REAL)
#define HALF_TYPES(F, P)    F(P, _half, farside_half, HALF) F(P, _bfloat16, farside_bfloat16, BFLOAT)
#define COMPLEX_TYPES(F, P) F(P, _complexf, float _Complex, COMPLEX) F(P, _complexd, double _Complex, COMPLEX)

/* The name of a call. The prefix `generic` stands for C11's type-generic names. */
#define CALL(P, N, stem) CALL_##P(N, stem)
#define CALL_shmem(N, stem) shmem##N##stem
#define CALL_shmemx(N, stem) shmemx##N##stem
#define CALL_nvshmem(N, stem) nvshmem##N##stem
#define CALL_generic(N, stem) shmem##stem

/* A list under each of the three sets of names. */
#define EVERY_NAME(LIST, F) LIST(F, shmem) LIST(F, nvshmem) LIST(F, generic)
/* clang-format on */

#endif
