/* GROMACS's pattern: a start on some of MPI's ranks, and device code both in a library and in the executable.
 */
#include "ring.h"
#include "start.h"

void run_domains();

static void simulate(MPI_Comm comm, int argc, char **argv)
{
    char name[NVSHMEM_MAX_NAME_LEN];
    memset(name, GARBAGE, sizeof name);
    nvshmem_info_get_name(name);
    CHECK(memchr(name, 0, sizeof name) && strncmp(name, "NVSHMEM v", strlen("NVSHMEM v")) == 0);

    MPI_Comm duplicate;
    MPI_Comm_dup(comm, &duplicate);
    start_nvshmem(duplicate);
    const int status = nvshmemx_init_status();
    CHECK(status == NVSHMEM_STATUS_IS_INITIALIZED || status == NVSHMEM_STATUS_FULL_MPG);
    CHECK(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) == nvshmem_my_pe() % nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE));

    int *inbox = symmetric<int>(1);
    require_paths(inbox, argc, argv);
    pass_ring(inbox, 1);
    run_domains();
    pass_ring(inbox, 2);
    nvshmem_free(inbox);
    nvshmem_finalize();
    MPI_Comm_free(&duplicate);
}

int main(int argc, char **argv)
{
    const int rank = start_mpi(&argc, &argv);
    MPI_Comm others;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0 ? MPI_UNDEFINED : 0, -rank, &others);
    if (rank != 0) {
        select_gpu(rank);
        simulate(others, argc, argv);
        MPI_Comm_free(&others);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
