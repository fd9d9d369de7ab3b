/* The kernels that transfers.cpp checks: each size of element, each scope and each set of names. */
#include "kernel.h"
#include "transfers.h"

#include <shmemx.h>

/* clang-format off */
#define FAMILIES(X)                                                      \
    X(THREAD, CONTIGUOUS_MOVES, nvshmem, mem, , void, 1)                 \
    X(THREAD, ALL_MOVES, nvshmem_half, , , __half, 2)                    \
    X(THREAD, ALL_MOVES, shmem_long, , , long, 8)                        \
    X(THREAD, ALL_MOVES, shmem, , , float, 4) /* type-generic */         \
    X(WARP, ALL_MOVES, nvshmemx_char, , _warp, char, 1)                  \
    X(WARP, ALL_MOVES, nvshmemx, 128, _warp, void, 16)                   \
    X(WARP, ALL_MOVES, shmemx_int, , _warp, int, 4)                      \
    X(BLOCK, CONTIGUOUS_MOVES, shmemx, mem, _block, void, 1)             \
    X(BLOCK, ALL_MOVES, nvshmemx_float, , _block, float, 4)              \
    X(BLOCK, ALL_MOVES, nvshmemx, 16, _block, void, 2)                   \
    X(BLOCK, ALL_MOVES, shmemx, , _block, double, 8) /* type-generic */

#define KERNEL(form, LIST, P, B, F, T, bytes)                            \
    static __global__ void move_##P##B##F(Transfer t)                    \
    {                                                                    \
        if (!is_caller(form))                                            \
            return;                                                      \
        switch (t.move) { LIST(P, B, F, T, NO_STREAM) }                  \
        nvshmem_quiet();                                                 \
    }
FAMILIES(KERNEL)

#define ENTRY(form, LIST, P, B, F, T, bytes)                             \
    {#P "_*" #B #F " in a kernel", form, bytes, LIST##_STRIDE,           \
     [](const Transfer &t, cudaStream_t stream) { move_##P##B##F<<<1, t.shape, 0, stream>>>(t); }},
/* clang-format on */

std::vector<Family> kernel_families()
{
    return {FAMILIES(ENTRY)};
}
