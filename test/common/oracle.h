/* The serial result of a collective, from the standard's definitions. It shares no code with the library.
 * The test supplies every member's data as a function, so no PE needs to ask another. */
#ifndef FS_TEST_COMMON_ORACLE_H
#define FS_TEST_COMMON_ORACLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum oracle_kind {
    ORACLE_BROADCAST,
    ORACLE_GATHER,   /* fcollect and collect */
    ORACLE_EXCHANGE, /* alltoall, alltoalls and alltoallv */
    ORACLE_REDUCE,
    ORACLE_REDUCE_SCATTER,
    ORACLE_REDUCE_TO_ROOT,
    ORACLE_GATHER_TO_ROOT,
    ORACLE_SCATTER
} oracle_kind;

/* In the order of the library's operations, so that a test can convert by a cast. */
typedef enum oracle_op {
    ORACLE_SUM,
    ORACLE_PROD,
    ORACLE_MAX,
    ORACLE_MIN,
    ORACLE_AND,
    ORACLE_OR,
    ORACLE_XOR,
    ORACLE_AVERAGE,
    ORACLE_PREMULTIPLIED_SUM
} oracle_op;

typedef enum oracle_number {
    ORACLE_UNSIGNED,
    ORACLE_SIGNED,
    ORACLE_REAL, /* half, float, double or long double, by its size */
    ORACLE_BFLOAT,
    ORACLE_COMPLEX,
    ORACLE_E4M3,
    ORACLE_E5M2
} oracle_number;

typedef struct oracle_type {
    oracle_number number;
    size_t bytes;
} oracle_type;

/* A share is what one member sends to another. Where it sends the same to all, `to` is always 0. */
typedef struct oracle_collective {
    oracle_kind kind;
    oracle_type type;
    oracle_op op;
    int size, root;
    size_t dest_stride, source_stride; /* in elements */
    size_t period; /* unless 0, a share repeats after this many elements, which makes large ones cheap */
    const void *context;
    size_t (*count)(const void *context, int from, int to);
    /* Writes a share's first `count` elements. */
    void (*share)(const void *context, int from, int to, size_t count, void *elements);
    /* For a premultiplied sum: writes a member's factor, which is one element. */
    void (*factor)(const void *context, int from, void *element);
} oracle_collective;

/* These write a member's source, and what its dest must hold afterwards. They leave a stride's gaps alone,
 * and return the number of elements. A reduction runs in rank order and in the type itself, except that
 * reals of 8 and 16 bits run in float and are rounded once. An average of reals scales each element first. */
size_t oracle_source(const oracle_collective *c, int rank, void *source);
size_t oracle_result(const oracle_collective *c, int rank, void *dest);

/* Compares two elements by value: a zero's sign and a long double's padding do not count. */
bool oracle_equal(oracle_type type, const void *a, const void *b);

/* By plain arithmetic, since not every compiler has these types. They round to nearest even. */
float oracle_from_half(uint16_t bits);
uint16_t oracle_to_half(float real);
uint16_t oracle_to_bfloat(float real);
float oracle_from_float8(oracle_number number, uint8_t bits);
uint8_t oracle_to_float8(oracle_number number, float real); /* which saturates */

#ifdef __cplusplus
}
#endif

#endif
