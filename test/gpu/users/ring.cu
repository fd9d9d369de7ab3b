/* Each PE's kernel puts a word into the next PE. */
#include "ring.h"

#ifndef __CUDACC_RDC__
#include "ring_next.cu"
#endif

static __global__ void pass_on(int *inbox, int round)
{
    nvshmem_int_p(inbox, word(round, nvshmem_my_pe(), 0), next_pe());
}

void pass_ring(int *inbox, int round)
{
    int received;
    pass_on<<<1, 1>>>(inbox, round);
    finish_kernels();
    nvshmem_barrier_all();
    CUDA(cudaMemcpy(&received, inbox, sizeof received, cudaMemcpyDeviceToHost));
    CHECK(received == word(round, pe_after(-1), 0));
    nvshmem_barrier_all();
}
