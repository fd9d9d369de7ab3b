/* Processes that no launcher started become a job by sharing a unique id. */
#include "forks.h"

static void join_by_shmemx(int process, int first, int size)
{
    join_by_id(process, first, size);
    prove_job_works(size);
}

static void join_by_nvshmemx(int process)
{
    nvshmemx_uniqueid_t id;
    nvshmemx_init_attr_t attr;
    memset(&attr, 0xa5, sizeof attr); /* most programs skip the initialisers */
    CHECK(process != 0 || nvshmemx_get_uniqueid(&id) == 0);
    share(&id, sizeof id, process, 0, 2);
    CHECK(nvshmemx_set_attr_uniqueid_args(1 - process, 2, &id, &attr) == 0);
    CHECK(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attr) == 0);
    prove_job_works(2);
    CHECK(me == 1 - process);
    nvshmem_finalize();
}

/* labels: tsan */
FORKS(a_unique_id_starts_a_job_on_loopback, 2)
{
    run_processes(2, join_by_nvshmemx, NULL);
}

static void regroup(int process)
{
    join_by_shmemx(process, 0, 4);
    shmem_finalize();
    join_by_shmemx(process, process / 2 * 2, 2);
    shmem_finalize();
}

/* labels: tsan */
FORKS(a_finalized_job_regroups_by_new_ids, 4)
{
    run_processes(4, regroup, NULL);
}

static void nest_with_another_size(int process)
{
    shmemx_uniqueid_t id;
    join_by_shmemx(process, 0, 2);
    CHECK(shmemx_get_uniqueid(&id) == 0 && shmemx_init_uniqueid(&id, 0, 1) != 0);
    prove_job_works(2);
    shmem_finalize();
}

/* labels: tsan */
FORKS(a_nested_init_of_another_size_is_refused, 2)
{
    expect_text("shmemx_init_uniqueid");
    run_processes(2, nest_with_another_size, NULL);
}

BARE(a_wrong_interface_is_refused_with_the_real_ones, 0)
{
    shmemx_uniqueid_t id;
    setenv("FARSIDE_BOOTSTRAP_UID_SOCK_IFNAME", "nosuch0", 1);
    expect_text("shmemx_get_uniqueid");
    expect_text("nosuch0");
    expect_text(" lo");
    CHECK(shmemx_get_uniqueid(&id) != 0);
}
