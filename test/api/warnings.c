/* What is probably a mistake, but can be lived with, gets one warning for the whole job. */
#include "check.h"

static void live(void)
{
    shmem_init();
    prove_job_works(shmem_n_pes());
    shmem_finalize();
}

BARE(a_misspelt_setting_is_told_once_a_job, 3)
{
    setenv("FARSIDE_SYMETRIC_SIZE", "1G", 1);
    expect_text("shmem_init: Warning: FARSIDE_SYMETRIC_SIZE is not a setting");
    expect_text("Did you mean FARSIDE_SYMMETRIC_SIZE?");
    expect_one_message();
    live();
}

BARE(a_misspelt_setting_on_one_pe_is_told, 2)
{
    if (is_pe_1())
        setenv("farside_debug", "info", 1);
    expect_text("farside: PE 1 (");
    expect_text("Did you mean FARSIDE_DEBUG?");
    expect_one_message();
    live();
}

/* labels: tsan */
BARE(more_teams_than_farside_allows_do_not_fail_init, 2)
{
    setenv("NVSHMEM_MAX_TEAMS", "4096", 1);
    expect_text("is taken as 1024");
    expect_one_message();
    live();
}

/* The source begins inside dest, as it does when dest was allocated with room for one share. */
static void gather_over_the_source(size_t count)
{
    enum { COLLECT, FCOLLECT, ALLTOALL, KINDS };
    const size_t all = count * (size_t)pes;
    long *dest = shmem_malloc(2 * all * sizeof *dest), *source = dest + count + 1;
    for (int kind = 0; kind < KINDS; kind++) {
        doing("kind %d of %zu elements", kind, count);
        for (size_t i = 0; i < all; i++)
            source[i] = (long)(i * 100) + me;
        CHECK((kind == COLLECT    ? shmem_long_collect
               : kind == FCOLLECT ? shmem_long_fcollect
                                  : shmem_long_alltoall)(SHMEM_TEAM_WORLD, dest, source, count) == 0);
        for (size_t i = 0, first = kind == ALLTOALL ? (size_t)me * count : 0; i < all; i++)
            CHECK(dest[i] == (long)((first + i % count) * 100 + i / count));
    }
    shmem_free(dest);
}

JOB(a_host_gather_may_overwrite_its_source, 2, 4)
{
    expect_text("shmem_long_fcollect: Warning: the %d bytes of the destination", pes * 16);
    expect_one_message();
    gather_over_the_source(2);
    gather_over_the_source(20000);
}
