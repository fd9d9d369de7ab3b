/* Binds the MPI that the program has loaded, whatever its ABI. */
#pragma once

#include "util/error.h"

#include <stdbool.h>
#include <stdint.h>

/* A pointer in Open MPI and an int in MPICH. Either travels in one register, so one prototype serves both. */
typedef uintptr_t fs_mpi_handle;

typedef struct fs_mpi_library {
    int (*Initialized)(int *);
    int (*Finalized)(int *);
    int (*Get_library_version)(char *, int *);
    int (*Error_string)(int, char *, int *);
    int (*Comm_test_inter)(fs_mpi_handle, int *);
    int (*Comm_rank)(fs_mpi_handle, int *);
    int (*Comm_size)(fs_mpi_handle, int *);
    int (*Iallgather)(const void *, int, fs_mpi_handle, void *, int, fs_mpi_handle, fs_mpi_handle, void *);
    int (*Test)(void *, int *, void *);
    int (*Comm_group)(fs_mpi_handle, void *);
    int (*Group_translate_ranks)(fs_mpi_handle, int, const int *, fs_mpi_handle, int *);
    int (*Group_free)(void *);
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
