/* What each collective must give, worked out one element at a time from the standard's definitions. Every
 * element of every source is a function of the step's seed, so no PE needs to ask another. */
#include "test/sim/model/step.h"

#include <complex.h>
#include <float.h>
#include <math.h>

/* Reductions run in rank order, in the type itself; the 16-bit floating types run in float. */
typedef union value {
    uint64_t integer;
    uint16_t narrow;
    float f;
    double d;
    long double ld;
    float complex cf;
    double complex cd;
    char bytes[16];
} value;

enum {
    HALF = FS_TYPE(FS_FLOAT, 2),
    BFLOAT = FS_TYPE(FS_BFLOAT, 2),
    FLOAT = FS_TYPE(FS_FLOAT, 4),
    DOUBLE = FS_TYPE(FS_FLOAT, 8),
    LONG_DOUBLE = FS_TYPE(FS_FLOAT, 16),
    COMPLEX_FLOAT = FS_TYPE(FS_COMPLEX, 8),
    COMPLEX_DOUBLE = FS_TYPE(FS_COMPLEX, 16)
};

static uint16_t to_bfloat(float x)
{
    int exponent;
    const float fraction = frexpf(x, &exponent);
    const float rounded = ldexpf(nearbyintf(fraction * 256), exponent - 8);
    return (uint16_t)(fs_to_bits(&rounded, 4) >> 16);
}

/* Near 1 in size, so that products stay finite, and with a full mantissa, so that order shows. */
static double real_from(uint64_t bits)
{
    return (bits & 1 ? -1 : 1) * (0.3 + (double)(bits >> 11) * 0x1.7p-52);
}

static value element(const step_spec *s, int rank, size_t index)
{
    const uint64_t bits = scramble(s->seed + index * MODEL_PES + (uint64_t)rank);
    value v = {.bytes = {0}};
    switch (s->type) {
    case HALF:
        v.narrow = fs_float_to_half((float)real_from(bits));
        break;
    case BFLOAT:
        v.narrow = to_bfloat((float)real_from(bits));
        break;
    case FLOAT:
        v.f = (float)real_from(bits);
        break;
    case DOUBLE:
        v.d = real_from(bits);
        break;
    case LONG_DOUBLE:
        v.ld = (long double)real_from(bits) / 3;
        break;
    case COMPLEX_FLOAT:
        v.cf = (float)real_from(bits) + (float)real_from(scramble(bits)) * I;
        break;
    case COMPLEX_DOUBLE:
        v.cd = real_from(bits) + real_from(scramble(bits)) * I;
        break;
    default:
        v.integer = bits >> (64 - 8 * FS_TYPE_BYTES(s->type));
    }
    return v;
}

static void store(const step_spec *s, char *array, size_t index, value v)
{
    if (s->type == LONG_DOUBLE && LDBL_MANT_DIG == 64)
        memset(v.bytes + 10, 0, 6); /* x87's padding */
    memcpy(array + index * FS_TYPE_BYTES(s->type), v.bytes, FS_TYPE_BYTES(s->type));
}

static int64_t as_signed(uint64_t x, unsigned bytes)
{
    return bytes == 1 ? (int8_t)x : bytes == 2 ? (int16_t)x : bytes == 4 ? (int32_t)x : (int64_t)x;
}

static uint64_t combine_integers(const step_spec *s, uint64_t a, uint64_t b)
{
    const unsigned bytes = FS_TYPE_BYTES(s->type);
    const bool less = FS_TYPE_CLASS(s->type) == FS_SIGNED ? as_signed(a, bytes) < as_signed(b, bytes) : a < b;
    const uint64_t results[] = {
        [FS_SUM] = a + b, [FS_PROD] = a * b, [FS_MAX] = less ? b : a, [FS_MIN] = less ? a : b,
        [FS_AND] = a & b, [FS_OR] = a | b,   [FS_XOR] = a ^ b};
    return results[s->op];
}

#define ARITHMETIC(op, a, b) ((op) == FS_SUM ? (a) + (b) : (a) * (b))
#define REAL(op, a, b) ((op) <= FS_PROD ? ARITHMETIC(op, a, b) : ((a) < (b)) == ((op) == FS_MAX) ? (b) : (a))

static value operand(const step_spec *s, int rank, size_t index)
{
    value v = element(s, rank, index);
    if (s->type == HALF)
        v.f = fs_half_to_float(v.narrow);
    else if (s->type == BFLOAT)
        v.integer = (uint64_t)v.narrow << 16;
    return v;
}

static value reduction(const step_spec *s, size_t index)
{
    value a = operand(s, 0, index);
    for (int m = 1; m < s->size; m++) {
        const value b = operand(s, m, index);
        if (s->type == HALF || s->type == BFLOAT || s->type == FLOAT)
            a.f = REAL(s->op, a.f, b.f);
        else if (s->type == DOUBLE)
            a.d = REAL(s->op, a.d, b.d);
        else if (s->type == LONG_DOUBLE)
            a.ld = REAL(s->op, a.ld, b.ld);
        else if (s->type == COMPLEX_FLOAT)
            a.cf = ARITHMETIC(s->op, a.cf, b.cf);
        else if (s->type == COMPLEX_DOUBLE)
            a.cd = ARITHMETIC(s->op, a.cd, b.cd);
        else
            a.integer = combine_integers(s, a.integer, b.integer);
    }
    if (s->type == HALF || s->type == BFLOAT)
        a.narrow = s->type == HALF ? fs_float_to_half(a.f) : to_bfloat(a.f);
    return a;
}

static bool sends_one_share(const step_spec *s)
{
    return s->kind == FS_BROADCAST || s->kind == FS_REDUCE || s->kind == FS_FCOLLECT || s->kind == FS_COLLECT;
}

size_t serial_rows(const step_spec *s, int from, int to)
{
    if (s->kind != FS_COLLECT && s->kind != FS_ALLTOALLV)
        return s->count;
    const uint64_t pair = (uint64_t)from * MODEL_PES + (uint64_t)(s->kind == FS_COLLECT ? 0 : to);
    const uint64_t bits = scramble(~s->seed + pair);
    return bits % 4 == 0 ? 0 : bits % 4 == 1 ? s->count : bits / 4 % (s->count + 1);
}

/* The elements that precede member `to`'s share in a source. */
static size_t share_start(const step_spec *s, int from, int to)
{
    size_t rows = 0;
    for (int m = 0; m < to && !sends_one_share(s); m++)
        rows += serial_rows(s, from, m);
    return rows * s->row;
}

void serial_source(const step_spec *s, int rank, char *source)
{
    const size_t count = sends_one_share(s) ? serial_rows(s, rank, 0) : share_start(s, rank, s->size);
    for (size_t i = 0; i < count; i++)
        store(s, source, i * s->source_stride, element(s, rank, i));
}

void serial_result(const step_spec *s, int rank, char *dest)
{
    size_t next = 0;
    if (s->kind == FS_REDUCE || s->kind == FS_REDUCE_SCATTER) {
        const size_t first = share_start(s, 0, rank);
        for (size_t i = 0; i < s->count; i++)
            store(s, dest, i, reduction(s, first + i));
        return;
    }
    for (int m = 0; m < s->size; m++) {
        const size_t first = share_start(s, m, rank), count = serial_rows(s, m, rank) * s->row;
        for (size_t i = 0; i < count && (s->kind != FS_BROADCAST || m == s->root); i++)
            store(s, dest, next++ * s->dest_stride, element(s, m, first + i));
    }
}
