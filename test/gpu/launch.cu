/* A collective launch runs all of its blocks at once, or returns an error. */
#include "kernel.h"

#include <shmemx.h>

enum { THREADS = 128, SHARED_BYTES = 40 << 10 };

/* Ends in time only if every block is resident. counts[0] is the blocks here, counts[1] the PEs. */
static __global__ void gather(unsigned *counts)
{
    if (group_of(BLOCK).rank > 0)
        return;
    const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
    const volatile unsigned *arrived = counts;
    const bool first = atomicAdd(counts, 1) == 0;
    for (const long long start = clock64(); *arrived < blocks && clock64() - start < TIMEOUT_CYCLES;)
        continue;
    EXPECT_EQ(*arrived, blocks, 0);
    if (first) {
        nvshmem_uint_atomic_inc(counts + 1, pe_after(1));
        nvshmem_barrier_all();
        EXPECT_EQ(counts[1], 1, 0);
    }
}

static int most_blocks(size_t shared)
{
    int blocks = 0;
    void *counts = nullptr, *arguments[] = {&counts};
    EXPECT_EQ(nvshmemx_collective_launch_query_gridsize((void *)gather, THREADS, arguments, shared, &blocks),
              0, shared);
    CHECK(blocks > 0);
    return blocks;
}

/* Returns the number of blocks that ran, or -1 if the launch was refused. */
static int launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream,
                  decltype(nvshmemx_collective_launch) *call = nvshmemx_collective_launch)
{
    const Symmetric<unsigned> counts(2);
    unsigned *pointer = counts;
    void *arguments[] = {&pointer};
    doing("grid %s, block %s, %zu shared bytes", describe(grid).c_str(), describe(block).c_str(), shared);
    const int error = call((void *)gather, grid, block, arguments, shared, stream);
    finish();
    const int ran = (int)read_one(pointer);
    EXPECT(!error || !ran);
    return error ? -1 : ran;
}

GPU_CHECK(launch, runs_the_grid_that_is_asked_for)
{
    EXPECT_EQ(launch(1, 1, 0, nullptr), 1, 0);
    EXPECT_EQ(launch({2, 3, 2}, {5, 3, 3}, 0, job.streams[0], shmemx_collective_launch), 12, 0);
}

GPU_CHECK(launch, the_largest_grid_is_resident)
{
    EXPECT(most_blocks(SHARED_BYTES) < most_blocks(0) || job.quick);
    for (const size_t shared : {0, +SHARED_BYTES}) {
        const int most = most_blocks(shared);
        EXPECT_EQ(launch(most, THREADS, shared, job.streams[0]), most, shared);
        EXPECT_EQ(launch({0, 0, 0}, THREADS, shared, job.streams[0]), most, shared);
    }
}

GPU_CHECK(launch, too_large_a_grid_is_an_error)
{
    EXPECT_EQ(launch(most_blocks(0) + 1, THREADS, 0, job.streams[0]), -1, 0);
    EXPECT_EQ(launch({1 << 16, 1 << 15, 2}, THREADS, 0, job.streams[0]), -1, 0);
    EXPECT_EQ(launch(2, THREADS, 0, job.streams[0]), 2, 0);
}
