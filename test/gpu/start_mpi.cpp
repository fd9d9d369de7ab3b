/* Starts from an MPI communicator, and ends after MPI_Finalize without a finalize of its own. */
#include "harness.h"
#include "ring.h"

#define OMPI_SKIP_MPICXX 1
#include <mpi.h>

int main(int argc, char **argv)
{
    int rank, size;
    select_gpu();
    begin_check("start.from_mpi");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    MPI_Comm reversed; /* shows that the ranks do not come from the launcher */
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    nvshmemx_init_attr_t attributes;
    memset(&attributes, GUARD, sizeof attributes); /* as in programs that skip the initialiser */
    attributes.mpi_comm = &reversed;
    CHECK(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attributes) == 0);
    MPI_Comm_free(&reversed);
    EXPECT(nvshmem_my_pe() == size - 1 - rank && nvshmem_n_pes() == size);
    pass_ring();
    MPI_Finalize();
    end_check();
    return exit_status();
}
