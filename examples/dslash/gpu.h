/* machine.h on a GPU. */
#ifndef DSLASH_GPU_H
#define DSLASH_GPU_H

#include <cooperative_groups.h>

#define HERE __device__ __forceinline__
#define EVERYWHERE __host__ __device__ __forceinline__
#define OUT_OF_LINE __device__ __noinline__
#ifdef __CUDA_ARCH__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL /* the host's compiler would warn of it */
#endif
#define CUDA(call) dslash::require((call), #call)

namespace dslash
{

constexpr int THREADS = 128, TASKS_A_BLOCK = THREADS;
constexpr const char *MACHINE = "the GPU";

HERE int index_in_block()
{
    return threadIdx.x;
}

HERE int block_index()
{
    return blockIdx.x;
}

HERE int block_count()
{
    return gridDim.x;
}

HERE void sync_grid()
{
    cooperative_groups::this_grid().sync();
}

/* Every thread gets the sum, which is taken in a fixed order. */
HERE double sum_block(double value)
{
    __shared__ double of_warp[THREADS / 32];
    for (int distance = 16; distance > 0; distance /= 2)
        value += __shfl_down_sync(~0U, value, distance);
    __syncthreads(); /* the last sum has been read */
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    double sum = 0;
    for (int warp = 0; warp < THREADS / 32; warp++)
        sum += of_warp[warp];
    return sum;
}

inline void require(cudaError_t error, const char *call)
{
    if (error != cudaSuccess)
        fail(std::string(call) + ": " + cudaGetErrorString(error));
}

inline void choose_device()
{
    int gpus = 0;
    CUDA(cudaGetDeviceCount(&gpus));
    CUDA(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus));
}

inline void *allocate_symmetric(size_t count, size_t size)
{
    return nvshmem_calloc(count, size);
}

inline void *allocate(size_t bytes)
{
    void *memory;
    CUDA(cudaMalloc(&memory, bytes));
    return memory;
}

inline void release(void *memory)
{
    CUDA(cudaFree(memory));
}

inline void copy(void *to, const void *from, size_t bytes)
{
    CUDA(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    CUDA(cudaDeviceSynchronize()); /* a copy to the GPU may return before it has landed */
}

template <class Work> __global__ void __launch_bounds__(THREADS) kernel(const __grid_constant__ Work work)
{
    work();
}

template <class Work> int most_blocks()
{
    int most = 0;
    if (nvshmemx_collective_launch_query_gridsize((const void *)kernel<Work>, THREADS, nullptr, 0, &most) ||
        most == 0)
        fail("The kernel does not fit this GPU. Check nvcc's -arch.");
    return most;
}

/* Collective. */
template <class Work> void start(Work work, int blocks, cudaStream_t stream)
{
    void *arguments[] = {&work};
    if (nvshmemx_collective_launch((const void *)kernel<Work>, blocks, THREADS, arguments, 0, stream))
        fail("Cannot launch " + std::to_string(blocks) + " blocks.");
}

/* Collective. Returns when the work is done. */
template <class Work> void run(Work work, int blocks)
{
    start(work, blocks, nullptr);
    CUDA(cudaDeviceSynchronize());
}

} // namespace dslash

#endif
