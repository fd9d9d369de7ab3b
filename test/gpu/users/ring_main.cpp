/* The least program around ring.cu. */
#include "ring.h"

int main(int argc, char **argv)
{
    nvshmem_init();
    select_gpu(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE));
    int *inbox = symmetric<int>(1);
    require_paths(inbox, argc, argv);
    pass_ring(inbox, 1);
    nvshmem_free(inbox);
    nvshmem_finalize();
    return 0;
}
