/* What QUDA's pattern passes from its host-compiled half to its kernels. */
#ifndef TEST_USERS_QUDA_H
#define TEST_USERS_QUDA_H

#include "check.h"

/* Two dimensions of two directions. What leaves by a face arrives at the neighbour's opposite one. */
enum { FACES = 4 };

static inline __host__ __device__ int opposite(int face)
{
    return face ^ 1;
}

/* How a face reaches a neighbour that is not mapped. */
enum Policy { PUT_THEN_SIGNAL, PUT_IN_AN_EARLIER_KERNEL, PUT_WITH_SIGNAL, POLICIES };

struct Ghosts {
    int send[2][FACES][LONGEST], receive[2][FACES][LONGEST];
};

struct Lattice {
    Ghosts *ghosts;
    uint64_t *flags;
    unsigned *tickets;
    int neighbours[FACES];
    Ghosts *mapped[FACES]; /* or NULL */
    Tally *tally;
};

void apply_dslash(const Lattice &lattice, Policy policy, int epoch);

#endif
