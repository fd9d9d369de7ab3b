/* Buffers on the host or the GPU. All use of the CUDA runtime is here. */
#include "tools/bench/memory.h"

#include <stdio.h>
#include <string.h>

static void fail(const char *action, const char *cause)
{
    fprintf(stderr, "farside-bench: PE %d: %s: %s\n", shmem_my_pe(), action, cause);
    shmem_global_exit(1);
}

#ifdef FS_BENCH_CUDA

#define REQUIRE(call, ...) require(call(__VA_ARGS__), #call)

static void require(cudaError_t result, const char *call)
{
    if (result != cudaSuccess)
        fail(call, cudaGetErrorString(result));
}

const char *fs_bench_gpu_choose(void)
{
    int count = 0;
    cudaError_t result = cudaGetDeviceCount(&count);
    if (result == cudaSuccess)
        result = count > 0 ? cudaSetDevice(shmem_team_my_pe(SHMEMX_TEAM_NODE) % count) : cudaErrorNoDevice;
    return result == cudaSuccess ? NULL : cudaGetErrorString(result);
}

#else

#define REQUIRE(call, ...) fail(#call, fs_bench_gpu_choose())

const char *fs_bench_gpu_choose(void)
{
    return "Farside was built without CUDA";
}

#endif

static void *allocate(const fs_bench_arguments *a, size_t bytes)
{
    void *block = NULL;
    if (a->memory == FS_BENCH_CUDA_MALLOC)
        REQUIRE(cudaMalloc, &block, bytes);
    else
        block = shmem_malloc_with_hints(bytes, a->memory == FS_BENCH_GPU ? SHMEMX_MALLOC_DEVICE : 0);
    if (!block) {
        if (a->pe != 0) /* it failed on every PE, and one message is enough */
            shmem_barrier_all();
        fail("allocating the buffers", "the symmetric heap is full. Lower -e.");
    }
    return block;
}

static void release(const fs_bench_arguments *a, void *block)
{
    if (a->memory == FS_BENCH_CUDA_MALLOC)
        REQUIRE(cudaFree, block);
    else
        shmem_free(block);
}

void fs_bench_memory_open(fs_bench_arguments *a, size_t bytes)
{
    if (a->memory != FS_BENCH_HOST)
        REQUIRE(cudaStreamCreateWithFlags, &a->stream, cudaStreamNonBlocking);
    /* This also sets up the library's side of the GPU, which cudaMalloc would not. */
    a->signal =
        shmem_malloc_with_hints(sizeof *a->signal, a->memory == FS_BENCH_HOST ? 0 : SHMEMX_MALLOC_DEVICE);
    if (!a->signal) {
        fail("allocating a signal", "the symmetric heap is full.");
        return;
    }
    a->signals = 0;
    fs_bench_memory_copy(a, a->signal, &a->signals, sizeof a->signals);
    a->counts = allocate(a, 2 * (size_t)a->pes * sizeof *a->counts);
    a->source = allocate(a, bytes);
    a->dest = allocate(a, bytes);
}

void fs_bench_memory_close(fs_bench_arguments *a)
{
    release(a, a->dest);
    release(a, a->source);
    release(a, a->counts);
    shmem_free(a->signal);
    if (a->memory != FS_BENCH_HOST)
        REQUIRE(cudaStreamDestroy, a->stream);
}

void fs_bench_memory_copy(const fs_bench_arguments *a, void *to, const void *from, size_t bytes)
{
    if (a->memory == FS_BENCH_HOST) {
        memcpy(to, from, bytes);
        return;
    }
    REQUIRE(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, a->stream);
    REQUIRE(cudaStreamSynchronize, a->stream);
}

void fs_bench_memory_complete(const fs_bench_arguments *a)
{
    if (a->memory == FS_BENCH_HOST) {
        shmem_quiet();
        return;
    }
    shmemx_quiet_on_stream(a->stream);
    REQUIRE(cudaStreamSynchronize, a->stream);
}
