/* Reads the command line, whose flags are those of nccl-tests. */
#include "tools/bench/options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MEMORY_FLAG = 256, CSV_FLAG, VERSION_FLAG, DEFAULT_SMALLEST = 8, DEFAULT_LARGEST = 32 << 20 };

#define MOST_BYTES ((size_t)1 << 40)
#define MOST_TIMES ((size_t)1000000000)

static const char help[] =
    "Usage: farside-run -n N farside-bench CALL [OPTIONS]\n"
    "Times a call over a range of sizes, and checks the data that it moves.\n"
    "\n"
    "CALL is one of\n"
    "  all_reduce reduce_scatter all_gather broadcast alltoall alltoallv alltoalls collect\n"
    "  barrier sync put put_nbi put_signal put_signal_nbi iput get get_nbi iget\n"
    "  p g atomic_swap atomic_fetch_add (with --memory host)\n"
    "\n"
    "  -b, --minbytes SIZE     the first size; K, M and G are powers of 1024 (8)\n"
    "  -e, --maxbytes SIZE     the last size (32M)\n"
    "  -f, --stepfactor N      multiply the size by N (2)\n"
    "  -i, --stepbytes SIZE    or add SIZE to it\n"
    "  -n, --iters N           timed calls for each size (20)\n"
    "  -w, --warmup_iters N    calls before those (5)\n"
    "  -c, --check N           checked calls, each on fresh data (1)\n"
    "  -d, --datatype TYPE     [u]int{8,16,32,64}, half, bfloat16, float, double or all (float)\n"
    "  -o, --op OP             sum, prod, max, min, and, or, xor or all (sum)\n"
    "  -r, --root PE           of a broadcast (0)\n"
    "  --memory KIND           host, gpu or cudamalloc (gpu if every PE has one)\n"
    "  --csv FILE              write the results here too\n"
    "  -h, --help, --version\n"
    "\n"
    "The exit status is 1 if a value is wrong or the run fails, and 2 for a mistake in the options.\n";

static const struct option flags[] = {
    {"minbytes", required_argument, NULL, 'b'},
    {"maxbytes", required_argument, NULL, 'e'},
    {"stepfactor", required_argument, NULL, 'f'},
    {"stepbytes", required_argument, NULL, 'i'},
    {"iters", required_argument, NULL, 'n'},
    {"warmup_iters", required_argument, NULL, 'w'},
    {"check", required_argument, NULL, 'c'},
    {"datatype", required_argument, NULL, 'd'},
    {"op", required_argument, NULL, 'o'},
    {"root", required_argument, NULL, 'r'},
    {"ngpus", required_argument, NULL, 'g'},
    {"nthreads", required_argument, NULL, 't'},
    {"memory", required_argument, NULL, MEMORY_FLAG},
    {"csv", required_argument, NULL, CSV_FLAG},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, VERSION_FLAG},
    {0},
};

/* strtoull alone would take a sign or a space. A number that is too large comes back as the largest. */
static size_t leading_number(const char *text, const char **rest)
{
    *rest = text;
    return isdigit((unsigned char)*text) ? strtoull(text, (char **)rest, 10) : SIZE_MAX;
}

static int parse_number(int flag, size_t least, size_t most, size_t *number, fs_error *error)
{
    const char *rest;
    *number = leading_number(optarg, &rest);
    if (*rest || *number < least || *number > most)
        return fs_error_set(error, "-%c takes a number from %zu to %zu, not '%s'.", flag, least, most,
                            optarg);
    return 0;
}

static int parse_size(int flag, size_t *size, fs_error *error)
{
    static const char units[] = "KMG";
    const char *rest;
    const size_t number = leading_number(optarg, &rest);
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    const int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    if (rest[unit ? 1 : 0] || number == 0 || number > MOST_BYTES >> shift)
        return fs_error_set(error, "-%c takes a size from 1 to 1024G, such as 512 or 4M, not '%s'.", flag,
                            optarg);
    *size = number << shift;
    return 0;
}

/* Returns the index of the name. */
static int parse_name(const char *flag, const char *const *names, int count, fs_error *error)
{
    char list[256] = "";
    for (int i = 0; i < count; i++) {
        if (strcmp(optarg, names[i]) == 0)
            return i;
        const size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : "", names[i]);
    }
    return fs_error_set(error, "%s takes one of %s; not '%s'.", flag, list, optarg);
}

static int parse_set(const char *flag, const char *const *names, int count, unsigned *set, fs_error *error)
{
    if (strcmp(optarg, "all") == 0) {
        *set = (1U << count) - 1;
        return 0;
    }
    const int index = parse_name(flag, names, count, error);
    if (index < 0)
        return -1;
    *set = 1U << index;
    return 0;
}

static int parse_flag(fs_bench_options *o, int flag, int pes, fs_error *error)
{
    switch (flag) {
    case 'b':
        return parse_size(flag, &o->smallest, error);
    case 'e':
        return parse_size(flag, &o->largest, error);
    case 'f':
        return parse_number(flag, 1, 1 << 20, &o->factor, error);
    case 'i':
        return parse_size(flag, &o->step, error);
    case 'n':
        return parse_number(flag, 1, MOST_TIMES, &o->iterations, error);
    case 'w':
        return parse_number(flag, 0, MOST_TIMES, &o->warm_ups, error);
    case 'c':
        return parse_number(flag, 0, MOST_TIMES, &o->checks, error);
    case 'r':
        return parse_number(flag, 0, (size_t)pes - 1, &o->root, error);
    case 'd':
        return parse_set("-d", fs_bench_type_names, FS_BENCH_TYPES, &o->types, error);
    case 'o':
        return parse_set("-o", fs_bench_op_names, FS_BENCH_OPS, &o->ops, error);
    case MEMORY_FLAG:
        o->memory = parse_name("--memory", fs_bench_memory_names, FS_BENCH_MEMORIES, error);
        return o->memory < 0 ? -1 : 0;
    case CSV_FLAG:
        o->csv = optarg;
        return 0;
    case 'h':
        o->answer = help;
        return 0;
    case VERSION_FLAG:
        o->answer = "farside-bench " FS_VERSION "\n";
        return 0;
    default: /* -g and -t, which scripts for nccl-tests pass */
        if (strcmp(optarg, "1") != 0)
            return fs_error_set(error, "-%c can only be 1: a PE has one thread and one GPU. Start more PEs.",
                                flag);
        return 0;
    }
}

static int find_call(fs_bench_options *o, int count, char **words, fs_error *error)
{
    if (count == 0)
        return fs_error_set(error, "name a call, such as all_reduce or put. --help lists them.");
    if (count > 1)
        return fs_error_set(error, "one call at a time: '%s' follows '%s'.", words[1], words[0]);
    for (o->call = fs_bench_calls; o->call->name; o->call++)
        if (strcmp(o->call->name, words[0]) == 0)
            return 0;
    return fs_error_set(error, "there is no call '%s'. --help lists them.", words[0]);
}

static int resolve_sizes(fs_bench_options *o, fs_error *error)
{
    if (!o->largest)
        o->largest = o->smallest > DEFAULT_LARGEST ? o->smallest : DEFAULT_LARGEST;
    if (!o->smallest)
        o->smallest = o->largest < DEFAULT_SMALLEST ? o->largest : DEFAULT_SMALLEST;
    if (o->smallest > o->largest)
        return fs_error_set(error, "-b (%zu bytes) is above -e (%zu bytes).", o->smallest, o->largest);
    if (o->step && o->factor > 1)
        return fs_error_set(error, "give -f or -i, not both.");
    if (!o->step && o->factor == 1) /* as in nccl-tests */
        o->step = 1 << 20;
    if (!o->factor)
        o->factor = o->step ? 1 : 2;
    return 0;
}

/* Refuses a sweep that would be empty. */
static int check_choice(const fs_bench_options *o, int pes, fs_error *error)
{
    const fs_bench_call *call = o->call;
    if (o->memory != FS_BENCH_UNSET && !call->run[o->memory])
        return fs_error_set(error, "%s %s", call->name,
                            call->run[FS_BENCH_GPU] ? "needs symmetric memory. Give --memory gpu or host."
                                                    : "runs only on host memory. Give --memory host.");
    size_t last = o->smallest + (o->step ? (o->largest - o->smallest) / o->step * o->step : 0);
    while (o->factor > 1 && last * o->factor <= o->largest)
        last *= o->factor;
    farside_type_t first_type = 0; /* the narrowest and most general of those chosen */
    farside_op_t first_op = 0;
    while (!(o->types >> first_type & 1))
        first_type++;
    while (!(o->ops >> first_op & 1))
        first_op++;
    if (call->origin == FS_BENCH_COMBINED && !fs_bench_op_suits(first_op, first_type))
        return fs_error_set(error, "-o %s needs an integer type, not %s. Give -d int32, for one.",
                            fs_bench_op_names[first_op], fs_bench_type_names[first_type]);
    const size_t least = fs_bench_type_bytes[first_type] * fs_bench_shares(call, pes);
    if (call->origin != FS_BENCH_NOBODY && last < least)
        return fs_error_set(error, "%s of %s on %d PEs needs at least %zu bytes. Raise -e.", call->name,
                            fs_bench_type_names[first_type], pes, least);
    return 0;
}

int fs_bench_options_parse(fs_bench_options *o, int argc, char **argv, int pes, fs_error *error)
{
    *o = (fs_bench_options){.iterations = 20,
                            .warm_ups = 5,
                            .checks = 1,
                            .types = 1U << FARSIDE_FLOAT,
                            .ops = 1U << FARSIDE_SUM,
                            .memory = FS_BENCH_UNSET};
    for (int flag; (flag = getopt_long(argc, argv, ":b:e:f:i:n:w:c:d:o:r:g:t:h", flags, NULL)) != -1;) {
        if (flag == ':')
            return fs_error_set(error, "%s needs a value.", argv[optind - 1]);
        if (flag == '?' && optopt > 0 && optopt < MEMORY_FLAG)
            return fs_error_set(error, "unknown option '-%c'. --help lists them.", optopt);
        if (flag == '?')
            return fs_error_set(error, "unknown option '%s'. --help lists them.", argv[optind - 1]);
        if (parse_flag(o, flag, pes, error))
            return -1;
        if (o->answer)
            return 0;
    }
    if (find_call(o, argc - optind, argv + optind, error) || resolve_sizes(o, error))
        return -1;
    return check_choice(o, pes, error);
}
