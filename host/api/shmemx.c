/* The names of Farside's extensions to OpenSHMEM. */
#include "shmemx.h"

#include "host/api/shims.h"

FS_EXTENDED_CALLS(shmemx, shmemx)

int shmemx_init_mpi(const void *comm)
{
    return fs_host_init(__func__, (fs_start){.method = FS_BY_MPI, .comm = comm});
}

int shmemx_get_uniqueid(shmemx_uniqueid_t *id)
{
    memset(id, 0, sizeof *id);
    return fs_host_make_id(__func__, id->bytes);
}

int shmemx_init_uniqueid(const shmemx_uniqueid_t *id, int rank, int size)
{
    return fs_host_init(__func__,
                        (fs_start){.method = FS_BY_UNIQUE_ID, .id = id->bytes, .rank = rank, .size = size});
}

int shmemx_team_get_uniqueid(uint64_t *id)
{
    *id = FS_DO(team_make_id)(__func__);
    return *id == 0;
}

int shmemx_team_init(shmem_team_t *team, uint64_t id, int size, int my_index)
{
    return FS_DO(team_join)(__func__, id, size, my_index, 0, team);
}
