/* Times batches of calls, for farside-bench and farside-info. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Makes that many calls, and returns once they are complete. */
typedef void fs_timing_batch(void *context, size_t calls);

typedef struct fs_timing_plan {
    size_t first_batch, largest_batch;
    uint64_t least_ns; /* batches follow the first until this much time has passed */
} fs_timing_plan;

typedef struct fs_timing {
    uint64_t calls, ns;
} fs_timing;

fs_timing fs_timing_run(fs_timing_batch *batch, void *context, fs_timing_plan plan);
