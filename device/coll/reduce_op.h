/* The arithmetic of reductions, on 16 bytes at a time. With a constant type and operation, as in every call
 * from a kernel, the compiler keeps only one branch. */
#ifndef FS_DEVICE_COLL_REDUCE_OP_H
#define FS_DEVICE_COLL_REDUCE_OP_H

#include "../platform.h"

/* A running result. Half and bfloat16 accumulate as eight floats; other types use the first four words. */
typedef struct fs_partial {
    uint32_t word[8];
} fs_partial;

FS_INLINE bool fs_is_narrow(fs_type type)
{
    return type == FS_TYPE(FS_FLOAT, 2) || type == FS_TYPE(FS_BFLOAT, 2);
}

FS_INLINE uint16_t fs_float_to_bfloat(uint32_t bits)
{
    if ((bits & 0x7fffffff) > 0x7f800000)
        return 0x7fff; /* rounding could turn a NaN into infinity */
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

FS_INLINE fs_partial fs_widen(fs_type type, fs_vector v)
{
    fs_partial p = {{v.word[0], v.word[1], v.word[2], v.word[3], 0, 0, 0, 0}};
    if (fs_is_narrow(type)) {
        FS_UNROLL
        for (unsigned i = 0; i < 8; i++) {
            const uint16_t bits = (uint16_t)(v.word[i / 2] >> (i % 2 * 16));
            if (FS_TYPE_CLASS(type) == FS_BFLOAT) {
                p.word[i] = (uint32_t)bits << 16;
            } else {
                const float value = fs_half_to_float(bits);
                memcpy(&p.word[i], &value, 4);
            }
        }
    }
    return p;
}

FS_INLINE fs_vector fs_narrow(fs_type type, fs_partial p)
{
    fs_vector v = {{p.word[0], p.word[1], p.word[2], p.word[3]}};
    if (fs_is_narrow(type)) {
        FS_UNROLL
        for (unsigned i = 0; i < 8; i++) {
            float value;
            memcpy(&value, &p.word[i], 4);
            const uint32_t bits =
                FS_TYPE_CLASS(type) == FS_BFLOAT ? fs_float_to_bfloat(p.word[i]) : fs_float_to_half(value);
            v.word[i / 2] = i % 2 ? v.word[i / 2] | bits << 16 : bits;
        }
    }
    return v;
}

/* One integer, in the low bits of its arguments. The result's higher bits are garbage. */
FS_INLINE uint64_t fs_combine_integer(bool is_signed, unsigned bits, fs_reduce_op op, uint64_t a, uint64_t b)
{
    const uint64_t flip = (uint64_t)is_signed << 63;
    if (op == FS_SUM)
        return a + b;
    if (op == FS_PROD)
        return a * b;
    return ((b << (64 - bits) ^ flip) > (a << (64 - bits) ^ flip)) == (op == FS_MAX) ? b : a;
}

FS_INLINE void fs_combine_integers(bool is_signed, unsigned bits, fs_reduce_op op, uint32_t *a,
                                   const uint32_t *b)
{
    if (bits == 64) {
        FS_UNROLL
        for (unsigned i = 0; i < 4; i += 2) {
            const uint64_t result = fs_combine_integer(is_signed, 64, op, (uint64_t)a[i + 1] << 32 | a[i],
                                                       (uint64_t)b[i + 1] << 32 | b[i]);
            a[i] = (uint32_t)result, a[i + 1] = (uint32_t)(result >> 32);
        }
        return;
    }
    FS_UNROLL
    for (unsigned i = 0; i < 4; i++) {
        uint32_t word = 0;
        for (unsigned at = 0; at < 32; at += bits)
            word |= ((uint32_t)fs_combine_integer(is_signed, bits, op, a[i] >> at, b[i] >> at) &
                     ~0U >> (32 - bits))
                    << at;
        a[i] = word;
    }
}

#define FS_COMBINE_EACH(name, T, result)                                        \
    FS_INLINE void name(fs_reduce_op op, uint32_t *left, const uint32_t *right) \
    {                                                                           \
        FS_UNROLL                                                               \
        for (size_t i = 0; i < 4; i += sizeof(T) / 4) {                         \
            T a, b;                                                             \
            memcpy(&a, left + i, sizeof a), memcpy(&b, right + i, sizeof b);    \
            a = op == FS_SUM ? a + b : op == FS_PROD ? a * b : (result);        \
            memcpy(left + i, &a, sizeof a);                                     \
        }                                                                       \
    }
FS_COMBINE_EACH(fs_combine_floats, float, (op == FS_MAX ? b > a : b < a) ? b : a)
FS_COMBINE_EACH(fs_combine_doubles, double, (op == FS_MAX ? b > a : b < a) ? b : a)
#ifndef __CUDACC__
FS_COMBINE_EACH(fs_combine_long_doubles, long double, (op == FS_MAX ? b > a : b < a) ? b : a)
FS_COMBINE_EACH(fs_combine_complex_floats, float _Complex, a)
FS_COMBINE_EACH(fs_combine_complex_doubles, double _Complex, a)
#endif

/* The greater value, and of equal ones the lower location. */
FS_INLINE void fs_combine_located(uint32_t *left, const uint32_t *right)
{
    double a[2], b[2];
    memcpy(a, left, sizeof a), memcpy(b, right, sizeof b);
    if (b[0] > a[0] || (b[0] == a[0] && b[1] < a[1]))
        memcpy(left, b, sizeof b);
}

FS_INLINE void fs_combine(fs_type type, fs_reduce_op op, fs_partial *partial, fs_vector next)
{
    const fs_partial wide = fs_widen(type, next);
    uint32_t *a = partial->word;
    const uint32_t *b = wide.word;
    if (op >= FS_AND) {
        FS_UNROLL
        for (unsigned i = 0; i < 4; i++)
            a[i] = op == FS_AND ? a[i] & b[i] : op == FS_OR ? a[i] | b[i] : a[i] ^ b[i];
    } else if (FS_TYPE_CLASS(type) <= FS_SIGNED) {
        fs_combine_integers(FS_TYPE_CLASS(type) == FS_SIGNED, FS_TYPE_BYTES(type) * 8, op, a, b);
    } else if (type == FS_TYPE(FS_FLOAT, 8)) {
        fs_combine_doubles(op, a, b);
    } else if (FS_TYPE_CLASS(type) == FS_LOCATED) {
        fs_combine_located(a, b);
#ifndef __CUDACC__
    } else if (type == FS_TYPE(FS_FLOAT, 16)) {
        fs_combine_long_doubles(op, a, b);
    } else if (type == FS_TYPE(FS_COMPLEX, 8)) {
        fs_combine_complex_floats(op, a, b);
    } else if (type == FS_TYPE(FS_COMPLEX, 16)) {
        fs_combine_complex_doubles(op, a, b);
#endif
    } else {
        fs_combine_floats(op, a, b);
        if (fs_is_narrow(type))
            fs_combine_floats(op, a + 4, b + 4);
    }
}

#endif
