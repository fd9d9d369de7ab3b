/* A Jacobi solver in one persistent kernel, which computes, puts its halos into its neighbours, signals,
 * waits and sums the residual without returning to the CPU. jacobi.h describes the problem. The same source
 * builds against NVSHMEM.
 *
 *   farside-run -n 4 jacobi-gpu [SIZE [ITERATIONS]] */
#include "jacobi.h"

#include <algorithm>
#include <cooperative_groups.h>
#include <nvshmem.h>
#include <nvshmemx.h>
#include <unistd.h>

#define CUDA(call) require((call), #call)

constexpr int THREADS = 256, CELLS_PER_THREAD = 4;
constexpr double NOT_YET = -1;

/* The symmetric variables. Like the grids, the signals alternate between even and odd iterations. */
struct mailbox {
    uint64_t from_above[2], from_below[2];
    double my_squares[REPORTS], squares[REPORTS];
    double my_error, error;
};

/* Block 0 updates the first and last row and trades them for the neighbours'. No barrier is needed: a
 * neighbour overwrites a halo only after it has our next signal, and by then these rows have read it. */
__device__ double exchange_edges(const strip &s, double *to, const double *from, mailbox *mail, int iteration)
{
    const int turn = iteration % 2, last_row = s.rows * s.width;
    double squares = 0;
    for (int x = 1 + threadIdx.x; x <= s.size; x += THREADS) {
        if (s.rows > 0)
            squares += relax(to, from, s.width, s.width + x);
        if (s.rows > 1)
            squares += relax(to, from, s.width, last_row + x);
    }
    __syncthreads();

    if (s.above != NOBODY)
        nvshmemx_double_put_signal_block(to + (s.above_rows + 1) * s.width, to + s.width, s.width,
                                         &mail->from_below[turn], iteration, NVSHMEM_SIGNAL_SET, s.above);
    if (s.below != NOBODY)
        nvshmemx_double_put_signal_block(to, to + last_row, s.width, &mail->from_above[turn], iteration,
                                         NVSHMEM_SIGNAL_SET, s.below);
    if (threadIdx.x == 0 && s.above != NOBODY)
        nvshmem_signal_wait_until(&mail->from_above[turn], NVSHMEM_CMP_GE, iteration);
    if (threadIdx.x == 0 && s.below != NOBODY)
        nvshmem_signal_wait_until(&mail->from_below[turn], NVSHMEM_CMP_GE, iteration);
    return squares;
}

/* Meanwhile the other blocks update the rows between. */
__device__ double relax_interior(const strip &s, double *to, const double *from)
{
    const int cells = (s.rows - 2) * s.size, threads = (gridDim.x - 1) * THREADS;
    double squares = 0;
    for (int i = (blockIdx.x - 1) * THREADS + threadIdx.x; i < cells; i += threads)
        squares += relax(to, from, s.width, (2 + i / s.size) * s.width + 1 + i % s.size);
    return squares;
}

__device__ void add_by_warp(double *sum, double value)
{
    for (int distance = 16; distance > 0; distance /= 2)
        value += __shfl_down_sync(~0U, value, distance);
    if (threadIdx.x % 32 == 0)
        atomicAdd(sum, value);
}

__global__ void solve(strip s, double *even, double *odd, mailbox *mail, volatile double *progress)
{
    for (int iteration = 1, report = 0; iteration <= s.iterations; iteration++) {
        double *to = iteration % 2 ? odd : even;
        const double *from = iteration % 2 ? even : odd;
        const double squares =
            blockIdx.x == 0 ? exchange_edges(s, to, from, mail, iteration) : relax_interior(s, to, from);
        const bool reporting = reports_after(&s, iteration);
        if (reporting)
            add_by_warp(&mail->my_squares[report], squares);
        cooperative_groups::this_grid().sync();

        if (reporting && blockIdx.x == 0) {
            nvshmemx_double_sum_reduce_block(NVSHMEM_TEAM_WORLD, &mail->squares[report],
                                             &mail->my_squares[report], 1);
            __syncthreads();
            if (threadIdx.x == 0)
                progress[report] = mail->squares[report];
        }
        report += reporting;
    }
}

static void require(cudaError_t error, const char *call)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "jacobi: PE %d: %s: %s\n", nvshmem_my_pe(), call, cudaGetErrorString(error));
        exit(1);
    }
}

/* A kernel's printf shows only when the kernel ends, so the CPU watches pinned memory instead. */
static void show_progress(const strip &s, const volatile double *progress, cudaEvent_t end)
{
    for (int report = 0; report * s.period < s.iterations; report++) {
        while (progress[report] == NOT_YET && cudaEventQuery(end) == cudaErrorNotReady)
            usleep(1000);
        if (progress[report] != NOT_YET)
            print_progress(std::min((report + 1) * s.period, s.iterations), progress[report]);
    }
}

/* Runs the kernel, and returns the seconds that it took. */
static double run(strip s, double *even, double *odd, mailbox *mail)
{
    double *progress;
    cudaStream_t stream;
    cudaEvent_t start, end;
    CUDA(cudaMallocHost(&progress, REPORTS * sizeof(double)));
    std::fill(progress, progress + REPORTS, NOT_YET);
    CUDA(cudaStreamCreate(&stream));
    CUDA(cudaEventCreate(&start));
    CUDA(cudaEventCreate(&end));

    /* The blocks wait for each other, so all must be resident at once. Collective launch sees to that. */
    strip task = s;
    void *arguments[] = {&task, &even, &odd, &mail, &progress};
    int most_blocks = 0;
    int failed =
        nvshmemx_collective_launch_query_gridsize((const void *)solve, THREADS, arguments, 0, &most_blocks);
    const int blocks = std::max(2, std::min(most_blocks, 2 + s.rows * s.size / (THREADS * CELLS_PER_THREAD)));
    for (const int iterations : {0, s.iterations}) { /* the first launch is slow, and is not timed */
        task.iterations = iterations;
        CUDA(cudaDeviceSynchronize());
        nvshmem_barrier_all(); /* every PE's grids are filled */
        CUDA(cudaEventRecord(start, stream));
        if (!failed)
            failed = nvshmemx_collective_launch((const void *)solve, blocks, THREADS, arguments, 0, stream);
    }
    if (failed) {
        fprintf(stderr, "jacobi: PE %d: cannot launch %d blocks: error %d\n", nvshmem_my_pe(), blocks,
                failed);
        exit(1);
    }
    CUDA(cudaEventRecord(end, stream));
    if (nvshmem_my_pe() == 0)
        show_progress(s, progress, end);
    CUDA(cudaStreamSynchronize(stream));

    float milliseconds;
    CUDA(cudaEventElapsedTime(&milliseconds, start, end));
    CUDA(cudaEventDestroy(start));
    CUDA(cudaEventDestroy(end));
    CUDA(cudaStreamDestroy(stream));
    CUDA(cudaFreeHost(progress));
    return milliseconds / 1e3;
}

/* The largest error on any PE. */
static double check(const strip &s, const double *grid, mailbox *mail)
{
    double *solved = allocate(s.cells), squares;
    CUDA(cudaMemcpy(solved, grid, s.cells * sizeof(double), cudaMemcpyDeviceToHost));
    CUDA(cudaMemcpy(&squares, &mail->squares[(s.iterations - 1) / s.period], sizeof squares,
                    cudaMemcpyDeviceToHost));
    double error = serial_error(&s, solved, squares);
    free(solved);

    CUDA(cudaMemcpy(&mail->my_error, &error, sizeof error, cudaMemcpyHostToDevice));
    CUDA(cudaDeviceSynchronize());
    nvshmem_double_max_reduce(NVSHMEM_TEAM_WORLD, &mail->error, &mail->my_error, 1);
    CUDA(cudaMemcpy(&error, &mail->error, sizeof error, cudaMemcpyDeviceToHost));
    return error;
}

int main(int argc, char **argv)
{
    nvshmem_init();
    const int pe = nvshmem_my_pe();
    strip s;
    if (!plan_strip(argc, argv, pe, nvshmem_n_pes(), &s)) {
        nvshmem_finalize();
        return 2;
    }
    int gpus = 0; /* if there is none, the first allocation says so */
    if (cudaGetDeviceCount(&gpus) == cudaSuccess && gpus > 0)
        CUDA(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus));

    const size_t bytes = s.cells * sizeof(double);
    double *even = (double *)nvshmem_malloc(bytes), *odd = (double *)nvshmem_malloc(bytes);
    mailbox *mail = (mailbox *)nvshmem_calloc(1, sizeof(mailbox));
    if (!even || !odd || !mail) {
        if (pe == 0)
            fprintf(stderr, "jacobi: no GPU memory for %d cells. Give a smaller SIZE.\n", s.cells);
        nvshmem_finalize();
        return 1;
    }
    double *initial = allocate(s.cells);
    fill(initial, s.width, s.first, s.rows + 2);
    CUDA(cudaMemcpy(even, initial, bytes, cudaMemcpyHostToDevice));
    CUDA(cudaMemcpy(odd, initial, bytes, cudaMemcpyHostToDevice));
    free(initial);
    if (pe == 0)
        print_problem(&s, nvshmem_n_pes(), "the GPU");

    const double seconds = run(s, even, odd, mail);
    const int status = conclude(&s, pe, check(s, s.iterations % 2 ? odd : even, mail), seconds);
    nvshmem_free(mail);
    nvshmem_free(odd);
    nvshmem_free(even);
    nvshmem_finalize();
    return status;
}
