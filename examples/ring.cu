/* Each PE's kernel puts its number into the GPU memory of the next PE.    farside-run -n 4 ring */
#include <shmem.h>
#include <shmemx.h>
#include <stdio.h>

__global__ void pass_on(int *inbox)
{
    const int me = shmem_my_pe();
    shmem_put(inbox, &me, 1, (me + 1) % shmem_n_pes());
}

int main()
{
    shmem_init();
    const int me = shmem_my_pe(), previous = (me + shmem_n_pes() - 1) % shmem_n_pes();
    int gpus = 0, received = -1;
    if (cudaGetDeviceCount(&gpus) == cudaSuccess && gpus > 0)
        cudaSetDevice(shmem_team_my_pe(SHMEMX_TEAM_NODE) % gpus);
    int *inbox = (int *)shmem_malloc_with_hints(sizeof(int), SHMEMX_MALLOC_DEVICE);

    pass_on<<<1, 1>>>(inbox);
    cudaDeviceSynchronize();
    shmem_barrier_all();

    cudaMemcpy(&received, inbox, sizeof received, cudaMemcpyDeviceToHost);
    const cudaError_t error = cudaGetLastError();
    const bool right = error == cudaSuccess && received == previous;
    printf("PE %d received %d: %s\n", me, received,
           right   ? "right"
           : error ? cudaGetErrorString(error)
                   : "WRONG");
    shmem_free(inbox);
    shmem_finalize();
    return right ? 0 : 1;
}
