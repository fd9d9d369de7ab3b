/* gpu_checks [PREFIX...] runs the checks whose names begin with each prefix in turn, on all PEs of a job. */
#include "harness.h"

#include <shmem.h>

static void run(const Check &check, int *failed)
{
    begin_check(check.name);
    check.run();
    CUDA(cudaDeviceSynchronize());
    doing("after its end");
    *failed = check_failed();
    shmem_int_max_reduce(SHMEM_TEAM_WORLD, failed, failed, 1);
    end_check(*failed);
}

int main(int argc, char **argv)
{
    const char *rank = getenv("PMIX_RANK");
    select_gpu(rank ? atoi(rank) : 0);
    begin_check("init");
    nvshmem_init();
    join_job();
    int *failed = static_cast<int *>(shmem_malloc(sizeof(int)));
    CHECK(failed);

    std::vector<std::string> prefixes(argv + 1, argv + argc);
    if (prefixes.empty())
        prefixes.emplace_back();
    for (const std::string &prefix : prefixes) {
        bool found = false;
        for (const Check &check : checks())
            if (!strncmp(check.name, prefix.c_str(), prefix.size())) {
                run(check, failed);
                found = true;
            }
        if (!found)
            give_up("no check begins with " + prefix);
    }

    begin_check("finalize");
    shmem_free(failed);
    nvshmem_finalize();
    return exit_status();
}
