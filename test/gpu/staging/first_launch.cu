/* Kernels in a module that nothing else loads. */
#include "test/gpu/staging/fixture.h"

static __global__ void empty()
{
}

static __global__ void with_stack(int index)
{
    volatile int stack[512];
    stack[index] = stack[index + 1] = index;
    stack[0] = stack[index];
}

void first_launch()
{
    empty<<<1, 1>>>();
}

void first_launch_with_stack()
{
    with_stack<<<1, 1>>>(1);
}
