/* Recognises launchers by their variables. */
#include "bootstrap/origin.h"
#include "util/hash.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define OR_MPI_FIRST ", or call MPI_Init first"

typedef struct launcher {
    const char *name, *marker, *variable, *remedy;
} launcher;

static const launcher hydra = {"mpiexec", "MPI_LOCALNRANKS", "PMI_SIZE", NULL};

/* Launchers that may run inside others come first. farside-run sets Open MPI's variables. */
static const launcher others[] = {
    {"mpirun or farside-run", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE",
     "Pass the PMIX_ variables through any wrapper or container" OR_MPI_FIRST},
    {"torchrun", "TORCHELASTIC_RUN_ID", "WORLD_SIZE", "Initialise with a unique id"},
    {"mpirun_rsh", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "Use MVAPICH's mpiexec" OR_MPI_FIRST},
    {"Flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", "Use flux run -o pmi=pmix" OR_MPI_FIRST},
    {"srun", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS", "Use srun --mpi=pmix" OR_MPI_FIRST},
    {"PALS", "PALS_RANKID", "PMI_SIZE", "Use mpiexec --pmi=pmix" OR_MPI_FIRST},
    {"A launcher", "PMI_SIZE", "PMI_SIZE", "Turn on its PMIx support" OR_MPI_FIRST},
};

long long fs_origin_number(const char *variable)
{
    const char *text = getenv(variable);
    return text && *text ? strtoll(text, NULL, 10) : -1;
}

static bool is_socketpair(int fd)
{
    struct sockaddr_un own = {0}, peer = {0};
    socklen_t own_bytes = sizeof own, peer_bytes = sizeof peer;
    return !getsockname(fd, (struct sockaddr *)&own, &own_bytes) &&
           !getpeername(fd, (struct sockaddr *)&peer, &peer_bytes) && own.sun_family == AF_UNIX &&
           own_bytes == sizeof own.sun_family && peer_bytes == own_bytes;
}

/* MPI_Finalize may close the socket, and its number then goes to the program's next file. So check that it is
 * still a socket pair that another process created. */
int fs_origin_hydra_socket(void)
{
    const long long number = fs_origin_number("PMI_FD");
    const int fd = number >= 0 && number <= INT_MAX ? (int)number : -1;
    struct ucred creator;
    socklen_t bytes = sizeof creator;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &creator, &bytes) || creator.pid == getpid())
        return -1;
    return is_socketpair(fd) ? fd : -1;
}

uint64_t fs_origin_job_id(void)
{
    const char *name = getenv("PMIX_NAMESPACE");
    struct ucred creator;
    if (!getsockopt(fs_origin_hydra_socket(), SOL_SOCKET, SO_PEERCRED, &creator,
                    &(socklen_t){sizeof creator}))
        return (uint64_t)creator.pid;
    return name ? fs_hash(name, strlen(name)) : 0;
}

static bool is_under_hydra(void)
{
    if (!getenv(hydra.marker) || !(getenv("PMI_FD") || getenv("PMI_PORT")))
        return false;
    /* Open MPI's mpirun passes the variables on, but not the socket. */
    return !getenv(others[0].marker) || fs_origin_hydra_socket() >= 0;
}

/* salloc's shell and a batch script have reserved step ids. Each is a single process. */
static bool is_slurm_shell(const launcher *candidate)
{
    const long long first_reserved = 0xfffffff0, step = fs_origin_number("SLURM_STEP_ID");
    return !strncmp(candidate->marker, "SLURM_", 6) && (step < 0 || step >= first_reserved);
}

static fs_origin describe(const launcher *found)
{
    const long long processes = fs_origin_number(found->variable);
    return (fs_origin){found->name, found->remedy, found->variable, processes > 1 ? processes : 1,
                       found == &hydra};
}

fs_origin fs_origin_find(void)
{
    if (is_under_hydra())
        return describe(&hydra);
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (getenv(others[i].marker) && !is_slurm_shell(&others[i]))
            return describe(&others[i]);
    return (fs_origin){.processes = 1};
}
