/* One rank of a job under a real launcher. The argument names the promise to check. */
#include "test/unit/bootstrap/checks.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static fs_error error;

static fs_bootstrap *join(void)
{
    fs_bootstrap *job;
    CHECK_OK(fs_bootstrap_open_launcher(&job, NULL, &error), error);
    const bool hydra = getenv("PMI_FD");
    const char *rank = getenv(hydra ? "PMI_RANK" : "PMIX_RANK");
    const char *size = getenv(hydra ? "PMI_SIZE" : "OMPI_COMM_WORLD_SIZE");
    CHECK(!strcmp(job->name, hydra ? "hydra" : "pmix") && rank && job->rank == strtol(rank, NULL, 10));
    CHECK(size && job->size == strtol(size, NULL, 10));
    return job;
}

static void reopens(void)
{
    for (int round = 0; round < 3; round++) {
        fs_bootstrap *job = join();
        check_exchange(job, 5 + (size_t)round);
        check_exchanges(job);
        check_barrier(job);
        fs_bootstrap_close(job);
    }
}

/* With a short key, PMIx's ds12 store loses data when a rank commits twice running, at one length. */
static void takes_any_length_in_any_order(void)
{
    fs_bootstrap *job = join();
    for (size_t bytes = 0; bytes <= 32; bytes++) {
        usleep(job->rank ? 0 : 5000);
        check_exchange(job, 40);
        usleep(job->rank ? 5000 : 0);
        check_exchange(job, bytes);
    }
    check_exchange(job, 40);
}

static void exits_without_close(void)
{
    check_exchanges(join());
}

static void survives_a_fork(void)
{
    fs_bootstrap *job = join();
    pid_t child = fork();
    if (!child) {
        CHECK_ERROR(fs_bootstrap_open_launcher(&job, NULL, &error), error, "a fork of a PE");
        exit(0); /* runs the exit handlers */
    }
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    check_exchanges(job);
}

static void names_unequal_lengths(void)
{
    fs_bootstrap *job = join();
    char mine[8] = "", all[64];
    CHECK(job->size <= 8);
    CHECK_ERROR(job->exchange(job, mine, all, job->rank ? 8 : 4, &error), error,
                job->rank ? "PE 0 exchanged 4 bytes" : "PE 1 exchanged 8 bytes and PE 0 4");
}

/* PE 1 dies while the others are in the fence. */
static void reports_a_dead_peer(void)
{
    fs_bootstrap *job = join();
    check_exchange(job, 1);
    if (job->rank == 1) {
        usleep(300000);
        _exit(0);
    }
    CHECK_ERROR(job->exchange(job, NULL, NULL, 0, &error), error, " ended");
}

static bool is_pmix_initialised(void)
{
    int (*ask)(void);
    void *address = dlsym(dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD), "PMIx_Initialized");
    CHECK(address);
    memcpy(&ask, &address, sizeof address);
    return ask();
}

static void makes_way_for_open_mpi_5(void)
{
    setenv("MOCK_MPI_UNSTARTED", "1", 1);
    setenv("MOCK_MPI_VERSION", "Open MPI v5.0.3, package: Open MPI", 1);
    CHECK(dlopen(MOCK_MPI, RTLD_NOW | RTLD_LOCAL));
    reopens();
    CHECK(!is_pmix_initialised());

    fs_bootstrap *job;
    setenv("PMIX_VERSION", "3.2.5", 1);
    CHECK_ERROR(fs_bootstrap_open_launcher(&job, NULL, &error), error, "PMIx 3 does not take it back");
    unsetenv("PMIX_VERSION");
    setenv("MOCK_MPI_VERSION", "Open MPI v4.1.4, package: Debian OpenMPI", 1);
    reopens();
    CHECK(is_pmix_initialised());
}

/* The lengths at which a part takes one more of Hydra's values. */
static void splits_long_parts(void)
{
    fs_bootstrap *job = join();
    for (size_t pieces = 1; pieces <= 2; pieces++)
        for (size_t bytes = 448 * pieces - 1; bytes <= 448 * pieces + 1; bytes++)
            check_exchange(job, bytes);
}

/* As when MPI_Finalize has closed Hydra's socket, and the program has opened one of its own. */
static void writes_to_no_other_socket(void)
{
    const char *number = getenv("PMI_FD");
    int pair[2];
    CHECK(number && socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    CHECK(dup2(pair[0], (int)strtol(number, NULL, 10)) >= 0);
    fs_bootstrap *job;
    CHECK_ERROR(fs_bootstrap_open_launcher(&job, NULL, &error), error, "leave that descriptor open");
    CHECK(recv(pair[1], &(char){0}, 1, MSG_DONTWAIT) < 0);
}

static void refuses_a_stale_environment(void)
{
    clearenv();
    setenv("PMIX_NAMESPACE", "ended", 1);
    setenv("PMIX_RANK", "0", 1);
    char empty[] = "/tmp/farside-test-XXXXXX"; /* so that PMIx finds no other job's server */
    CHECK(mkdtemp(empty));
    setenv("TMPDIR", empty, 1);
    setenv("PMIX_SYSTEM_TMPDIR", empty, 1);
    fs_bootstrap *job;
    for (int attempt = 0; attempt < 2; attempt++)
        CHECK_ERROR(fs_bootstrap_open_launcher(&job, NULL, &error), error, "unset PMIX_NAMESPACE");
    rmdir(empty);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } tests[] = {{"reopens", reopens},
                 {"takes_any_length_in_any_order", takes_any_length_in_any_order},
                 {"exits_without_close", exits_without_close},
                 {"survives_a_fork", survives_a_fork},
                 {"names_unequal_lengths", names_unequal_lengths},
                 {"reports_a_dead_peer", reports_a_dead_peer},
                 {"makes_way_for_open_mpi_5", makes_way_for_open_mpi_5},
                 {"splits_long_parts", splits_long_parts},
                 {"writes_to_no_other_socket", writes_to_no_other_socket},
                 {"refuses_a_stale_environment", refuses_a_stale_environment}};
    for (size_t i = 0; argc == 2 && i < sizeof tests / sizeof *tests; i++)
        if (!strcmp(argv[1], tests[i].name)) {
            tests[i].run();
            return 0;
        }
    return 2;
}
