/* One rank of a program that loads MPI RTLD_LOCAL, as Python does. The argument is the module to load. */
#include "test/unit/bootstrap/checks.h"

#include <dlfcn.h>
#include <string.h>

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    void *module = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    CHECK(module && !dlsym(RTLD_DEFAULT, "MPI_Init"));
    int (*init)(int *, char ***), (*finalize)(void);
    void *addresses[] = {dlsym(module, "MPI_Init"), dlsym(module, "MPI_Finalize")};
    const void **world = dlsym(module, "module_world");
    CHECK(addresses[0] && addresses[1] && world);
    memcpy(&init, &addresses[0], sizeof init);
    memcpy(&finalize, &addresses[1], sizeof finalize);

    init(NULL, NULL);
    for (int given = 0; given < 2; given++) {
        fs_bootstrap *job;
        fs_error error;
        CHECK_OK(fs_bootstrap_open_mpi(&job, given ? *world : NULL, &error), error);
        CHECK(job->size == 2);
        check_exchanges(job);
        fs_bootstrap_close(job);
    }
    return finalize();
}
