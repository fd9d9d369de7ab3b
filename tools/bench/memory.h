/* Buffers on the host or the GPU, behind one interface. A failure here ends the job. */
#pragma once

#include "tools/bench/calls.h"

/* Chooses this PE's GPU. Returns NULL, or why there is none. */
const char *fs_bench_gpu_choose(void);

/* Opening and closing are collective. Dest and source get `bytes` each. */
void fs_bench_memory_open(fs_bench_arguments *a, size_t bytes);
void fs_bench_memory_close(fs_bench_arguments *a);

/* Copies between the buffers and ordinary host memory, in either direction. It is complete when it
 * returns. */
void fs_bench_memory_copy(const fs_bench_arguments *a, void *to, const void *from, size_t bytes);

/* Waits until all of this PE's calls are complete. */
void fs_bench_memory_complete(const fs_bench_arguments *a);
