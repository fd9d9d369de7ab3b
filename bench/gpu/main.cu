/* The GPU benchmark: its table of rows, and how a row is measured. It builds unchanged against Farside and
 * against NVSHMEM, as one translation unit because NVSHMEM's headers are slow to compile. */
#include "collectives.cuh"
#include "point_to_point.cuh"

#include <unistd.h>

/* Only the resources of these two are measured. They have no launch bounds, which would cap the registers. */
extern "C" __global__ void bench_probe_p(float *dest, float value, int pe)
{
    nvshmem_float_p(dest + threadIdx.x, value, pe);
}

extern "C" __global__ void bench_probe_reduce(float *dest, const float *source, size_t count)
{
    nvshmemx_float_sum_reduce_block(NVSHMEM_TEAM_WORLD, dest, source, count);
}

namespace bench
{

constexpr size_t KiB = 1024, MiB = KiB * KiB;
constexpr unsigned row_limit_seconds = 15, most_rounds = 20000;
constexpr double row_repeat_us = 5000, sweep_repeat_us = 1000;

enum Trait : unsigned {
    for_pair = 1,    /* needs PEs 0 and 1 */
    one_way = 2,     /* a round goes there and back */
    as_rate = 4,     /* GB/s, not microseconds */
    adds = 8,        /* the source holds addends */
    per_member = 16, /* the buffers hold `bytes` for each PE */
    ordinary = 32,   /* the buffers come from cudaMalloc */
};

struct Row {
    const char *name;
    size_t bytes;
    unsigned traits;
    double (*time)(const Trial &);
    void (*check)(const Trial &);
};

template <class Round> constexpr auto by_every_block = time_in_kernel<Round, block_threads, every_pe>;

const Row rows[] = {
    {"signal", 8, for_pair | one_way, time_in_kernel<SignalPingPong, 1, 2>, check_flags_exchanged},
    {"fetch_add", 8, for_pair, time_in_kernel<FetchAdd, 1, 1>, checked_in_kernel},
    {"p_quiet", 8, for_pair, time_in_kernel<PThenQuiet, 1, 1>, check_flags_sent},
    {"block_put_signal_8B", 8, for_pair | one_way, time_in_kernel<BlockPingPong, block_threads, 2>,
     check_exchanged},
    {"block_put_signal_64KiB", 64 * KiB, for_pair | one_way, time_in_kernel<BlockPingPong, block_threads, 2>,
     check_exchanged},
    {"warp_put", MiB, for_pair | as_rate, time_in_kernel<WarpPut, 32, 1>, check_sent<0, 0>},
    {"block_put", MiB, for_pair | as_rate, time_in_kernel<BlockPut<0, 0>, block_threads, 1>,
     check_sent<0, 0>},
    {"block_put_misaligned", MiB, for_pair | as_rate, time_in_kernel<BlockPut<1, 3>, 1024, 1>,
     check_sent<1, 3>},
    {"block_put_64MiB", 64 * MiB, for_pair | as_rate, time_in_kernel<BlockPut<0, 0>, block_threads, 1>,
     check_sent<0, 0>},
    {"grid_put", 256 * MiB, for_pair | as_rate, time_on_stream<grid_put, 1>, check_sent<0, 0>},
    {"grid_p", 256 * MiB, for_pair | as_rate, time_on_stream<grid_p, 1>, check_sent<0, 0>},
    {"memcpy_rate", 256 * MiB, ordinary | as_rate, time_on_stream<plain_copy, 1>, check_plain_copy},
    {"memcpy_128MiB", 128 * MiB, ordinary, time_on_stream<plain_copy, 1>, check_plain_copy},
    {"memcpy_512MiB", 512 * MiB, ordinary, time_on_stream<plain_copy, 1>, check_plain_copy},
    {"block_barrier", 8, 0, by_every_block<BlockBarrier>, check_block_barrier},
    {"block_reduce_8B", 8, adds, by_every_block<BlockReduce>, check_sums},
    {"block_reduce_4KiB", 4 * KiB, adds, by_every_block<BlockReduce>, check_sums},
    {"block_reduce_256KiB", 256 * KiB, adds, by_every_block<BlockReduce>, check_sums},
    {"block_fcollect_8B", 8, per_member, by_every_block<BlockFcollect>, check_fcollect},
    {"block_alltoall_8B", 8, per_member, by_every_block<BlockAlltoall>, check_alltoall},
    {"block_broadcast_8B", 8, 0, by_every_block<BlockBroadcast>, check_broadcast},
    {"block_fcollect_256KiB", 256 * KiB, per_member, by_every_block<BlockFcollect>, check_fcollect},
    {"block_alltoall_256KiB", 256 * KiB, per_member, by_every_block<BlockAlltoall>, check_alltoall},
    {"block_broadcast_256KiB", 256 * KiB, 0, by_every_block<BlockBroadcast>, check_broadcast},
    {"stream_put_signal", 8, for_pair, time_on_stream<stream_put_signal, 1>, check_sent_with_flags},
    {"stream_barrier", 8, 0, time_on_stream<stream_barrier, every_pe>, check_stream_barrier},
    {"stream_reduce_8B", 8, adds, time_on_stream<stream_reduce, every_pe>, check_sums},
    {"stream_reduce_64MiB", 64 * MiB, adds, time_on_stream<stream_reduce, every_pe>, check_sums},
    {"host_barrier", 8, 0, time_on_host<host_barrier>, check_host_barrier},
    {"malloc_free", MiB, 0, time_on_host<malloc_then_free>, check_allocation},
    {"stream_ping_pong", 8, for_pair | one_way, time_on_stream<stream_ping_pong, 2>, check_exchanged},
};

const Row sweeps[] = {
    {"sweep_block_reduce", 0, adds, by_every_block<BlockReduce>, check_sums},
    {"sweep_block_fcollect", 0, per_member, by_every_block<BlockFcollect>, check_fcollect},
    {"sweep_block_alltoall", 0, per_member, by_every_block<BlockAlltoall>, check_alltoall},
    {"sweep_block_broadcast", 0, 0, by_every_block<BlockBroadcast>, check_broadcast},
    {"sweep_stream_reduce", 0, adds, time_on_stream<stream_reduce, every_pe>, check_sums},
};

struct Job {
    Trial trial;
    double *board; /* symmetric */
    bench_filter filter;
    bool all_right;
};

/* The host's barrier does not wait for streams. */
void settle()
{
    BENCH_CUDA(cudaGetLastError());
    BENCH_CUDA(cudaDeviceSynchronize());
    nvshmem_barrier_all();
}

/* The largest of the PEs' values, found without the reductions that are under test. */
double largest(const Job &job, double value)
{
    BENCH_CUDA(cudaMemcpy(job.board, &value, sizeof value, cudaMemcpyHostToDevice));
    settle();
    for (int pe = 0; pe < job.trial.pes; pe++) {
        double theirs = 0;
        BENCH_CUDA(cudaMemcpy(&theirs, nvshmem_ptr(job.board, pe), sizeof theirs, cudaMemcpyDeviceToHost));
        value = theirs > value ? theirs : value;
    }
    nvshmem_barrier_all();
    return value;
}

char *take_buffer(const Row &row, size_t bytes)
{
    void *buffer = nullptr;
    if (row.traits & ordinary)
        BENCH_CUDA(cudaMalloc(&buffer, bytes));
    else
        buffer = allocate(bytes);
    return (char *)buffer;
}

void drop_buffer(const Row &row, char *buffer)
{
    if (row.traits & ordinary)
        BENCH_CUDA(cudaFree(buffer));
    else
        nvshmem_free(buffer);
}

/* Times and checks fresh data. Returns the slowest PE's microseconds a round. */
double run_trial(Job &job, const Row &row, size_t extent)
{
    Trial &t = job.trial;
    const unsigned words = (unsigned)(extent / sizeof(float));
    t.seed++;
    fill_source<<<blocks_for(words), block_threads, 0, t.stream>>>(t, words, (row.traits & adds) != 0);
    BENCH_CUDA(cudaMemsetAsync(t.dest, 0xff, extent, t.stream));
    BENCH_CUDA(cudaMemsetAsync(t.flags, 0, flag_count * flag_pitch * sizeof *t.flags, t.stream));
    settle();
    const double us = largest(job, row.time(t));
    row.check(t);
    settle();
    return us;
}

void measure(Job &job, const Row &row, double repeat_us)
{
    Trial &t = job.trial;
    if (!bench_wanted(&job.filter, row.name) || ((row.traits & for_pair) && t.pes < 2))
        return;
    bench_start(t.pe, row.name);
    alarm(row_limit_seconds); /* a row that hangs ends the job */
    const size_t spare = 16;  /* for the misaligned row */
    const size_t extent = row.bytes * (row.traits & per_member ? t.pes : 1) + spare;
    t.bytes = row.bytes;
    t.source = take_buffer(row, extent);
    t.dest = take_buffer(row, extent);
    BENCH_CUDA(cudaMemsetAsync(t.tally, 0, sizeof *t.tally, t.stream));

    /* The warm-up also finds how many rounds fill a repeat, since the libraries differ up to 500-fold. */
    t.rounds = 1;
    for (int i = 0; i < 3; i++) {
        const double fit = repeat_us / run_trial(job, row, extent);
        t.rounds = fit < most_rounds ? (unsigned)fit + 1 : most_rounds;
    }
    double samples[BENCH_REPEATS];
    for (double &sample : samples)
        sample = run_trial(job, row, extent);

    const double us = bench_median(samples) / (row.traits & one_way ? 2 : 1);
    const double wrong = largest(job, (double)read_tally(t).wrong);
    if (row.traits & as_rate)
        bench_result(t.pe, row.name, t.pes, (double)row.bytes / us / 1e3, "GB/s", wrong);
    else
        bench_result(t.pe, row.name, t.pes, us, "us", wrong);
    job.all_right &= wrong == 0;
    drop_buffer(row, t.dest);
    drop_buffer(row, t.source);
}

void sweep(Job &job, Row row)
{
    char name[64];
    const char *stem = row.name;
    row.name = name;
    for (row.bytes = 8; row.bytes <= MiB; row.bytes *= 2) {
        snprintf(name, sizeof name, "%s_%zu", stem, row.bytes);
        measure(job, row, sweep_repeat_us);
    }
}

void report_resources(Job &job, const char *registers_row, const char *stack_row, const void *kernel)
{
    cudaFuncAttributes used;
    BENCH_CUDA(cudaFuncGetAttributes(&used, kernel));
    if (bench_wanted(&job.filter, registers_row))
        bench_result(job.trial.pe, registers_row, job.trial.pes, used.numRegs, "registers", 0);
    if (bench_wanted(&job.filter, stack_row))
        bench_result(job.trial.pe, stack_row, job.trial.pes, (double)used.localSizeBytes, "B", 0);
}

/* Init is timed from the last PE's arrival, and through the first allocation, to which a library may put
 * off some of the work. A process gives one sample. */
void start(Job &job)
{
    Trial &t = job.trial;
    BENCH_CUDA(cudaSetDevice(0));
    BENCH_CUDA(cudaFree(nullptr));
    const double before = bench_now_us();
    nvshmem_init();
    job.board = (double *)allocate(sizeof *job.board);
    const double after = bench_now_us();

    t.pe = nvshmem_my_pe();
    t.pes = nvshmem_n_pes();
    t.flags = (uint64_t *)allocate(flag_count * flag_pitch * sizeof *t.flags);
    BENCH_CUDA(cudaMalloc(&t.tally, sizeof *t.tally));
    BENCH_CUDA(cudaStreamCreateWithFlags(&t.stream, cudaStreamNonBlocking));
    BENCH_CUDA(cudaEventCreate(&t.start));
    BENCH_CUDA(cudaEventCreate(&t.stop));
    if (bench_wanted(&job.filter, "init")) {
        const double arrival = largest(job, before);
        const double us = largest(job, after) - arrival;
        bench_result(t.pe, "init", t.pes, us / 1e3, "ms", largest(job, t.pe) != t.pes - 1);
    }
}

} // namespace bench

int main(int argc, char **argv)
{
    bench::Job job = {};
    job.filter = bench_filter_of(argc, argv);
    job.all_right = true;
    bench::start(job);
    bench::report_resources(job, "registers_p", "stack_p", (const void *)bench_probe_p);
    bench::report_resources(job, "registers_reduce", "stack_reduce", (const void *)bench_probe_reduce);
    for (const bench::Row &row : bench::rows)
        bench::measure(job, row, bench::row_repeat_us);
    for (const bench::Row &row : bench::sweeps)
        bench::sweep(job, row);
    bench::settle();
    nvshmem_free(job.trial.flags);
    nvshmem_free(job.board);
    nvshmem_finalize();
    return job.all_right ? 0 : 1;
}
