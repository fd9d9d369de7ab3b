/* A MODEL, not a measurement: prints as CSV what the library's cost model estimates, and chooses, for an
 * allreduce on up to 16,384 GPUs. */
#include "bench/rows.h"
#include "device/coll/geometry.h"
#include "host/coll/cost.h"

#include <getopt.h>
#include <inttypes.h>
#include <math.h>

enum { FEWEST_GPUS = 16, MOST_GPUS = 16384 };

static const struct row {
    const char *name;
    size_t bytes;
} rows[] = {{"barrier", 0},           {"reduce_8B", 8},           {"reduce_128KiB", 128 << 10},
            {"reduce_1MiB", 1 << 20}, {"reduce_64MiB", 64 << 20}, {"reduce_1GiB", 1 << 30}};

static const struct constant {
    const char *name, *meaning;
    size_t offset;
} constants[] = {
#define CONSTANT(name, meaning) {#name "=", meaning, offsetof(fs_links, name)},
    FS_LINK_CONSTANTS(CONSTANT)};

enum { CONSTANTS = sizeof constants / sizeof *constants };

typedef struct machine {
    int gpus, node_gpus;
    fs_links links;
} machine;

static double *value_of(fs_links *links, const struct constant *constant)
{
    return (double *)((char *)links + constant->offset);
}

static _Noreturn void usage(const char *complaint, const char *culprit)
{
    fs_links links = fs_links_of(true, true, true);
    fprintf(
        stderr,
        "model: %s%s\n"
        "usage: fs_bench_model [--host-tcp] [--gpus N] [--node N] [--set NAME=VALUE]... [ROW_PATTERN...]\n"
        "Without --gpus, the powers of two from 16 to 16384. A node has 8. --host-tcp takes the constants "
        "of\n"
        "host memory and TCP, in place of NVLink and RDMA. The names:\n",
        complaint, culprit);
    for (const struct constant *c = constants; c < constants + CONSTANTS; c++)
        fprintf(stderr, "  %13s%-5g %s\n", c->name, *value_of(&links, c), c->meaning);
    exit(2);
}

static int count_of(const char *text, int most)
{
    char *end;
    const long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > most)
        usage("This is not a number of GPUs that it takes: ", text);
    return (int)count;
}

static void set(fs_links *links, const char *setting)
{
    for (const struct constant *c = constants; c < constants + CONSTANTS; c++) {
        if (strncmp(setting, c->name, strlen(c->name)) != 0)
            continue;
        const char *text = setting + strlen(c->name);
        char *end;
        const double value = *value_of(links, c) = strtod(text, &end);
        if (end > text && !*end && isfinite(value) && (strstr(c->name, "_us") ? value >= 0 : value > 0))
            return;
    }
    usage("This names no constant, or no value that it can have: ", setting);
}

static machine read_options(int argc, char **argv)
{
    static const struct option options[] = {{"gpus", required_argument, NULL, 'g'},
                                            {"node", required_argument, NULL, 'n'},
                                            {"set", required_argument, NULL, 's'},
                                            {"host-tcp", no_argument, NULL, 'h'},
                                            {0}};
    machine m = {0, 8, fs_links_of(true, true, true)};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'g')
            m.gpus = count_of(optarg, MOST_GPUS);
        else if (option == 'n')
            m.node_gpus = count_of(optarg, FS_NODE_PES);
        else if (option == 'h')
            m.links = fs_links_of(false, false, false);
        else if (option == 's')
            set(&m.links, optarg);
        else
            usage("These are its options.", "");
    }
    const int fewest = m.gpus ? m.gpus : FEWEST_GPUS;
    if (fewest % m.node_gpus != 0 || fewest == m.node_gpus)
        usage("The GPUs must fill two or more nodes exactly.", "");
    return m;
}

static void estimate(const struct row *row, const machine *m)
{
    fs_far_team team = {.hierarchy = {.nodes = m->gpus / m->node_gpus, .widest = m->node_gpus}};
    fs_cost_choose_far(&m->links, &team, m->gpus, FS_AUTOMATIC);
    const fs_algorithm algorithm = fs_far_algorithm(&team, FS_REDUCE, FS_SUM, row->bytes);
    const fs_far_cost cost = fs_cost_far(&m->links, &team, m->gpus, FS_REDUCE, algorithm, row->bytes);
    printf("%s,%d,us,%.2f,%s,%" PRIu64 "\n", row->name, m->gpus, cost.us, fs_algorithm_name(algorithm),
           cost.messages);
}

int main(int argc, char **argv)
{
    machine m = read_options(argc, argv);
    bench_filter filter = {.patterns = argv + optind, .count = argc - optind};
    const int first = m.gpus ? m.gpus : FEWEST_GPUS, last = m.gpus ? m.gpus : MOST_GPUS;
    bool has_rows = false;
    for (const struct row *row = rows; row < rows + sizeof rows / sizeof *rows; row++) {
        if (!bench_wanted(&filter, row->name))
            continue;
        if (!has_rows)
            puts("row,GPUs,unit,model,algorithm,messages in all");
        has_rows = true;
        for (m.gpus = first; m.gpus <= last; m.gpus *= 2)
            estimate(row, &m);
    }
    if (!has_rows)
        usage("No row matches ", argv[optind]);
    return 0;
}
