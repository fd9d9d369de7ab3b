/* The pattern of NVIDIA's multi-GPU Jacobi sample: the stencil's kernel puts its edge rows, and what follows
 * it on the stream completes them. The stencil is a sum modulo a prime, so one stale halo spoils the result.
 */
#include "start.h"

#include <string>
#include <utility>

enum { SIDE = 32, WIDTH = 1024, ROWS = 1024, CELLS = (ROWS + 2) * WIDTH, PRIME = 1021, ITERATIONS = 200 };
enum Edges { BY_ELEMENT, BY_BLOCK };

static __device__ float stencil(const float *above, const float *row, const float *below, int x)
{
    return (int)(above[x] + 2 * below[x] + row[(x + 1) % WIDTH] + row[(x + WIDTH - 1) % WIDTH]) % PRIME;
}

/* Rows 1 to ROWS are this PE's own, and the grid is periodic. */
template <Edges edges>
static __global__ void __launch_bounds__(SIDE *SIDE)
    relax(float *__restrict__ to, const float *__restrict__ from, int top_pe, int bottom_pe, int iteration)
{
    const int left = blockIdx.x * SIDE, x = left + threadIdx.x, y = 1 + blockIdx.y * SIDE + threadIdx.y;
    const float *row = from + y * WIDTH;
    const float value = stencil(row - WIDTH, row, row + WIDTH, x);
    float *top_halo = to, *bottom_halo = to + (ROWS + 1) * WIDTH;
    if (y == 1 || y == ROWS)
        lag(iteration);
    to[y * WIDTH + x] = value;

    if (edges == BY_ELEMENT && y == 1)
        nvshmem_float_p(bottom_halo + x, value, top_pe);
    if (edges == BY_ELEMENT && y == ROWS)
        nvshmem_float_p(top_halo + x, value, bottom_pe);
    /* Another warp may have yet to write the row: there is no __syncthreads. */
    if (edges == BY_BLOCK && blockIdx.y == 0)
        nvshmemx_float_put_nbi_block(bottom_halo + left, to + WIDTH + left, SIDE, top_pe);
    if (edges == BY_BLOCK && blockIdx.y == gridDim.y - 1)
        nvshmemx_float_put_nbi_block(top_halo + left, to + ROWS * WIDTH + left, SIDE, bottom_pe);
}

static __global__ void sync_neighbours(uint64_t *signals, int top_pe, int bottom_pe, int iteration)
{
    nvshmem_quiet();
    nvshmemx_signal_op(&signals[0], iteration, NVSHMEM_SIGNAL_SET, top_pe);
    nvshmemx_signal_op(&signals[1], iteration, NVSHMEM_SIGNAL_SET, bottom_pe);
    nvshmem_uint64_wait_until_all(signals, 2, nullptr, NVSHMEM_CMP_GE, iteration);
}

/* These three have a block for each row. */
static __global__ void fill(float *grid, int first_row, int all_rows)
{
    const int y = (first_row + blockIdx.x + all_rows) % all_rows;
    grid[blockIdx.x * WIDTH + threadIdx.x] = word(y, 0, threadIdx.x * threadIdx.x) % PRIME;
}

static __global__ void relax_alone(float *to, const float *from)
{
    const int y = blockIdx.x, above = (y + gridDim.x - 1) % gridDim.x, below = (y + 1) % gridDim.x;
    to[y * WIDTH + threadIdx.x] =
        stencil(from + above * WIDTH, from + y * WIDTH, from + below * WIDTH, threadIdx.x);
}

static __global__ void compare(const float *got, const float *wanted, Tally *tally)
{
    const int at = blockIdx.x * WIDTH + threadIdx.x;
    EXPECT_EQ(tally, ITERATIONS, got[at], wanted[at]);
}

/* Returns this PE's rows of the whole solution. */
static const float *solve_alone()
{
    const int all_rows = ROWS * nvshmem_n_pes();
    float *from = private_zeros<float>(all_rows * WIDTH), *to = private_zeros<float>(all_rows * WIDTH);
    fill<<<all_rows, WIDTH>>>(from, 0, all_rows);
    for (int i = 0; i < ITERATIONS; i++, std::swap(to, from))
        relax_alone<<<all_rows, WIDTH>>>(to, from);
    finish_kernels();
    return from + nvshmem_my_pe() * ROWS * WIDTH;
}

/* With no signals, a barrier ends each iteration. Returns this PE's rows. */
static const float *solve(Edges edges, float *from, float *to, uint64_t *signals, cudaStream_t stream)
{
    const int top_pe = pe_after(-1), bottom_pe = pe_after(1);
    const auto kernel = edges == BY_BLOCK ? relax<BY_BLOCK> : relax<BY_ELEMENT>;
    nvshmem_barrier_all();
    fill<<<ROWS + 2, WIDTH>>>(from, nvshmem_my_pe() * ROWS - 1, ROWS * nvshmem_n_pes());
    if (signals)
        CUDA(cudaMemset(signals, 0, 2 * sizeof *signals));
    finish_kernels();
    nvshmem_barrier_all();

    for (int i = 1; i <= ITERATIONS; i++, std::swap(to, from)) {
        kernel<<<dim3(WIDTH / SIDE, ROWS / SIDE), dim3(SIDE, SIDE), 0, stream>>>(to, from, top_pe, bottom_pe,
                                                                                 i);
        if (signals)
            sync_neighbours<<<1, 1, 0, stream>>>(signals, top_pe, bottom_pe, i);
        else
            nvshmemx_barrier_all_on_stream(stream);
    }
    finish_kernels();
    return from + WIDTH;
}

int main(int argc, char **argv)
{
    select_gpu(start_mpi(&argc, &argv));
    /* The arrays fit only if init reads this, and takes none of it for itself. The others mean nothing here.
     */
    setenv("NVSHMEM_SYMMETRIC_SIZE", std::to_string(size_t(1.1 * 2 * CELLS * sizeof(float))).c_str(), 1);
    setenv("NVSHMEM_CUMEM_GRANULARITY", "2097152", 1);
    setenv("NVSHMEM_DISABLE_NCCL", "1", 1);
    start_nvshmem(MPI_COMM_WORLD);

    float *a = symmetric<float>(CELLS), *b = symmetric<float>(CELLS);
    uint64_t *signals = symmetric<uint64_t>(2);
    require_paths(a, argc, argv);
    Tally *tally = private_zeros<Tally>(1);
    const float *wanted = solve_alone();
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

    for (const Edges edges : {BY_ELEMENT, BY_BLOCK}) {
        compare<<<ROWS, WIDTH>>>(solve(edges, a, b, nullptr, stream), wanted, tally);
        require_none_wrong(tally, edges == BY_BLOCK ? "block puts and a barrier" : "p and a barrier");
        compare<<<ROWS, WIDTH>>>(solve(edges, a, b, signals, stream), wanted, tally);
        require_none_wrong(tally, edges == BY_BLOCK ? "block puts and signals" : "p and signals");
    }
    nvshmem_free(signals);
    nvshmem_free(b);
    nvshmem_free(a);
    nvshmem_finalize();
    MPI_Finalize();
    return 0;
}
