/* The data that a call is given, and the check of what it leaves. A seed gives the same data on every PE. */
#pragma once

#include "tools/bench/calls.h"

/* Fills the source and the counts, and poisons dest. */
void fs_bench_data_prepare(const fs_bench_call *call, const fs_bench_arguments *a, uint64_t seed);

/* Counts the elements of dest, gaps between strided ones included, that are not as they should be. */
uint64_t fs_bench_data_count_wrong(const fs_bench_call *call, const fs_bench_arguments *a, uint64_t seed);
