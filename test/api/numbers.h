/* Every type that collectives take, under every name, and data of each. */
#ifndef API_NUMBERS_H
#define API_NUMBERS_H

#include "check.h"
#include "test/common/oracle.h"
#include "types.h"

typedef enum collective {
    BROADCAST,
    FCOLLECT,
    COLLECT,
    ALLTOALL,
    ALLTOALLS,
    REDUCE,
    REDUCE_SCATTER,
    COLLECTIVES
} collective;

typedef enum operation { SUM, PROD, MAX, MIN, AND, OR, XOR, OPERATIONS } operation;

typedef struct request {
    collective what;
    operation op;
    shmem_team_t team;
    char *dest, *source;
    size_t count;
    int root;
    ptrdiff_t dest_stride, source_stride;
} request;

typedef struct number {
    const char *name;
    size_t size;
    number_kind kind;
    bool moves;        /* whether it has the collectives before REDUCE */
    size_t operations; /* it has this many of the first ones */
    int (*call)(const request *r);
} number;

extern const number numbers[];
extern const size_t number_count;

/* Writes the element that `seed` stands for. Sums and products of up to 8 are exact in any order. */
void make_element(const number *type, void *element, uint64_t seed);

oracle_type oracle_type_of(const number *type);
oracle_kind oracle_kind_of(collective what);

#endif
