/* What the staging tests share: an application with a growing GPU heap, staging beside it, and a kernel that
 * holds the GPU while it checks what staging writes. */
#ifndef FS_TEST_GPU_STAGING_FIXTURE_H
#define FS_TEST_GPU_STAGING_FIXTURE_H

#include "test/common/assertions.h"
#include "test/common/random.h"

extern "C" {
#include "transports/gpu/gpudirect.h"
#include "transports/gpu/staging.h"
#include "util/clock.h"
#include "util/cuda_driver.h"
}

#include <cuda_runtime.h>
#include <stdio.h>
#include <unistd.h>

enum : size_t { MOST_BYTES = 256 << 10, PIECE_BYTES = 32 << 20, GUARD_BYTES = 32 };

/* Written by the kernel. */
struct Report {
    volatile uint64_t resident, echo, wrong, gave_up;
};

struct Fixture {
    const fs_cuda *cuda;
    fs_error error;
    fs_staging *staging;
    char *heap; /* two pieces of zeros; the first starts with the spare bytes and the flag */
    size_t mapped;
    uint64_t *flag;
    char *source; /* pinned: pattern(0), pattern(1), ... */
    char *target; /* pinned */
    Report *report;
    int sharers; /* processes that fill the GPU together */
};
extern Fixture fixture;

/* Never 0. */
__host__ __device__ inline char pattern(size_t index)
{
    return (char)(1 + (index * 2654435761U >> 7) % 255);
}

/* Waits for the other process, if there is one. */
void sync_sharers();

void open_fixture();
/* Returns false if the GPU has no room. */
bool grow_heap(size_t bytes);
char *pinned_buffer(size_t bytes);

void put(void *gpu, const void *host, size_t bytes);
/* Marks the lane, and waits for that. */
void drain(fs_lane lane);

/* Starts the kernel on the default stream, and returns once all its blocks run. It checks writes near `base`.
 */
void hold_gpu(char *base);
/* Writes the flag and waits for the kernel's echo. Before that, the kernel checks and clears `bytes` at base
 * + `to`, which must have come from source + `from`, and checks that their neighbours are 0. */
void ask_kernel(size_t to = 0, size_t from = 0, size_t bytes = 0);
/* Tells the kernel to end, without waiting for that. */
void release_gpu();

/* The microseconds that `step` takes, at best of a few tries if it seems to have waited for a time slice. */
template <typename Step> double microseconds(Step step)
{
    double spent = 0;
    for (int tries = 0; tries < 5 && (tries == 0 || spent > 1000); tries++) {
        const uint64_t began = fs_clock_ns();
        step();
        spent = (double)(fs_clock_ns() - began) / 1e3;
    }
    return spent;
}

/* Each loads a kernel that has not run yet; the second also needs more stack than the context has. */
void first_launch();
void first_launch_with_stack();

/* The checks that main chooses from. */
void sizes(size_t most_step);
void whole_words();
void order();
void blockers();
void capture();
void speed();

#endif
