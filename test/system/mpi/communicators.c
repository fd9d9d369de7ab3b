/* Jobs on communicators of every kind, and what they leave of the program's own use of MPI. */
#include "test/api/check.h"

#include <mpi.h>

static int rank, size;

static void start_mpi(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
}

static int init_on(MPI_Comm comm)
{
    nvshmemx_init_attr_t attr;
    attr.mpi_comm = &comm;
    return nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attr);
}

static void prove_job_is(MPI_Comm comm)
{
    int place, count, sum;
    MPI_Comm_rank(comm, &place);
    MPI_Comm_size(comm, &count);
    prove_job_works(count);
    MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(me == place && sum == count * (count - 1) / 2);
}

static void live_on(MPI_Comm comm)
{
    CHECK(init_on(comm) == 0);
    prove_job_is(comm);
    nvshmem_finalize();
}

static MPI_Comm split(int colour, int key)
{
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, colour, key, &part);
    return part;
}

/* Between the even ranks and the odd. */
static MPI_Comm bridge(void)
{
    MPI_Comm inter;
    MPI_Intercomm_create(split(rank % 2, rank), 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &inter);
    return inter;
}

BARE(one_job_follows_another_on_any_communicator, 4)
{
    MPI_Comm copy, grid, merged;
    start_mpi();
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 2}, (int[]){1, 1}, 1, &grid);
    MPI_Intercomm_merge(bridge(), rank % 2 == 0, &merged);
    const MPI_Comm comms[] = {copy,
                              split(rank / 2, rank),
                              split(0, -rank),
                              MPI_COMM_SELF,
                              grid,
                              merged,
                              split(rank == 1 ? MPI_UNDEFINED : 0, rank)};
    for (size_t i = 0; i < sizeof comms / sizeof(MPI_Comm); i++) {
        doing("communicator %zu", i);
        if (comms[i] != MPI_COMM_NULL)
            live_on(comms[i]);
    }
    nvshmem_init();
    prove_job_is(MPI_COMM_WORLD);
    MPI_Finalize();
}

BARE(ids_sent_by_mpi_regroup_the_ranks, 4)
{
    setenv("FARSIDE_BOOTSTRAP_UID_SOCK_IFNAME", "lo", 1);
    start_mpi();
    for (int count = 4; count >= 2; count -= 2) {
        MPI_Comm group = split(rank / count, rank);
        shmemx_uniqueid_t id;
        CHECK(rank % count || shmemx_get_uniqueid(&id) == 0);
        MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, group);
        CHECK(shmemx_init_uniqueid(&id, rank % count, count) == 0);
        prove_job_is(group);
        shmem_finalize();
    }
    MPI_Finalize();
}

BARE(messages_under_way_are_undisturbed, 3)
{
    enum { LONG = 1 << 18, TAG = 7 }; /* too long to be sent before it is asked for */
    static int sent[LONG], received[LONG];
    MPI_Request any, sending, summing;
    int word = -1, sum = -1, is_done;
    start_mpi();
    const int after = (rank + 1) % size, before = (rank + size - 1) % size;
    MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &any);
    live_on(MPI_COMM_WORLD);
    MPI_Test(&any, &is_done, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(&rank, 1, MPI_INT, after, TAG, MPI_COMM_WORLD);
    MPI_Wait(&any, MPI_STATUS_IGNORE);
    CHECK(!is_done && word == before);

    fill(sent, sizeof sent, (uint64_t)rank);
    MPI_Isend(sent, LONG, MPI_INT, after, TAG, MPI_COMM_WORLD, &sending);
    MPI_Iallreduce(&size, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &summing);
    live_on(MPI_COMM_WORLD);
    MPI_Recv(received, LONG, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&sending, MPI_STATUS_IGNORE);
    MPI_Wait(&summing, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    fill(sent, sizeof sent, (uint64_t)before);
    CHECK(memcmp(sent, received, sizeof sent) == 0 && sum == size * size);
    MPI_Finalize();
}

static void is_refused(MPI_Comm comm, const char *words)
{
    expect_text("%s", words);
    CHECK(init_on(comm) != 0);
}

BARE(a_refused_init_says_why_and_may_be_tried_again, 2)
{
    is_refused(MPI_COMM_WORLD, "Call MPI_Init first");
    start_mpi();
    is_refused(MPI_COMM_NULL, "is MPI_COMM_NULL");
    is_refused(bridge(), "is an inter-communicator");
    live_on(MPI_COMM_WORLD);
    MPI_Finalize();
    is_refused(MPI_COMM_WORLD, "MPI is already finalised");
    CHECK(nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE) == -1); /* there is no job */
}

BARE(a_nested_init_cannot_change_the_job, 2)
{
    start_mpi();
    CHECK(init_on(MPI_COMM_WORLD) == 0);
    is_refused(MPI_COMM_SELF, "cannot also be PE 0 of 1");
    expect_text("this stays PE 0, though a nested init gives it the rank 1");
    CHECK(init_on(split(0, -rank)) == 0 && nvshmem_my_pe() == rank);
    nvshmem_finalize();
    live_on(split(0, rank));
    prove_job_is(MPI_COMM_WORLD);
    nvshmem_finalize();
    CHECK(nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE) == -1); /* there is no job */
    MPI_Finalize();
}
