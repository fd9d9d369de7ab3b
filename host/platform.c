/* The cold paths of the host's platform layer. */
#include "host/runtime.h"

fs_view fs_host_view;

char *fs_locate(const char *call, const void *address, size_t bytes, int pe)
{
    const fs_globals *globals = &fs_rt.globals;
    if (fs_range_holds(globals->data, address, bytes) && (unsigned)pe < (unsigned)fs_host_view.n_pes)
        return globals->alias + ((uintptr_t)address - globals->data.base) +
               (int64_t)(pe - fs_host_view.pe) * (int64_t)fs_host_view.stride;
    if (call)
        fs_fault_raise(call,
                       &(fs_fault){.kind = FS_FAULT_ACCESS, .pe = pe, .value = {(uintptr_t)address, bytes}},
                       false);
    return NULL;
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
