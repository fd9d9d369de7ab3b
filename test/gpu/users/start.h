/* Starts from MPI as carelessly as the real codes do. */
#ifndef TEST_USERS_START_H
#define TEST_USERS_START_H

#include "check.h"

#define OMPI_SKIP_MPICXX 1
#include <mpi.h>

enum { GARBAGE = 0xa5 };

/* Returns the rank in the world. */
static inline int start_mpi(int *argc, char ***argv)
{
    int rank;
    MPI_Init(argc, argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static __attribute__((noinline)) void init_from_the_stack(MPI_Comm comm)
{
    nvshmemx_init_attr_t attr;
    memset(&attr, GARBAGE, sizeof attr);
    attr.mpi_comm = &comm;
    CHECK(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attr) == 0);
}

static __attribute__((noinline)) void overwrite_the_stack()
{
    volatile unsigned char stack[4096];
    for (volatile unsigned char &byte : stack)
        byte = GARBAGE;
}

static inline void start_nvshmem(MPI_Comm comm)
{
    int rank, size;
    init_from_the_stack(comm);
    overwrite_the_stack();
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    CHECK(nvshmem_my_pe() == rank && nvshmem_n_pes() == size);
}

#endif
