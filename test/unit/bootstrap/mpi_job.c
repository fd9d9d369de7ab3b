/* One rank of a program that links a real MPI. The argument is "communicators", or an order in which to start
 * and end MPI and the launcher's bootstrap. */
#include "test/unit/bootstrap/checks.h"

#include <mpi.h>
#include <stdint.h>
#include <string.h>

static fs_error error;

static void check_communicator(const MPI_Comm *given, MPI_Comm comm)
{
    fs_bootstrap *job;
    CHECK_OK(fs_bootstrap_open_mpi(&job, given, &error), error);
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    CHECK(!strcmp(job->name, "mpi") && job->rank == rank && job->size == size);
    check_exchanges(job);
    check_barrier(job);
    fs_bootstrap_close(job);
}

static void check_communicators(void)
{
    fs_bootstrap *job, *other;
    CHECK_ERROR(fs_bootstrap_open_mpi(&job, NULL, &error), error, "Call MPI_Init first");
    MPI_Init(NULL, NULL);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm world = MPI_COMM_WORLD, self = MPI_COMM_SELF, none = MPI_COMM_NULL, half, inter;
    MPI_Comm_split(world, rank % 2, -rank, &half);
    MPI_Intercomm_create(half, 0, world, rank % 2 ? 2 : 1, 0, &inter); /* the leaders, with 3 ranks */
    check_communicator(NULL, world);
    check_communicator(&self, self);
    check_communicator(&half, half);
    CHECK_ERROR(fs_bootstrap_open_mpi(&job, &none, &error), error, "MPI_COMM_NULL");
    CHECK_ERROR(fs_bootstrap_open_mpi(&job, (void *)(uintptr_t)MPI_COMM_WORLD, &error), error,
                "Pass the address");
    CHECK_ERROR(fs_bootstrap_open_mpi(&job, &inter, &error), error, "inter-communicator");
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);

    CHECK_OK(fs_bootstrap_open_mpi(&job, &world, &error), error);
    world = MPI_COMM_NULL; /* the caller's variable need not last */
    check_exchange(job, 8);
    MPI_Finalize();
    CHECK_ERROR(job->exchange(job, NULL, NULL, 0, &error), error, "already finalised");
    CHECK_ERROR(fs_bootstrap_open_mpi(&other, NULL, &error), error, "already finalised");
    fs_bootstrap_close(job);
}

static void follow_order(const char *order)
{
    fs_bootstrap *job = NULL;
    for (; *order; order++) {
        if (*order == 'I') {
            MPI_Init(NULL, NULL);
            check_communicator(NULL, MPI_COMM_WORLD);
        } else if (*order == 'F') {
            MPI_Finalize();
        } else if (*order == 'o') {
            CHECK_OK(fs_bootstrap_open_launcher(&job, NULL, &error), error);
        } else if (*order == 'x') {
            CHECK(job);
            check_exchanges(job);
        } else {
            CHECK(job && *order == 'c');
            fs_bootstrap_close(job);
        }
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    if (!strcmp(argv[1], "communicators"))
        check_communicators();
    else
        follow_order(argv[1]);
    return 0;
}
