/* Hands the result of a non-blocking atomic to the caller's buffer, which may be on the GPU. */
#include "host/core/platform.h"
#include "host/gpu/driver.h"
#include "host/gpu/pointers.h"

void fs_host_deliver(fs_call by, void *fetch, uint64_t value, unsigned bytes)
{
    if (FS_UNLIKELY(!fetch))
        fs_fail(by.name, FS_FAULT_LOCAL, 0, 0);
    if (FS_UNLIKELY(fs_rt.gpu.ready && fs_gpu_owns(by, fetch)))
        fs_gpu_copy(by.name, fetch, &value, bytes);
    else
        fs_from_bits(fetch, value, bytes);
}
