/* Calls each typed collective, and makes each type's elements. */
#include "numbers.h"

#include <complex.h>

/* clang-format off */
#define MOVING(P, N, B)                                                                                       \
    if (r->what == BROADCAST) return CALL(P, N, _broadcast##B)(r->team, dest, source, r->count, r->root);     \
    if (r->what == FCOLLECT) return CALL(P, N, _fcollect##B)(r->team, dest, source, r->count);                \
    if (r->what == COLLECT) return CALL(P, N, _collect##B)(r->team, dest, source, r->count);                  \
    if (r->what == ALLTOALL) return CALL(P, N, _alltoall##B)(r->team, dest, source, r->count);                \
    if (r->what == ALLTOALLS)                                                                                 \
        return CALL(P, N, _alltoalls##B)(r->team, dest, source, r->dest_stride, r->source_stride, r->count);

/* C11 has no generic reduce-scatter. */
#define SCATTER_generic CALL_shmem
#define SCATTER_shmem CALL_shmem
#define SCATTER_shmemx CALL_shmemx
#define SCATTER_nvshmem CALL_nvshmem
#define REDUCING(P, N, stem, wanted)                                                                          \
    if (r->op == wanted)                                                                                      \
        return r->what == REDUCE ? CALL(P, N, stem##_reduce)(r->team, dest, source, r->count)                 \
                                 : SCATTER_##P(N, stem##_reducescatter)(r->team, dest, source, r->count);
#define ARITHMETIC(P, N) REDUCING(P, N, _sum, SUM) REDUCING(P, N, _prod, PROD)
#define ORDERED(P, N) MOVING(P, N, ) ARITHMETIC(P, N) REDUCING(P, N, _max, MAX) REDUCING(P, N, _min, MIN)
#define BITWISE(P, N) ORDERED(P, N) REDUCING(P, N, _and, AND) REDUCING(P, N, _or, OR) REDUCING(P, N, _xor, XOR)

#define CALLER(name, T, CASES)                                                                                \
    static int name(const request *r)                                                                         \
    {                                                                                                         \
        T *dest = (T *)r->dest;                                                                               \
        const T *source = (const T *)r->source;                                                               \
        CASES                                                                                                 \
        FAIL("no such collective");                                                                           \
    }
#define INTEGER_CALLER(P, N, T, kind) CALLER(by_##P##N, T, BITWISE(P, N))
#define REAL_CALLER(P, N, T, kind) CALLER(by_##P##N, T, ORDERED(P, N))
#define COMPLEX_CALLER(P, N, T, kind) CALLER(by_##P##N, T, ARITHMETIC(P, N))

#define INTEGERS(F) EVERY_NAME(INTEGER_TYPES, F)
#define REALS(F) EVERY_NAME(REAL_TYPES, F) LONG_DOUBLE(F, shmem) LONG_DOUBLE(F, generic)                      \
    HALF_TYPES(F, shmemx) HALF_TYPES(F, nvshmem)
#define COMPLEXES(F) COMPLEX_TYPES(F, shmem) COMPLEX_TYPES(F, generic)
INTEGERS(INTEGER_CALLER)
REALS(REAL_CALLER)
COMPLEXES(COMPLEX_CALLER)
CALLER(by_shmem_mem, void, MOVING(shmem, , mem))
CALLER(by_nvshmem_mem, void, MOVING(nvshmem, , mem))

#define INTEGER_ROW(P, N, T, kind) {#P #N, sizeof(T), kind, true, OPERATIONS, by_##P##N},
#define REAL_ROW(P, N, T, kind) {#P #N, sizeof(T), kind, true, AND, by_##P##N},
#define COMPLEX_ROW(P, N, T, kind) {#P #N, sizeof(T), kind, false, MAX, by_##P##N},
const number numbers[] = {
    INTEGERS(INTEGER_ROW) REALS(REAL_ROW) COMPLEXES(COMPLEX_ROW)
    {"shmem_mem", 1, UNSIGNED, true, 0, by_shmem_mem}, {"nvshmem_mem", 1, UNSIGNED, true, 0, by_nvshmem_mem}};
/* clang-format on */
const size_t number_count = COUNT(numbers);

static double complex value_of(const number *type, uint64_t seed)
{
    static const double parts[] = {-2, -1, 1, 2};
    return parts[seed % 4] + (type->kind == COMPLEX ? parts[seed / 4 % 4] : 0) * I;
}

void make_element(const number *type, void *element, uint64_t seed)
{
    static const uint16_t halves[] = {0xc000, 0xbc00, 0x3c00, 0x4000},
                          bfloats[] = {0xc000, 0xbf80, 0x3f80, 0x4000};
    const double complex value = value_of(type, seed);
    if (type->kind == SIGNED || type->kind == UNSIGNED)
        memcpy(element, &seed, type->size);
    else if (type->kind == HALF || type->kind == BFLOAT)
        *(uint16_t *)element = (type->kind == HALF ? halves : bfloats)[seed % 4];
    else if (type->kind == COMPLEX && type->size == sizeof(float complex))
        *(float complex *)element = (float complex)value;
    else if (type->kind == COMPLEX)
        *(double complex *)element = value;
    else if (type->size == sizeof(float))
        *(float *)element = (float)creal(value);
    else if (type->size == sizeof(double))
        *(double *)element = creal(value);
    else
        *(long double *)element = creal(value);
}

oracle_type oracle_type_of(const number *type)
{
    static const oracle_number kinds[] = {
        [SIGNED] = ORACLE_SIGNED, [UNSIGNED] = ORACLE_UNSIGNED, [REAL] = ORACLE_REAL,
        [HALF] = ORACLE_REAL,     [BFLOAT] = ORACLE_BFLOAT,     [COMPLEX] = ORACLE_COMPLEX};
    return (oracle_type){kinds[type->kind], type->size};
}

oracle_kind oracle_kind_of(collective what)
{
    static const oracle_kind kinds[] = {[BROADCAST] = ORACLE_BROADCAST,
                                        [FCOLLECT] = ORACLE_GATHER,
                                        [COLLECT] = ORACLE_GATHER,
                                        [ALLTOALL] = ORACLE_EXCHANGE,
                                        [ALLTOALLS] = ORACLE_EXCHANGE,
                                        [REDUCE] = ORACLE_REDUCE,
                                        [REDUCE_SCATTER] = ORACLE_REDUCE_SCATTER};
    return kinds[what];
}
