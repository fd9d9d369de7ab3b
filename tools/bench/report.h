/* The table of results, on the standard output and as CSV. Only PE 0 calls these. */
#pragma once

#include "tools/bench/options.h"

#include <stdio.h>

typedef struct fs_bench_report {
    const fs_bench_options *options;
    FILE *csv; /* or NULL */
    size_t lines;
    double bus_sum;
} fs_bench_report;

int fs_bench_report_open(fs_bench_report *report, const fs_bench_options *options,
                         const fs_bench_arguments *a, fs_error *error);
void fs_bench_report_line(fs_bench_report *report, const fs_bench_arguments *a, double microseconds,
                          uint64_t wrong);
int fs_bench_report_close(fs_bench_report *report, uint64_t wrong, fs_error *error);
