/* A unit that knows nothing of NVSHMEM. Linked last, it keeps CUDA from learning of a relocatable library's
 * device code until the other units' initialisers have all run. */
__global__ void clear(int *word)
{
    *word = 0;
}
