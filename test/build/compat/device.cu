/* Compiles if kernels have all of NVSHMEM's calls. */
#include "fits.h"

#include <nvshmemx.h>

#define H(...)
#define D FITS
__global__ void have_every_call()
{
#include "names.h"
}
