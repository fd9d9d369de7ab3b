/* With -rdc this is a translation unit of its own, which has no kernel and still needs the device state. */
#include "ring.h"

__device__ int next_pe()
{
    return (nvshmem_my_pe() + 1) % nvshmem_n_pes();
}
