/* Prints the results, with bandwidths by the formulas of nccl-tests. */
#include "tools/bench/report.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* What the busiest link must carry for each byte of the size. */
static double bus_factor(const fs_bench_call *call, int pes)
{
    const double remote = (double)(pes - 1) / pes;
    if (call->scatters || call->origin == FS_BENCH_EACH)
        return remote;
    return call->origin == FS_BENCH_COMBINED ? 2 * remote : 1;
}

static int csv_failure(const fs_bench_report *report, fs_error *error)
{
    return fs_error_set(error, "cannot write %s: %s.", report->options->csv, strerror(errno));
}

int fs_bench_report_open(fs_bench_report *report, const fs_bench_options *options,
                         const fs_bench_arguments *a, fs_error *error)
{
    *report = (fs_bench_report){.options = options};
    if (options->csv) {
        report->csv = fopen(options->csv, "w");
        if (!report->csv)
            return csv_failure(report, error);
        fputs("call,memory,pes,bytes,count,type,op,root,time_us,algbw_GBps,busbw_GBps,wrong\n", report->csv);
    }
    printf("# %s, %d PEs, %s memory, %zu warm-up and %zu timed calls\n#\n", options->call->name, a->pes,
           fs_bench_memory_names[a->memory], options->warm_ups, options->iterations);
    printf("#%12s %12s %9s %6s %5s %11s %8s %8s %7s\n", "size", "count", "type", "redop", "root", "time",
           "algbw", "busbw", "#wrong");
    printf("#%12s %12s %34s %8s %8s\n", "(B)", "(elements)", "(us)", "(GB/s)", "(GB/s)");
    return 0;
}

void fs_bench_report_line(fs_bench_report *report, const fs_bench_arguments *a, double microseconds,
                          uint64_t wrong)
{
    const fs_bench_call *call = report->options->call;
    const size_t size = a->bytes * fs_bench_shares(call, a->pes);
    const double algorithm = (double)size / microseconds / 1e3, bus = algorithm * bus_factor(call, a->pes);
    const char *type = call->origin == FS_BENCH_NOBODY ? "none" : fs_bench_type_names[a->type];
    const char *op = call->origin == FS_BENCH_COMBINED ? fs_bench_op_names[a->op] : "none";
    const int root = call->origin == FS_BENCH_ROOT ? a->root : -1;
    char wrong_text[24] = "N/A";
    if (report->options->checks && call->origin != FS_BENCH_NOBODY)
        snprintf(wrong_text, sizeof wrong_text, "%" PRIu64, wrong);

    printf("%13zu %12zu %9s %6s %5d %11.2f %8.2f %8.2f %7s\n", size, a->count, type, op, root, microseconds,
           algorithm, bus, wrong_text);
    fflush(stdout);
    if (report->csv) {
        fprintf(report->csv, "%s,%s,%d,%zu,%zu,%s,%s,%d,%.6g,%.6g,%.6g,%s\n", call->name,
                fs_bench_memory_names[a->memory], a->pes, size, a->count, type, op, root, microseconds,
                algorithm, bus, wrong_text);
        fflush(report->csv); /* so that a failure at a larger size does not lose it */
    }
    report->lines++;
    report->bus_sum += bus;
}

int fs_bench_report_close(fs_bench_report *report, uint64_t wrong, fs_error *error)
{
    if (report->options->call->origin != FS_BENCH_NOBODY) {
        printf("#\n# Average bus bandwidth: %.2f GB/s\n", report->bus_sum / (double)report->lines);
        if (report->options->checks)
            printf("# Wrong values: %" PRIu64 " %s\n", wrong, wrong ? "FAILED" : "OK");
    }
    if (!report->csv)
        return 0;
    const bool failed = ferror(report->csv);
    return fclose(report->csv) || failed ? csv_failure(report, error) : 0;
}
