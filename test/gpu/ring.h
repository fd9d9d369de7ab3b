/* The proof that a start-up worked, from a translation unit of its own. */
#ifndef TEST_GPU_RING_H
#define TEST_GPU_RING_H

/* Allocates, and passes each PE's number to the next from a kernel. The memory is not freed. */
int *pass_ring();

#ifdef __CUDACC_RDC__
__device__ int previous_pe();
#endif

#endif
