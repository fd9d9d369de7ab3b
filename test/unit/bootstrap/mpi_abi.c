/* Tells MPI libraries apart. The argument is the path of the mock MPI. */
#include "test/common/runner.h"
#include "test/unit/bootstrap/checks.h"

#include <dlfcn.h>
#include <stdlib.h>

static const char *mock_path;
static fs_bootstrap *job;
static fs_error error;

static void pose_as(const char *version)
{
    CHECK(dlopen(mock_path, RTLD_NOW | RTLD_LOCAL));
    setenv("MOCK_MPI_VERSION", version, 1);
}

static void check_works(const void *comm)
{
    CHECK_OK(fs_bootstrap_open_mpi(&job, comm, &error), error);
    check_exchanges(job);
    fs_bootstrap_close(job);
}

/* This comes first, since the mock stays loaded. */
TEST(a_program_without_mpi_is_told_so)
{
    CHECK_ERROR(fs_bootstrap_open_mpi(&job, NULL, &error), error, "has loaded no MPI library");
}

TEST(an_unknown_mpi_is_named)
{
    pose_as("HPE MPT 2.25\nmore");
    CHECK_ERROR(fs_bootstrap_open_mpi(&job, NULL, &error), error, "\"HPE MPT 2.25\", has an unknown ABI");
}

TEST(the_mpich_family_is_known)
{
    static const char *const versions[] = {"MPI VERSION    : CRAY MPICH version 8.1.28.2 (ANL base 3.4a2)\n",
                                           "Intel(R) MPI Library 2019 Update 4 for Linux* OS\n",
                                           "MVAPICH2 Version      :\t2.3.7\n"};
    for (size_t i = 0; i < sizeof versions / sizeof *versions; i++) {
        pose_as(versions[i]);
        check_works(NULL);
        check_works(&(int){0x44000000});
    }
}

TEST(an_error_from_mpi_is_passed_on)
{
    pose_as("MPICH Version: 4.2");
    CHECK_ERROR(fs_bootstrap_open_mpi(&job, &(int){7}, &error), error, "failed (mock error 1)");
}

TEST(the_standard_abi_outranks_the_name)
{
    pose_as("MPICH Version: 5.0");
    setenv("MOCK_MPI_STANDARD_ABI", "1", 1);
    check_works(NULL);
    check_works(&(uintptr_t){0x101});
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    mock_path = argv[1];
    return run_tests((test_options){0});
}
