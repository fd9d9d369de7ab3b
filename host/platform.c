/* The cold paths of the host's platform layer. */
#include "host/runtime.h"

fs_view fs_host_view;

static char *among_globals(const void *address, size_t bytes, int pe)
{
    const fs_globals *globals = &fs_rt.globals;
    if (!fs_range_holds(globals->data, address, bytes) || (unsigned)pe >= (unsigned)fs_host_view.n_pes)
        return NULL;
    return fs_view_on_pe(&fs_host_view, globals->alias + ((uintptr_t)address - globals->data.base), pe);
}

char *fs_locate(const char *call, const void *address, size_t bytes, int pe)
{
    char *target = among_globals(address, bytes, pe);
    if (!target)
        fs_fault_raise(call,
                       &(fs_fault){.kind = FS_FAULT_ACCESS, .pe = pe, .value = {(uintptr_t)address, bytes}},
                       false);
    return target;
}

char *fs_look_up(const void *address, int pe)
{
    char *target = among_globals(address, 1, pe);
    return target && pe == fs_host_view.pe ? (char *)address : target;
}

void fs_fail(const char *call, fs_fault_kind kind, uint64_t first, uint64_t second)
{
    fs_fault_raise(call, &(fs_fault){.kind = kind, .value = {first, second}}, false);
}

unsigned fs_dice(void)
{
    static _Thread_local uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(state >> 33);
}
