/* farside-bench's command line. */
#pragma once

#include "tools/bench/calls.h"
#include "util/error.h"

enum { FS_BENCH_UNSET = -1 };

typedef struct fs_bench_options {
    const char *answer; /* if set, all there is to do is to print it */
    const fs_bench_call *call;
    size_t smallest, largest;
    size_t factor, step; /* the next size is size * factor + step */
    size_t iterations, warm_ups, checks, root;
    unsigned types, ops; /* a bit for each */
    int memory;          /* an fs_bench_memory, or FS_BENCH_UNSET */
    const char *csv;
} fs_bench_options;

int fs_bench_options_parse(fs_bench_options *options, int argc, char **argv, int pes, fs_error *error);
