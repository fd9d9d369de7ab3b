/* Binds the MPI that the program has loaded, whatever its ABI. */
#pragma once

#include "util/error.h"

#include <stdbool.h>
#include <stdint.h>

/* A pointer in Open MPI and an int in MPICH. Either travels in one register, so one prototype serves both. */
typedef uintptr_t fs_mpi_handle;

/* X(name, the types of its parameters) */
#define FS_MPI_FUNCTIONS(X)                                                                            \
    X(Initialized, int *)                                                                              \
    X(Finalized, int *)                                                                                \
    X(Get_library_version, char *, int *)                                                              \
    X(Error_string, int, char *, int *)                                                                \
    X(Comm_rank, fs_mpi_handle, int *)                                                                 \
    X(Comm_test_inter, fs_mpi_handle, int *)                                                           \
    X(Comm_size, fs_mpi_handle, int *)                                                                 \
    X(Iallgather, const void *, int, fs_mpi_handle, void *, int, fs_mpi_handle, fs_mpi_handle, void *) \
    X(Test, void *, int *, void *)                                                                     \
    X(Comm_group, fs_mpi_handle, void *)                                                               \
    X(Group_translate_ranks, fs_mpi_handle, int, const int *, fs_mpi_handle, int *)                    \
    X(Group_free, void *)

typedef struct fs_mpi_library {
#define FS_MPI_POINTER(name, ...) int (*name)(__VA_ARGS__);
    FS_MPI_FUNCTIONS(FS_MPI_POINTER)
    fs_mpi_handle comm_world, comm_null, byte;
    bool handles_are_ints;
} fs_mpi_library;

/* Finds an MPI that is initialised and not yet finalised. Loads nothing. */
int fs_mpi_find(fs_mpi_library *mpi, fs_error *error);

int fs_mpi_check_running(const fs_mpi_library *mpi, fs_error *error);

typedef enum fs_mpi_state {
    FS_MPI_UNUSED,
    /* It has not started, and cannot once PMIx is initialised: Open MPI 5 then skips PMIx_Init, and so never
     * learns its rank. */
    FS_MPI_MUST_CONNECT_FIRST,
    FS_MPI_RUNNING, /* fs_mpi_find would succeed */
    FS_MPI_ENDED
} fs_mpi_state;

fs_mpi_state fs_mpi_find_state(void);
