/* farside-bench: times one call over a range of sizes, and checks the data that it moves. */
#include "tools/bench/data.h"
#include "tools/bench/memory.h"
#include "tools/bench/report.h"
#include "tools/bench/timing.h"

enum { FAILURE_STATUS = 1, USAGE_STATUS = 2 };

typedef struct sweep {
    fs_bench_options options;
    fs_bench_arguments arguments;
    fs_bench_report report;
    uint64_t *shared_value; /* symmetric, on the host */
    uint64_t seed, wrong;
} sweep;

typedef struct tally {
    uint64_t sum, largest;
} tally;

/* The sum and the maximum of every PE's value, found without the collectives that are under test. */
static tally tally_of(const sweep *s, uint64_t mine)
{
    tally all = {0, 0};
    *s->shared_value = mine;
    shmem_barrier_all();
    for (int pe = 0; pe < s->arguments.pes; pe++) {
        const uint64_t theirs = shmem_uint64_g(s->shared_value, pe);
        all.sum += theirs;
        all.largest = theirs > all.largest ? theirs : all.largest;
    }
    shmem_barrier_all();
    return all;
}

static void run_batch(void *context, size_t calls)
{
    sweep *s = context;
    fs_bench_function *run = s->options.call->run[s->arguments.memory];
    for (size_t i = 0; i < calls; i++)
        run(&s->arguments);
    fs_bench_memory_complete(&s->arguments);
}

/* Returns the slowest PE's nanoseconds, once the calls are complete on all. */
static uint64_t run_calls(sweep *s, size_t times)
{
    shmem_barrier_all();
    return tally_of(s, fs_timing_run(run_batch, s, (fs_timing_plan){.first_batch = times}).ns).largest;
}

static void measure(sweep *s, size_t count)
{
    const fs_bench_options *o = &s->options;
    fs_bench_arguments *a = &s->arguments;
    a->count = count;
    a->bytes = count * fs_bench_type_bytes[a->type];
    fs_bench_data_prepare(o->call, a, ++s->seed);
    run_calls(s, o->warm_ups);
    const double microseconds = (double)run_calls(s, o->iterations) / 1e3 / (double)o->iterations;

    uint64_t wrong = 0;
    for (size_t i = 0; i < o->checks; i++) {
        fs_bench_data_prepare(o->call, a, ++s->seed);
        run_calls(s, 1);
        wrong += tally_of(s, fs_bench_data_count_wrong(o->call, a, s->seed)).sum;
    }
    s->wrong += wrong;
    if (a->pe == 0)
        fs_bench_report_line(&s->report, a, microseconds, wrong);
}

static void measure_sizes(sweep *s)
{
    const fs_bench_options *o = &s->options;
    const size_t grain = fs_bench_type_bytes[s->arguments.type] * fs_bench_shares(o->call, s->arguments.pes);
    for (size_t size = o->smallest; size <= o->largest; size = size * o->factor + o->step)
        if (size >= grain)
            measure(s, size / grain);
}

static void measure_all(sweep *s)
{
    const fs_bench_options *o = &s->options;
    fs_bench_arguments *a = &s->arguments;
    if (o->call->origin == FS_BENCH_NOBODY) {
        measure(s, 0);
        return;
    }
    const unsigned ops = o->call->origin == FS_BENCH_COMBINED ? o->ops : 1U << FARSIDE_SUM;
    for (a->type = 0; (int)a->type < FS_BENCH_TYPES; a->type++)
        for (a->op = 0; (int)a->op < FS_BENCH_OPS; a->op++)
            if (o->types >> a->type & ops >> a->op & 1 && fs_bench_op_suits(a->op, a->type))
                measure_sizes(s);
}

static int choose_memory(sweep *s, fs_error *error)
{
    const int wanted = s->options.memory;
    s->arguments.memory = FS_BENCH_HOST;
    if (wanted == FS_BENCH_HOST || !s->options.call->run[FS_BENCH_GPU])
        return 0;
    const char *why_not = fs_bench_gpu_choose();
    if (tally_of(s, why_not != NULL).sum == 0)
        s->arguments.memory = wanted == FS_BENCH_UNSET ? FS_BENCH_GPU : (fs_bench_memory)wanted;
    else if (wanted != FS_BENCH_UNSET)
        return fs_error_set(error, "--memory %s needs a GPU for every PE (%s). Give --memory host.",
                            fs_bench_memory_names[wanted], why_not ? why_not : "another PE has none");
    return 0;
}

/* Every PE returns by the same path, so only PE 0 has to print the error. */
static int run(sweep *s, int argc, char **argv, fs_error *error)
{
    fs_bench_options *o = &s->options;
    fs_bench_arguments *a = &s->arguments;
    if (fs_bench_options_parse(o, argc, argv, a->pes, error))
        return USAGE_STATUS;
    if (o->answer)
        return a->pe == 0 && fputs(o->answer, stdout) < 0 ? FAILURE_STATUS : 0;
    a->root = (int)o->root;
    if (choose_memory(s, error) ||
        tally_of(s, a->pe == 0 && fs_bench_report_open(&s->report, o, a, error)).sum)
        return FAILURE_STATUS;

    fs_bench_memory_open(a, o->call->origin == FS_BENCH_NOBODY ? 1 : o->largest * o->call->stride);
    measure_all(s);
    fs_bench_memory_close(a);
    return (a->pe == 0 && fs_bench_report_close(&s->report, s->wrong, error)) || s->wrong ? FAILURE_STATUS
                                                                                          : 0;
}

int main(int argc, char **argv)
{
    shmem_init();
    sweep s = {.arguments = {.pe = shmem_my_pe(), .pes = shmem_n_pes()},
               .shared_value = shmem_malloc(sizeof *s.shared_value)};
    fs_error error = {""};
    int status = FAILURE_STATUS;
    if (s.shared_value)
        status = run(&s, argc, argv, &error);
    else
        fs_error_format(&error, "the symmetric heap has no room at all.");
    if (s.arguments.pe == 0 && error.text[0])
        fprintf(stderr, "farside-bench: %s\n", error.text);
    fflush(stdout); /* before another PE can exit, and the launcher end this one */
    shmem_free(s.shared_value);
    shmem_finalize();
    return status;
}
