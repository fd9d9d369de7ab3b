/* A put from a kernel under OpenSHMEM's names, in another translation unit than its callers' kernels. */
#include "ring.h"

#include "kernel.h"

#include <shmem.h>

#ifdef __CUDACC_RDC__
__device__ int previous_pe()
{
    return pe_after(-1);
}
#endif

static __global__ void put_to_next(int *inbox)
{
    const int me = shmem_my_pe();
    shmem_put(inbox, &me, 1, (me + 1) % shmem_n_pes());
    shmem_barrier_all();
    EXPECT_EQ(*inbox, pe_after(-1), 0);
}

int *pass_ring()
{
    join_job();
    int *inbox = static_cast<int *>(nvshmem_malloc(sizeof(int)));
    CHECK(inbox);
    fill(inbox, GUARD, sizeof(int));
    nvshmem_barrier_all();
    put_to_next<<<1, 1>>>(inbox);
    finish();
    return inbox;
}
