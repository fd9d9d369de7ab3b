/* Host lists and host files as Open MPI and Hydra write them. They may name only this node. */
#pragma once

#include "util/error.h"

#define FS_USE_ANOTHER_LAUNCHER "Start a job of many nodes with mpirun, MPICH's mpiexec or srun --mpi=pmix."

/* Both add the entries' slots to `slots`. An entry has one unless it says otherwise. */
int fs_hosts_read_list(const char *list, long long *slots, fs_error *error);
int fs_hosts_read_file(const char *path, long long *slots, fs_error *error);
