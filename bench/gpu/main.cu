/* The GPU benchmark's table of rows. It builds unchanged against Farside and against NVSHMEM, as one
 * translation unit because NVSHMEM's headers are slow to compile. */
#include "bare.cuh"
#include "measure.cuh"
#include "point_to_point.cuh"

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

constexpr Row thread_put_signal(const char *name, size_t bytes)
{
    return {name, bytes, for_pair | one_way, time_in_kernel<ThreadPingPong, 1, 2>, check_exchanged};
}

const Row rows[] = {
    {"signal", 8, for_pair | one_way, time_in_kernel<SignalPingPong<true>, 1, 2>, check_flags_exchanged},
    {"signal_24_flags", 8, for_pair | one_way, time_flag_by_flag, check_timed_flags},
    thread_put_signal("thread_put_signal_4B", 4),
    thread_put_signal("thread_put_signal_8B", 8),
    thread_put_signal("thread_put_signal_16B", 16),
    thread_put_signal("thread_put_signal_32B", 32),
    thread_put_signal("thread_put_signal_64B", 64),
    thread_put_signal("thread_put_signal_128B", 128),
    thread_put_signal("thread_put_signal_256B", 256),
    thread_put_signal("thread_put_signal_512B", 512),
    thread_put_signal("thread_put_signal_1KiB", KiB),
    thread_put_signal("thread_put_signal_2KiB", 2 * KiB),
    thread_put_signal("thread_put_signal_4KiB", 4 * KiB),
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
    {"block_iput_64", 64 * column_stride * sizeof(float), for_pair,
     time_in_kernel<BlockColumn, block_threads, 1>, check_column},
    {"bare_put_signal_8B", 8, for_pair | one_way, time_in_kernel<BarePingPong, block_threads, 2>,
     check_exchanged},
    {"bare_stores", MiB, for_pair | as_rate, time_in_kernel<BareStores, block_threads, 1>, check_sent<0, 0>},
    {"bare_barrier", 8, 0, by_every_block<BareBarrier>, check_arrivals},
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

    prepare(t);
    t.pe_pitch = (char *)nvshmem_ptr(t.flags, t.pes > 1) - (char *)nvshmem_ptr(t.flags, 0);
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
