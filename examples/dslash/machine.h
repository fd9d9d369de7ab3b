/* What the rest needs from the machine: a grid of blocks that are all resident, its memory, and a way to run
 * work on it. nvcc gives a GPU. Any other compiler gives the same on host threads, to debug without one. */
#ifndef DSLASH_MACHINE_H
#define DSLASH_MACHINE_H

#include <farside_halo.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace dslash
{

[[noreturn]] inline void fail(const std::string &why)
{
    fprintf(stderr, "dslash: PE %d: %s\n", nvshmem_my_pe(), why.c_str());
    exit(1);
}

} // namespace dslash

#ifdef __CUDACC__
#include "gpu.h"
#else
#include "cpu.h"
#endif

namespace dslash
{

HERE int thread_index()
{
    return block_index() * THREADS + index_in_block();
}

HERE int thread_count()
{
    return block_count() * THREADS;
}

/* The blocks wait for each other, so there must be no more than are resident at once. `wanted` may be 0. */
template <class Work> int blocks_for(int tasks, int wanted)
{
    const int most = most_blocks<Work>();
    if (wanted > most)
        fail("A grid of " + std::to_string(wanted) + " blocks cannot be resident. This PE has room for " +
             std::to_string(most) + ".");
    return wanted > 0 ? wanted : std::min(most, (tasks + TASKS_A_BLOCK - 1) / TASKS_A_BLOCK);
}

} // namespace dslash

#endif
