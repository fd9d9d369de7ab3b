/* Kernels that hold a stream back: for a moment, or until the host says. */
#include "batch.h"
#include "kernel.h"

enum { OPEN, GAVE_UP, FLAGS };

static __global__ void hold(volatile int *flags, long long cycles)
{
    for (const long long start = clock64(); clock64() - start < cycles;)
        if (flags && flags[OPEN])
            return;
    if (flags)
        flags[GAVE_UP] = 1;
}

void delay(cudaStream_t stream, int microseconds)
{
    hold<<<1, 1, 0, stream>>>(nullptr, microseconds * 1500LL);
}

Gate::Gate(cudaStream_t stream) : flags(FLAGS, true)
{
    hold<<<1, 1, 0, stream>>>(flags, TIMEOUT_CYCLES);
    CUDA(cudaGetLastError());
}

bool Gate::open()
{
    volatile int *shared = flags;
    const bool held = !shared[GAVE_UP];
    shared[OPEN] = 1;
    return held;
}
