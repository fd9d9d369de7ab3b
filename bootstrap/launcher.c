/* Tells from the environment what started this process: a PMIx launcher, a launcher that we cannot talk to,
 * or none, which makes a job of one PE. */
#include "bootstrap/launcher.h"

#include <stdlib.h>
#include <string.h>

#ifndef FS_PMIX_LIBDIR
int fs_pmix_open(fs_bootstrap **out, fs_error *error)
{
    (void)out;
    return fs_error_set(error, "A PMIx launcher started this process, but Farside was built without PMIx. "
                               "Rebuild it with PMIx's headers (libpmix-dev), or initialise with an MPI "
                               "communicator or a unique id.");
}
#endif

static int solo_exchange(fs_bootstrap *self, const void *mine, void *all, size_t bytes, fs_error *error)
{
    (void)self;
    (void)error;
    if (bytes)
        memmove(all, mine, bytes);
    return 0;
}

static void solo_close(fs_bootstrap *self)
{
    free(self);
}

/* Yields 0 for a variable that is not set. */
static long long number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtoll(text, NULL, 10) : 0;
}

static long long srun_tasks(void)
{
    /* The shell of salloc and a batch script have reserved step ids. Each is one process. */
    const long long first_reserved = 0xfffffff0;
    long long step = number_in("SLURM_STEP_ID");
    if (step < 0 || step >= first_reserved)
        return 0;
    /* Under Hydra, which sets this variable, the step's tasks are Hydra's helpers. */
    if (getenv("MPI_LOCALNRANKS"))
        return 0;
    return number_in("SLURM_STEP_NUM_TASKS");
}

/* Without this check, N processes would each run as PE 0 of 1, and say nothing. */
static int refuse_other_launchers(fs_error *error)
{
    long long count = number_in("OMPI_COMM_WORLD_SIZE");
    if (count > 1)
        return fs_error_set(error,
                            "mpirun started %lld processes (OMPI_COMM_WORLD_SIZE), but PMIX_NAMESPACE and "
                            "PMIX_RANK did not reach this one. Pass the PMIX_ variables through any wrapper "
                            "or container, or initialise with an MPI communicator.",
                            count);
    count = srun_tasks();
    if (count > 1)
        return fs_error_set(error,
                            "srun started %lld tasks without PMIx, so they cannot find each other. Use srun "
                            "--mpi=pmix, or initialise with an MPI communicator or a unique id.",
                            count);
    count = number_in("PMI_SIZE");
    if (count > 1)
        return fs_error_set(
            error,
            "A launcher without PMIx, such as MPICH's mpiexec, started %lld processes "
            "(PMI_SIZE). Use farside-run, Open MPI's mpirun or srun --mpi=pmix, or initialise "
            "with an MPI communicator or a unique id.",
            count);
    return 0;
}

int fs_bootstrap_open_launcher(fs_bootstrap **out, fs_error *error)
{
    if (getenv("PMIX_NAMESPACE") && getenv("PMIX_RANK"))
        return fs_pmix_open(out, error);
    if (refuse_other_launchers(error))
        return -1;
    fs_bootstrap *self = malloc(sizeof *self);
    if (!self)
        return fs_error_set(error, "Out of memory.");
    *self = (fs_bootstrap){"solo", 0, 1, solo_exchange, solo_close};
    *out = self;
    return 0;
}
