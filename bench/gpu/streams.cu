/* Times and checks the stream collectives, and grouped sends and receives, of Farside or of NCCL.
 *
 * A row is named BUFFERS_OPERATION_SIZE, as in heap_allreduce_16KiB. The size is that of the larger buffer.
 */
#include "../rows.h"
#include "streams_library.h"

#include <algorithm>
#include <stdint.h>

namespace bench
{

constexpr size_t KiB = 1024, MiB = KiB * KiB, largest_bytes = 64 * MiB;
constexpr unsigned row_limit_seconds = 15, block_threads = 256, most_blocks = 1024;
constexpr double repeat_us = 1500, most_calls = 200;
constexpr int root = 0, warm_up_calls = 3;

enum Operation { ALLREDUCE, ALLGATHER, REDUCE_SCATTER, ALLTOALL, BROADCAST, REDUCE, RING, PAIRS, OPERATIONS };
const char *const operation_names[OPERATIONS] = {"allreduce", "allgather", "reduce_scatter", "alltoall",
                                                 "broadcast", "reduce",    "ring",           "pairs"};

enum Memory { MALLOC, HEAP, MEMORIES };
const char *const memory_names[MEMORIES] = {"malloc", "heap"};

enum Launch { FROM_GRAPH, ONE_BY_ONE };

/* One call's arguments, and the data that it moves. Elements are bfloat16, held as their bits. */
struct Call {
    Operation operation;
    unsigned rank, ranks;
    unsigned count, share; /* the elements of the larger buffer, and one rank's part of them */
    unsigned seed;
    uint16_t *source, *dest;

    /* Less than 256 / ranks, so that any order of addition is exact. */
    __device__ unsigned value(unsigned owner, unsigned index) const
    {
        unsigned hash = index * 2654435761U + (seed * ranks + owner) * 2246822519U;
        hash = (hash ^ hash >> 15) * 3266489917U;
        return __umulhi(hash, 256 / ranks);
    }

    __device__ unsigned total(unsigned index) const
    {
        unsigned result = 0;
        for (unsigned owner = 0; owner < ranks; owner++)
            result += value(owner, index);
        return result;
    }

    __device__ unsigned dest_count() const
    {
        if (operation == REDUCE && rank != root)
            return 0;
        return operation == REDUCE_SCATTER ? share : count;
    }

    __device__ unsigned expected(unsigned index) const
    {
        switch (operation) {
        case ALLREDUCE:
        case REDUCE:
            return total(index);
        case ALLGATHER:
            return value(index / share, index % share);
        case REDUCE_SCATTER:
            return total(rank * share + index);
        case BROADCAST:
            return value(root, index);
        case RING:
            return value((rank + ranks - 1) % ranks, index);
        default: /* ALLTOALL and PAIRS */
            return value(index / share, rank * share + index % share);
        }
    }
};

__device__ uint16_t bits_of(unsigned value)
{
    return (uint16_t)(__float_as_uint((float)value) >> 16);
}

/* Fills source, and poisons dest with NaNs. */
__global__ void fill(Call call)
{
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < call.count; i += gridDim.x * blockDim.x) {
        call.source[i] = bits_of(call.value(call.rank, i));
        call.dest[i] = 0xffff;
    }
}

__global__ void count_wrong(Call call, unsigned *wrong)
{
    const unsigned count = call.dest_count();
    unsigned found = 0;
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        found += call.dest[i] != bits_of(call.expected(i));
    if (found)
        atomicAdd(wrong, found);
}

struct Job {
    Library library;
    int rank, ranks;
    bench_filter filter;
    cudaStream_t stream;
    cudaEvent_t events[BENCH_REPEATS + 1];
    uint16_t *sources[MEMORIES], *dests[MEMORIES]; /* allocated by the first row that needs them */
    unsigned *wrong;                               /* on the GPU */
    unsigned seed;
    bool all_right;
};

void enqueue(const Job &job, const Call &c)
{
    const auto world = job.library.world;
    const cudaStream_t stream = job.stream;
    const auto exchange = [&](unsigned to, unsigned from, const uint16_t *source, uint16_t *dest,
                              size_t count) {
        BENCH_CALL(farside_send, ncclSend, source, count, bfloat16, (int)to, world, stream);
        BENCH_CALL(farside_recv, ncclRecv, dest, count, bfloat16, (int)from, world, stream);
    };
    switch (c.operation) {
    case ALLREDUCE:
        return BENCH_CALL(farside_allreduce, ncclAllReduce, c.source, c.dest, c.count, bfloat16, sum, world,
                          stream);
    case ALLGATHER:
        return BENCH_CALL(farside_allgather, ncclAllGather, c.source, c.dest, c.share, bfloat16, world,
                          stream);
    case REDUCE_SCATTER:
        return BENCH_CALL(farside_reduce_scatter, ncclReduceScatter, c.source, c.dest, c.share, bfloat16, sum,
                          world, stream);
    case ALLTOALL:
        return BENCH_CALL(farside_alltoall, ncclAlltoAll, c.source, c.dest, c.share, bfloat16, world, stream);
    case BROADCAST:
        return BENCH_CALL(farside_broadcast, ncclBroadcast, c.source, c.dest, c.count, bfloat16, root, world,
                          stream);
    case REDUCE:
        return BENCH_CALL(farside_reduce, ncclReduce, c.source, c.dest, c.count, bfloat16, sum, root, world,
                          stream);
    default: /* RING and PAIRS */
        BENCH_CALL(farside_group_start, ncclGroupStart, );
        if (c.operation == RING)
            exchange((c.rank + 1) % c.ranks, (c.rank + c.ranks - 1) % c.ranks, c.source, c.dest, c.count);
        else
            for (unsigned peer = 0; peer < c.ranks; peer++)
                exchange(peer, peer, c.source + peer * c.share, c.dest + peer * c.share, c.share);
        BENCH_CALL(farside_group_end, ncclGroupEnd, );
    }
}

/* Runs passes back to back on fresh data, and checks the result. The first pass is not timed: it brings the
 * ranks into step. `us` receives the slowest rank's time for each of the `repeats` that follow. */
template <class Pass> void time_passes(Job &job, Call call, Pass pass, int repeats, double *us)
{
    const unsigned blocks = std::min(call.count / block_threads + 1, most_blocks);
    call.seed = ++job.seed;
    fill<<<blocks, block_threads, 0, job.stream>>>(call);
    BENCH_CUDA(cudaGetLastError());
    BENCH_CUDA(cudaStreamSynchronize(job.stream));
    MPI_Barrier(MPI_COMM_WORLD);

    for (int i = 0; i <= repeats; i++) {
        pass();
        BENCH_CUDA(cudaEventRecord(job.events[i], job.stream));
    }
    BENCH_CUDA(cudaStreamSynchronize(job.stream));
    for (int i = 0; i < repeats; i++) {
        float ms = 0;
        BENCH_CUDA(cudaEventElapsedTime(&ms, job.events[i], job.events[i + 1]));
        us[i] = ms * 1e3;
    }
    MPI_Allreduce(MPI_IN_PLACE, us, repeats, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);

    count_wrong<<<blocks, block_threads, 0, job.stream>>>(call, job.wrong);
    BENCH_CUDA(cudaGetLastError());
    BENCH_CUDA(cudaStreamSynchronize(job.stream));
}

/* The median time of one call, in microseconds. */
double time_call(Job &job, const Call &call, Launch launch)
{
    /* The warm-up lets the library connect outside a capture, and finds how many calls fill a repeat. */
    double us[BENCH_REPEATS];
    time_passes(
        job, call, [&] { enqueue(job, call); }, warm_up_calls, us);
    const int calls = (int)std::min(repeat_us / *std::min_element(us, us + warm_up_calls) + 1, most_calls);
    const auto enqueue_all = [&] {
        for (int i = 0; i < calls; i++)
            enqueue(job, call);
    };

    if (launch == ONE_BY_ONE) {
        time_passes(job, call, enqueue_all, BENCH_REPEATS, us);
    } else {
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        BENCH_CUDA(cudaStreamBeginCapture(job.stream, cudaStreamCaptureModeThreadLocal));
        enqueue_all();
        BENCH_CUDA(cudaStreamEndCapture(job.stream, &graph));
        BENCH_CUDA(cudaGraphInstantiateWithFlags(&executable, graph, 0));
        const auto replay = [&] { BENCH_CUDA(cudaGraphLaunch(executable, job.stream)); };
        time_passes(job, call, replay, BENCH_REPEATS, us);
        BENCH_CUDA(cudaGraphExecDestroy(executable));
        BENCH_CUDA(cudaGraphDestroy(graph));
    }
    return bench_median(us) / calls;
}

uint16_t *allocate(Job &job, Memory memory)
{
    void *buffer = nullptr;
    if (memory == HEAP)
        buffer = job.library.allocate_symmetric(largest_bytes);
    else
        BENCH_CUDA(cudaMalloc(&buffer, largest_bytes));
    return (uint16_t *)buffer;
}

void measure(Job &job, const char *row, Memory memory, Operation operation, size_t bytes, Launch launch)
{
    bench_start(job.rank, row);
    alarm(row_limit_seconds); /* a row that hangs ends the job */
    if (!job.sources[memory]) {
        job.sources[memory] = allocate(job, memory);
        job.dests[memory] = allocate(job, memory);
    }
    const unsigned ranks = (unsigned)job.ranks, share = (unsigned)(bytes / sizeof(uint16_t)) / ranks;
    const Call call = {operation,           (unsigned)job.rank, ranks, share * ranks, share, 0,
                       job.sources[memory], job.dests[memory]};
    BENCH_CUDA(cudaMemsetAsync(job.wrong, 0, sizeof *job.wrong, job.stream));
    const double us = time_call(job, call, launch);

    unsigned wrong = 0;
    BENCH_CUDA(cudaMemcpyAsync(&wrong, job.wrong, sizeof wrong, cudaMemcpyDeviceToHost, job.stream));
    BENCH_CUDA(cudaStreamSynchronize(job.stream));
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_UNSIGNED, MPI_MAX, MPI_COMM_WORLD);
    bench_result(job.rank, row, job.ranks, us, "us", wrong);
    job.all_right &= wrong == 0;
}

/* Measures the wanted rows of one operation and size. */
void measure_rows(Job &job, const char *prefix, int operation, size_t bytes, Launch launch)
{
    for (const Memory memory : {MALLOC, HEAP}) {
        char row[64];
        snprintf(row, sizeof row, "%s%s_%s%s_%g%s", prefix, memory_names[memory],
                 launch == ONE_BY_ONE ? "launched_" : "", operation_names[operation],
                 (double)bytes / (bytes < MiB ? KiB : MiB), bytes < MiB ? "KiB" : "MiB");
        if (bench_wanted(&job.filter, row))
            measure(job, row, memory, (Operation)operation, bytes, launch);
    }
}

void measure_all(Job &job)
{
    /* These come first, since a library may add work to each launch once it has been captured. */
    for (int operation = 0; operation <= ALLTOALL; operation++)
        measure_rows(job, "", operation, KiB, ONE_BY_ONE);
    for (int operation = 0; operation < OPERATIONS; operation++)
        for (size_t bytes = KiB; bytes <= largest_bytes; bytes *= 16)
            measure_rows(job, "", operation, bytes, FROM_GRAPH);
    for (int operation = 0; operation < OPERATIONS; operation++)
        for (size_t bytes = KiB; bytes <= largest_bytes; bytes *= 2) {
            measure_rows(job, "sweep_", operation, bytes, FROM_GRAPH);
            if (bytes < largest_bytes)
                measure_rows(job, "sweep_", operation, bytes + bytes / 2, FROM_GRAPH);
        }
}

void start(Job &job)
{
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.ranks);
    if (job.ranks < 2 || job.ranks > 128)
        fail("streams", "the job must have 2 to 128 ranks");
    BENCH_CUDA(cudaSetDevice(0));
    BENCH_CUDA(cudaFree(nullptr)); /* makes the context */
    job.library.start(job.rank, job.ranks);
    BENCH_CUDA(cudaStreamCreateWithFlags(&job.stream, cudaStreamNonBlocking));
    for (cudaEvent_t &event : job.events)
        BENCH_CUDA(cudaEventCreate(&event));
    BENCH_CUDA(cudaMalloc(&job.wrong, sizeof *job.wrong));
}

} // namespace bench

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    bench::Job job = {};
    job.filter = bench_filter_of(argc, argv);
    job.all_right = true;
    bench::start(job);
    bench::measure_all(job);
    alarm(bench::row_limit_seconds);
    job.library.stop();
    MPI_Finalize();
    return job.all_right ? 0 : 1;
}
