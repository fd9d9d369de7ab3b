/* The data of a step, for the oracle. Every element of every source is a function of the step's seed. */
#include "test/sim/model/step.h"

#include <complex.h>
#include <float.h>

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
        v.narrow = oracle_to_half((float)real_from(bits));
        break;
    case BFLOAT:
        v.narrow = oracle_to_bfloat((float)real_from(bits));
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

size_t step_rows(const step_spec *s, int from, int to)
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
    for (int m = 0; m < to; m++)
        rows += step_rows(s, from, m);
    return rows * s->row;
}

static size_t count_share(const void *step, int from, int to)
{
    const step_spec *s = step;
    return step_rows(s, from, to) * s->row;
}

static void write_share(const void *step, int from, int to, size_t count, void *elements)
{
    const size_t first = share_start(step, from, to);
    for (size_t i = 0; i < count; i++)
        store(step, elements, i, element(step, from, first + i));
}

oracle_collective step_oracle(const step_spec *s)
{
    static const oracle_kind kinds[] = {
        [FS_BROADCAST] = ORACLE_BROADCAST, [FS_FCOLLECT] = ORACLE_GATHER,
        [FS_COLLECT] = ORACLE_GATHER,      [FS_ALLTOALL] = ORACLE_EXCHANGE,
        [FS_ALLTOALLS] = ORACLE_EXCHANGE,  [FS_ALLTOALLV] = ORACLE_EXCHANGE,
        [FS_REDUCE] = ORACLE_REDUCE,       [FS_REDUCE_SCATTER] = ORACLE_REDUCE_SCATTER};
    const unsigned type_class = FS_TYPE_CLASS(s->type);
    const oracle_number number = type_class == FS_UNSIGNED ? ORACLE_UNSIGNED
                                 : type_class == FS_SIGNED ? ORACLE_SIGNED
                                 : type_class == FS_FLOAT  ? ORACLE_REAL
                                 : type_class == FS_BFLOAT ? ORACLE_BFLOAT
                                                           : ORACLE_COMPLEX;
    return (oracle_collective){.kind = kinds[s->kind],
                               .type = {number, FS_TYPE_BYTES(s->type)},
                               .op = (oracle_op)s->op,
                               .size = s->size,
                               .root = s->root,
                               .dest_stride = s->dest_stride,
                               .source_stride = s->source_stride,
                               .context = s,
                               .count = count_share,
                               .share = write_share};
}
