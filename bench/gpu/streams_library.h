/* Gives Farside's and NCCL's stream calls the same names. BENCH_NCCL chooses NCCL. */
#ifndef FS_BENCH_STREAMS_LIBRARY_H
#define FS_BENCH_STREAMS_LIBRARY_H

#include <cuda_runtime.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#ifdef BENCH_NCCL
#include <nccl.h>
#include <vector>
#define BENCH_CALL(farside, nccl, ...) bench::require(nccl(__VA_ARGS__), #nccl)
#else
#include <farside.h>
#include <nvshmem.h>
#include <nvshmemx.h>
#define BENCH_CALL(farside, nccl, ...) bench::require(farside(__VA_ARGS__), #farside)
#endif

#define BENCH_CUDA(call) bench::require((call), #call)

namespace bench
{
/* Runs no exit handlers, which could wait for a kernel that waits for another rank. */
[[noreturn]] inline void fail(const char *call, const char *reason)
{
    fprintf(stderr, "bench: %s: %s\n", call, reason);
    _exit(1);
}

inline void require(cudaError_t error, const char *call)
{
    if (error != cudaSuccess)
        fail(call, cudaGetErrorString(error));
}

#ifdef BENCH_NCCL

constexpr ncclDataType_t bfloat16 = ncclBfloat16;
constexpr ncclRedOp_t sum = ncclSum;

inline void require(ncclResult_t result, const char *call)
{
    if (result != ncclSuccess)
        fail(call, ncclGetErrorString(result));
}

struct Library {
    struct Block {
        void *address;
        ncclWindow_t window;
    };
    ncclComm_t world;
    std::vector<Block> blocks;

    void start(int rank, int ranks)
    {
        ncclUniqueId id = {};
        if (rank == 0)
            require(ncclGetUniqueId(&id), "ncclGetUniqueId");
        MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
        require(ncclCommInitRank(&world, ranks, id, rank), "ncclCommInitRank");
    }

    /* The memory lasts until stop. */
    void *allocate_symmetric(size_t bytes)
    {
        Block block = {};
        require(ncclMemAlloc(&block.address, bytes), "ncclMemAlloc");
        require(ncclCommWindowRegister(world, block.address, bytes, &block.window, NCCL_WIN_COLL_SYMMETRIC),
                "ncclCommWindowRegister");
        if (!block.window)
            fail("ncclCommWindowRegister", "NCCL has no symmetric windows here");
        blocks.push_back(block);
        return block.address;
    }

    void stop()
    {
        for (const Block &block : blocks) {
            require(ncclCommWindowDeregister(world, block.window), "ncclCommWindowDeregister");
            require(ncclMemFree(block.address), "ncclMemFree");
        }
        require(ncclCommDestroy(world), "ncclCommDestroy");
    }
};

#else

constexpr farside_type_t bfloat16 = FARSIDE_BFLOAT16;
constexpr farside_op_t sum = FARSIDE_SUM;

inline void require(int status, const char *call)
{
    if (status != 0)
        fail(call, "failed");
}

struct Library {
    nvshmem_team_t world = NVSHMEM_TEAM_WORLD;
    MPI_Comm comm = MPI_COMM_WORLD;

    void start(int, int)
    {
        nvshmemx_init_attr_t attr = NVSHMEMX_INIT_ATTR_INITIALIZER;
        attr.mpi_comm = &comm;
        require(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attr), "nvshmemx_init_attr");
        allocate_symmetric(1); /* the first allocation finishes the set-up of the GPU */
    }

    /* The memory lasts until stop. */
    void *allocate_symmetric(size_t bytes)
    {
        void *address = nvshmem_malloc(bytes);
        if (!address)
            fail("nvshmem_malloc", "out of memory");
        return address;
    }

    void stop()
    {
        nvshmem_finalize();
    }
};

#endif

} // namespace bench

#endif
