/* The device code that is linked in every way. A build may rename pass_ring and next_pe, to have several. */
#ifndef TEST_USERS_RING_H
#define TEST_USERS_RING_H

#include "check.h"

/* Launches a kernel before it makes any other call. Collective. */
extern "C" void pass_ring(int *inbox, int round);

#ifdef __CUDACC__
__device__ int next_pe();
#endif

#endif
