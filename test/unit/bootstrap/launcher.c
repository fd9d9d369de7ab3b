/* What the environment says about the launcher. */
#include "test/common/runner.h"
#include "test/unit/bootstrap/checks.h"

#include <dlfcn.h>
#include <stdlib.h>

static void check_solo(void)
{
    fs_bootstrap *job;
    fs_error error;
    CHECK_OK(fs_bootstrap_open_launcher(&job, NULL, &error), error);
    CHECK_TEXT(job->name, "solo");
    CHECK_EQ(job->rank, 0);
    CHECK_EQ(job->size, 1);
    check_exchanges(job);
    fs_bootstrap_close(job);
    CHECK(!dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD));
}

static void check_refused(const char *words)
{
    fs_bootstrap *job;
    fs_error error;
    CHECK_ERROR(fs_bootstrap_open_launcher(&job, NULL, &error), error, words);
}

TEST(a_plain_process_is_solo)
{
    clearenv();
    check_solo();
    setenv("PMIX_MCA_gds", "hash", 1); /* a site's setting, not a launcher */
    setenv("PMI_SIZE", "1", 1);
    setenv("OMPI_COMM_WORLD_SIZE", "1", 1);
    setenv("SLURM_STEP_NUM_TASKS", "1", 1);
    check_solo();
}

TEST(a_plain_process_in_an_allocation_is_solo)
{
    clearenv();
    setenv("SLURM_NTASKS", "8", 1);
    setenv("SLURM_PROCID", "0", 1);
    check_solo();
    setenv("SLURM_STEP_ID", "4294967290", 1); /* the shell of salloc */
    setenv("SLURM_STEP_NUM_TASKS", "8", 1);
    check_solo();
}

/* Each launcher runs inside those before it. */
TEST(several_processes_without_pmix_are_refused)
{
    clearenv();
    setenv("PMI_SIZE", "2", 1);
    check_refused("A launcher started 2 processes (PMI_SIZE) without PMIx");
    setenv("PALS_RANKID", "0", 1);
    check_refused("Use mpiexec --pmi=pmix");
    setenv("SLURM_STEP_ID", "0", 1);
    setenv("SLURM_STEP_NUM_TASKS", "4", 1);
    check_refused("4 processes (SLURM_STEP_NUM_TASKS) without PMIx, so they cannot find each other. Use srun "
                  "--mpi=pmix");
    setenv("FLUX_TASK_RANK", "0", 1);
    setenv("FLUX_JOB_SIZE", "5", 1);
    check_refused("Use flux run -o pmi=pmix");
    setenv("MV2_COMM_WORLD_SIZE", "6", 1);
    check_refused("mpirun_rsh started 6");
    setenv("TORCHELASTIC_RUN_ID", "none", 1);
    setenv("WORLD_SIZE", "7", 1);
    check_refused("torchrun started 7");
    setenv("OMPI_COMM_WORLD_SIZE", "8", 1);
    check_refused("8 processes (OMPI_COMM_WORLD_SIZE)");
}

TEST(hydra_outranks_the_srun_that_started_it)
{
    clearenv();
    setenv("SLURM_STEP_ID", "0", 1);
    setenv("SLURM_STEP_NUM_TASKS", "4", 1);
    setenv("PMIX_NAMESPACE", "slurm.pmix.1.0", 1);
    setenv("PMIX_RANK", "0", 1);
    setenv("MPI_LOCALNRANKS", "1", 1);
    setenv("PMI_FD", "999", 1);
    setenv("PMI_SIZE", "1", 1);
    check_solo();
    setenv("PMI_SIZE", "3", 1);
    check_refused("socket (PMI_FD) did not reach this process");
}
