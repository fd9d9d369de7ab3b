/* What a PE costs as the job grows: start-up, memory, connections, messages and idle time. It needs several
 * nodes of several PEs, which FARSIDE_PES_PER_NODE=2 makes on one host.
 *
 *   PROGRAM [--fork PES] [PATTERN...]
 *
 * --fork starts the job by a unique id, which leaves out the memory of a launcher's library. A node's first
 * PE is its leader in barriers, so after init the others, the silent ones, have contacted no other node. */
#include "../host/api/describe.h"
#include "rows.h"

#include <dirent.h>
#include <malloc.h>
#include <shmem.h>
#include <shmemx.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LARGE_COUNT = (1 << 20) / sizeof(long), TEAMS = 8, BARRIERS = 20 };

typedef struct usage {
    double heap, descriptors;
    double resident, share; /* in MiB. The share divides each page among the processes that map it. */
} usage;

typedef struct buffers {
    long source[LARGE_COUNT], dest[LARGE_COUNT];
} buffers;

typedef struct job {
    bench_filter filter;
    int pe, pes;
    long seed, wrong;
    double arrived_us, started_us, init_cpu_us; /* before init, after it, and within */
} job;

static void require(bool holds, const char *complaint)
{
    if (holds)
        return;
    fprintf(stderr, "bench: %s\n", complaint);
    exit(1);
}

static usage usage_now(void)
{
    const struct mallinfo2 heap = mallinfo2();
    usage now = {.heap = (double)(heap.uordblks + heap.hblkhd), .descriptors = -2}; /* for the two below */
    char line[256];
    FILE *memory = fopen("/proc/self/smaps_rollup", "r");
    DIR *descriptors = opendir("/proc/self/fd");
    require(memory && descriptors, "cannot read /proc/self");
    while (fgets(line, sizeof line, memory)) {
        if (strncmp(line, "Rss:", 4) == 0)
            now.resident = strtod(line + 4, NULL) / 1024;
        if (strncmp(line, "Pss:", 4) == 0)
            now.share = strtod(line + 4, NULL) / 1024;
    }
    for (const struct dirent *entry; (entry = readdir(descriptors));)
        now.descriptors += entry->d_name[0] != '.';
    closedir(descriptors);
    fclose(memory);
    return now;
}

static double cpu_us(void)
{
    return (double)clock() / CLOCKS_PER_SEC * 1e6;
}

static double over_pes(int (*combine)(shmem_team_t, double *, const double *, size_t), double value)
{
    static double mine, all;
    mine = value;
    combine(SHMEM_TEAM_WORLD, &all, &mine, 1);
    return all;
}

static double largest(double value)
{
    return over_pes(shmem_double_max_reduce, value);
}

static double total(double value)
{
    return over_pes(shmem_double_sum_reduce, value);
}

/* Reports the largest of the PEs' values. */
static void report(job *j, const char *row, double value, const char *unit)
{
    value = largest(value);
    bench_result(j->pe, row, j->pes, value, unit, largest((double)j->wrong));
    shmem_barrier_all();
}

static void report_if_wanted(job *j, const char *row, double value, const char *unit)
{
    if (bench_wanted(&j->filter, row))
        report(j, row, value, unit);
}

static void fill(job *j, buffers *b, shmem_team_t team)
{
    j->seed++;
    for (long i = 0; i < LARGE_COUNT; i++)
        b->source[i] = j->seed + j->pe + i, b->dest[i] = -1;
    shmem_team_sync(team);
}

/* The team has all PEs, in their order. */
static void reduce(job *j, buffers *b, shmem_team_t team, long count)
{
    const long pes = j->pes;
    shmem_long_sum_reduce(team, b->dest, b->source, (size_t)count);
    for (long i = 0; i < count; i++)
        j->wrong += b->dest[i] != (j->seed + i) * pes + pes * (pes - 1) / 2;
}

static void run_collectives(job *j, buffers *b, shmem_team_t team, long count)
{
    const long pes = j->pes, each = count > pes ? count / pes : 1;
    fill(j, b, team);
    reduce(j, b, team, count);
    fill(j, b, team);
    shmem_long_broadcast(team, b->dest, b->source, (size_t)count, 0);
    for (long i = 0; i < count; i++)
        j->wrong += b->dest[i] != j->seed + i;
    fill(j, b, team);
    shmem_long_fcollect(team, b->dest, b->source, (size_t)each);
    for (long i = 0; i < each * pes; i++)
        j->wrong += b->dest[i] != j->seed + i / each + i % each;
    fill(j, b, team);
    shmem_long_alltoall(team, b->dest, b->source, (size_t)each);
    for (long i = 0; i < each * pes; i++)
        j->wrong += b->dest[i] != j->seed + i / each + j->pe * each + i % each;
    shmem_team_sync(team);
}

static void exercise(job *j, buffers *b, shmem_team_t team)
{
    run_collectives(j, b, team, 1);
    run_collectives(j, b, team, LARGE_COUNT);
}

/* The world goes first, and pays for the links and the network's buffers. */
static void measure_teams(job *j)
{
    const bool of_team = bench_wanted(&j->filter, "resident_a_team");
    const bool in_all = bench_wanted(&j->filter, "resident_after_work");
    if (!of_team && !in_all)
        return;
    buffers *b = shmem_malloc(sizeof *b);
    shmem_team_t teams[TEAMS];
    require(b, "shmem_malloc failed");
    exercise(j, b, SHMEM_TEAM_WORLD);
    exercise(j, b, SHMEM_TEAM_WORLD);
    const usage before = usage_now();
    for (int i = 0; i < TEAMS; i++) {
        require(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, j->pes, NULL, 0, &teams[i]) == 0,
                "shmem_team_split_strided failed");
        exercise(j, b, teams[i]);
    }
    const usage after = usage_now();
    if (of_team)
        report(j, "resident_a_team", (after.share - before.share) / TEAMS, "MiB");
    if (in_all)
        report(j, "resident_after_work", after.resident - (double)sizeof *b / (1 << 20), "MiB");
    for (int i = 0; i < TEAMS; i++)
        shmem_team_destroy(teams[i]);
    shmem_free(b);
}

/* PE 1, silent so far, reads from each far PE. The first link also fills pools, and is not counted. */
static void measure_links(job *j)
{
    static int number;
    const bool of_heap = bench_wanted(&j->filter, "heap_a_link");
    const bool of_descriptors = bench_wanted(&j->filter, "descriptors_a_link");
    if (!of_heap && !of_descriptors)
        return;
    const int first = shmem_team_n_pes(SHMEM_TEAM_SHARED), links = j->pes - first - 1;
    usage before = {0}, after = {0};
    number = j->pe;
    shmem_barrier_all();
    for (int pe = first; j->pe == 1 && pe < j->pes; pe++) {
        j->wrong += shmem_int_g(&number, pe) != pe;
        after = usage_now();
        if (pe == first)
            before = after;
    }
    if (of_heap)
        report(j, "heap_a_link", (after.heap - before.heap) / links, "B");
    if (of_descriptors)
        report(j, "descriptors_a_link", (after.descriptors - before.descriptors) / links, "files");
}

/* A count of 0 stands for a barrier. */
static void count_messages(job *j, const char *row, long count)
{
    char summed_row[64];
    snprintf(summed_row, sizeof summed_row, "%s_in_all", row);
    const bool of_one = bench_wanted(&j->filter, row), in_all = bench_wanted(&j->filter, summed_row);
    if (!of_one && !in_all)
        return;
    buffers *b = shmem_malloc(sizeof *b);
    require(b, "shmem_malloc failed");
    fill(j, b, SHMEM_TEAM_WORLD);
    const uint64_t before = fs_host_describe().network.channel_messages;
    if (count)
        reduce(j, b, SHMEM_TEAM_WORLD, count);
    else
        shmem_barrier_all();
    const double messages = (double)(fs_host_describe().network.channel_messages - before);
    if (of_one)
        report(j, row, messages, "messages");
    if (in_all)
        report(j, summed_row, total(messages), "messages");
    shmem_free(b);
}

static void measure_messages(job *j)
{
    count_messages(j, "messages_barrier", 0);
    count_messages(j, "messages_reduce_8B", 1);
    if (bench_wanted(&j->filter, "on_the_wire_barrier")) {
        const uint64_t before = fs_host_describe().network.all_sent;
        for (int i = 0; i < BARRIERS; i++)
            shmem_barrier_all();
        report(j, "on_the_wire_barrier", (double)(fs_host_describe().network.all_sent - before) / BARRIERS,
               "messages");
    }
}

static void report_start(job *j)
{
    if (bench_wanted(&j->filter, "init_wall")) /* from the last PE's arrival */
        report(j, "init_wall", (j->started_us - largest(j->arrived_us)) / 1e3, "ms");
    if (bench_wanted(&j->filter, "init_cpu"))
        report(j, "init_cpu", total(j->init_cpu_us) / j->pes / 1e3, "ms");
}

static bool measure(job *j)
{
    const usage start = usage_now(), none = {0};
    const int peers = fs_host_describe().network.peers;
    const int in_node = shmem_team_n_pes(SHMEM_TEAM_SHARED);
    const bool is_silent = shmem_team_my_pe(SHMEM_TEAM_SHARED) > 0;
    const usage silent = is_silent ? start : none;
    j->pe = shmem_my_pe(), j->pes = shmem_n_pes();
    require(in_node >= 2 && j->pes >= 2 * in_node, "this needs 4 PEs or more, and FARSIDE_PES_PER_NODE=2");
    report_start(j);
    report_if_wanted(j, "peers_silent", is_silent ? peers : 0, "peers");
    report_if_wanted(j, "peers_speaker", peers, "peers");
    report_if_wanted(j, "heap_silent", silent.heap, "B");
    report_if_wanted(j, "heap_speaker", start.heap, "B");
    report_if_wanted(j, "descriptors_silent", silent.descriptors, "files");
    report_if_wanted(j, "descriptors_speaker", start.descriptors, "files");
    report_if_wanted(j, "resident_after_init", start.resident, "MiB");
    measure_messages(j);
    measure_links(j);
    count_messages(j, "messages_reduce_1MiB",
                   LARGE_COUNT); /* the ring algorithm connects the silent PEs too */
    measure_teams(j);
    if (bench_wanted(&j->filter, "idle"))
        report(j, "idle", bench_idle_percent(), "%");
    shmem_finalize();
    return j->wrong == 0;
}

/* Returns this PE's number. The id is made after the forks, since it may come with a thread. */
static int fork_and_share(int pes, shmemx_uniqueid_t *id)
{
    int ends[2], pe = 0;
    require(pipe(ends) == 0, "cannot make a pipe");
    for (int child = 1; child < pes && pe == 0; child++) {
        const pid_t pid = fork();
        require(pid >= 0, "cannot fork");
        pe = pid == 0 ? child : 0;
    }
    require(pe > 0 || shmemx_get_uniqueid(id) == 0, "cannot make a unique id");
    for (int child = 1; child < pes && pe == 0; child++)
        require(write(ends[1], id, sizeof *id) == sizeof *id, "cannot pass on the unique id");
    close(ends[1]);
    require(pe == 0 || read(ends[0], id, sizeof *id) == sizeof *id, "the unique id did not come");
    close(ends[0]);
    return pe;
}

/* With 0 PEs to fork, a launcher has started them. */
static void join(job *j, int pes)
{
    shmemx_uniqueid_t id;
    const int pe = pes ? fork_and_share(pes, &id) : 0;
    const double used_us = cpu_us();
    j->arrived_us = bench_now_us();
    if (pes)
        require(shmemx_init_uniqueid(&id, pe, pes) == 0, "cannot start by the unique id");
    else
        shmem_init();
    j->started_us = bench_now_us(), j->init_cpu_us = cpu_us() - used_us;
}

int main(int argc, char **argv)
{
    const bool forks = argc > 2 && strcmp(argv[1], "--fork") == 0;
    job j = {.filter = forks ? bench_filter_of(argc - 2, argv + 2) : bench_filter_of(argc, argv)};
    join(&j, forks ? (int)strtol(argv[2], NULL, 10) : 0);
    bool all_right = measure(&j);
    for (int status; wait(&status) > 0;)
        all_right &= status == 0;
    return all_right ? 0 : 1;
}
