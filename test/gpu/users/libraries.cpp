/* libraries MAPPED [PLUGIN...]: the executable, three libraries that it links, and each plugin hold device
 * code of their own. The plugins are opened after init and closed before finalize, twice in each of two jobs.
 */
#include "ring.h"

#include <dlfcn.h>

using Ring = decltype(pass_ring);
extern "C" Ring pass_ring_whole, pass_ring_rdc, pass_ring_lto;

static int rounds;

static void use_linked_code(int *inbox)
{
    Ring *const rings[] = {pass_ring, pass_ring_whole, pass_ring_rdc, pass_ring_lto};
    for (Ring *ring : rings)
        ring(inbox, ++rounds);
}

/* The runtime gets no call between the dlopen and the launch. */
static void use_plugin(const char *path, int *inbox)
{
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!plugin)
        FAIL("%s", dlerror());
    Ring *ring = reinterpret_cast<Ring *>(dlsym(plugin, "pass_ring"));
    CHECK(ring && ring != pass_ring);
    ring(inbox, ++rounds);
    CHECK(dlclose(plugin) == 0);
    CHECK(!dlopen(path, RTLD_NOW | RTLD_NOLOAD));
}

int main(int argc, char **argv)
{
    for (int job = 0; job < 2; job++) {
        nvshmem_init();
        select_gpu(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE));
        int *inbox = symmetric<int>(1);
        require_paths(inbox, argc, argv);
        use_linked_code(inbox);
        for (int i = 2; i < argc; i++) {
            use_plugin(argv[i], inbox);
            use_plugin(argv[i], inbox);
        }
        use_linked_code(inbox);
        nvshmem_free(inbox);
        nvshmem_finalize();
    }
    return 0;
}
