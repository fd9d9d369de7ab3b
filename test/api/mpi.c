/* Jobs that start from an MPI communicator, or beside MPI. */
#include "check.h"

#include <mpi.h>

static int rank, size;

static void start_mpi(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
}

BARE(a_communicator_starts_a_job, 3)
{
    MPI_Comm world = MPI_COMM_WORLD;
    nvshmemx_init_attr_t attr;
    start_mpi();
    memset(&attr, 0xa5, sizeof attr); /* most programs skip the initialisers */
    attr.mpi_comm = &world;
    CHECK(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attr) == 0);
    prove_job_works(size);
    CHECK(me == rank);
    nvshmem_finalize();
    MPI_Finalize();
}

BARE(each_subcommunicator_is_a_job, 4)
{
    MPI_Comm half;
    start_mpi();
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    CHECK(shmemx_init_mpi(&half) == 0);
    MPI_Comm_free(&half); /* it need only be valid during init */
    prove_job_works(2);
    CHECK(me == 1 - rank / 2);
    shmem_finalize();
    MPI_Finalize();
}

/* labels: tsan */
BARE(exit_is_clean_after_mpi_finalize, 3)
{
    MPI_Comm world = MPI_COMM_WORLD;
    start_mpi();
    CHECK(shmemx_init_mpi(&world) == 0);
    locate();
    shmem_int_p(place(IN_HEAP), 1, next);
    MPI_Finalize();
}

/* labels: tsan */
BARE(plain_init_agrees_with_mpi, 3)
{
    start_mpi();
    shmem_init();
    prove_job_works(size);
    CHECK(me == rank);
    shmem_finalize();
    MPI_Finalize();
}
