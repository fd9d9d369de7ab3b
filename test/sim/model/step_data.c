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
static double real_from(const step_spec *s, uint64_t bits)
{
    if (s->is_exact)
        return (bits & 1 ? -0.5 : 0.5) * (1 << bits / 2 % 3);
    return (bits & 1 ? -1 : 1) * (0.3 + (double)(bits >> 11) * 0x1.7p-52);
}

static oracle_number number_of(fs_type type)
{
    static const oracle_number numbers[] = {
        [FS_UNSIGNED >> 8] = ORACLE_UNSIGNED, [FS_SIGNED >> 8] = ORACLE_SIGNED,
        [FS_FLOAT >> 8] = ORACLE_REAL,        [FS_BFLOAT >> 8] = ORACLE_BFLOAT,
        [FS_COMPLEX >> 8] = ORACLE_COMPLEX,   [FS_E4M3 >> 8] = ORACLE_E4M3,
        [FS_E5M2 >> 8] = ORACLE_E5M2};
    return numbers[FS_TYPE_CLASS(type) >> 8];
}

static value element(const step_spec *s, int rank, size_t index)
{
    const uint64_t bits = scramble(s->seed + index * MODEL_PES + (uint64_t)rank);
    value v = {.bytes = {0}};
    switch (s->type) {
    case FS_TYPE(FS_E4M3, 1):
    case FS_TYPE(FS_E5M2, 1):
        v.integer = oracle_to_float8(number_of(s->type), (float)real_from(s, bits));
        break;
    case HALF:
        v.narrow = oracle_to_half((float)real_from(s, bits));
        break;
    case BFLOAT:
        v.narrow = oracle_to_bfloat((float)real_from(s, bits));
        break;
    case FLOAT:
        v.f = (float)real_from(s, bits);
        break;
    case DOUBLE:
        v.d = real_from(s, bits);
        break;
    case LONG_DOUBLE:
        v.ld = (long double)real_from(s, bits) / (s->is_exact ? 1 : 3);
        break;
    case COMPLEX_FLOAT:
        v.cf = (float)real_from(s, bits) + (float)real_from(s, scramble(bits)) * I;
        break;
    case COMPLEX_DOUBLE:
        v.cd = real_from(s, bits) + real_from(s, scramble(bits)) * I;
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

uint64_t step_factor(const step_spec *s, int rank)
{
    return element(s, rank, SIZE_MAX).integer;
}

static void write_factor(const void *step, int from, void *factor)
{
    store(step, factor, 0, (value){step_factor(step, from)});
}

oracle_collective step_oracle(const step_spec *s)
{
    static const oracle_kind kinds[] = {[FS_BROADCAST] = ORACLE_BROADCAST,
                                        [FS_FCOLLECT] = ORACLE_GATHER,
                                        [FS_COLLECT] = ORACLE_GATHER,
                                        [FS_ALLTOALL] = ORACLE_EXCHANGE,
                                        [FS_ALLTOALLS] = ORACLE_EXCHANGE,
                                        [FS_ALLTOALLV] = ORACLE_EXCHANGE,
                                        [FS_REDUCE] = ORACLE_REDUCE,
                                        [FS_REDUCE_SCATTER] = ORACLE_REDUCE_SCATTER,
                                        [FS_REDUCE_TO_ROOT] = ORACLE_REDUCE_TO_ROOT,
                                        [FS_GATHER] = ORACLE_GATHER_TO_ROOT,
                                        [FS_SCATTER] = ORACLE_SCATTER};
    return (oracle_collective){.kind = kinds[s->kind],
                               .type = {number_of(s->type), FS_TYPE_BYTES(s->type)},
                               .op = (oracle_op)s->op,
                               .size = s->size,
                               .root = s->root,
                               .dest_stride = s->dest_stride,
                               .source_stride = s->source_stride,
                               .context = s,
                               .count = count_share,
                               .share = write_share,
                               .factor = write_factor};
}
