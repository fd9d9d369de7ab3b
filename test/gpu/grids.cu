/* Calls that a whole grid makes: transfers, collectives, a value from each thread, and a Cartesian halo. */
#include "kernel.h"
#include "test/common/cartesian.h"

#include <cooperative_groups.h>
#include <farside.h>

#define KERNEL static __global__ void __launch_bounds__(MOST_THREADS)

static __device__ unsigned my_rank()
{
    return (unsigned)cooperative_groups::this_grid().thread_rank();
}

static __device__ unsigned all_threads()
{
    return (unsigned)cooperative_groups::this_grid().size();
}

/* Writers go forwards and readers backwards, so that each reads what another block wrote. */
#define FORWARDS(i, count) for (unsigned i = my_rank(); i < (count); i += all_threads())
#define BACKWARDS(i, count) for (unsigned i = all_threads() - 1 - my_rank(); i < (count); i += all_threads())

/* The PEs differ in their grids. */
static dim3 any_grid(unsigned n)
{
    const dim3 grids[] = {{5}, {1}, {2, 3}, {2, 1, 2}};
    return grids[(n + job.me) % 4];
}

static __device__ int term(int round, int pe, unsigned i)
{
    return (int)(scramble((round * 64 + pe) * 1000003ULL + i) % 100000);
}

enum { MOST = 60000 };

KERNEL communicate(int *mine, int *received, uint64_t *signal, int first_round)
{
    const int me = nvshmem_my_pe(), pes = nvshmem_n_pes();
    for (int round = first_round; round < first_round + 12; round++) {
        const unsigned count = round / 6 % 2 ? MOST : 6;
        FORWARDS(i, count)
            mine[i] = term(round, me, i);
        if (round % 6 == 0) {
            nvshmemx_int_put_signal_grid(received, mine, count, signal, round + 1, NVSHMEM_SIGNAL_SET,
                                         pe_after(1));
            nvshmem_signal_wait_until(signal, NVSHMEM_CMP_EQ, round + 1);
        } else if (round % 6 == 1) {
            nvshmemx_sync_all_grid();
            nvshmemx_int_get_nbi_grid(received, mine, count, pe_after(-1));
            nvshmemx_quiet_grid();
        } else if (round % 6 == 2) {
            nvshmemx_int_ibput_grid(received, mine, count / 6, count / 6, count / 6, 6, pe_after(1));
            nvshmemx_barrier_all_grid();
        } else if (round % 6 == 3) {
            nvshmemx_putmem_grid(received, mine, count * sizeof(int), pe_after(1));
            nvshmemx_barrier_grid(NVSHMEM_TEAM_WORLD);
        } else if (round % 6 == 4) {
            nvshmemx_int_broadcast_grid(NVSHMEM_TEAM_WORLD, received, mine, count, pes - 1);
        } else {
            nvshmemx_int_sum_reduce_grid(NVSHMEM_TEAM_WORLD, received, mine, count);
        }
        BACKWARDS(i, count) {
            int wanted = term(round, round % 6 < 4 ? pe_after(-1) : pes - 1, i);
            for (int pe = 0; round % 6 == 5 && pe < pes - 1; pe++)
                wanted += term(round, pe, i);
            EXPECT_EQ(received[i], wanted, round);
        }
        cooperative_groups::this_grid().sync(); /* which shares its counter with Farside's */
        nvshmemx_sync_all_grid();
    }
}

GPU_CHECK(grids, transfer_and_run_collectives)
{
    const Symmetric<int> mine(MOST), received(MOST);
    const Symmetric<uint64_t> signal(1);
    for (unsigned n = 0; n < shapes.size(); n++) {
        doing("blocks of %s", describe(shapes[n]).c_str());
        launch<int *, int *, uint64_t *, int>(communicate, any_grid(n), shapes[n], mine, received, signal,
                                              12 * n);
    }
}

KERNEL reduce_values()
{
    const long long me = nvshmem_my_pe(), pes = nvshmem_n_pes(), threads = all_threads();
    for (int round = 0; round < 3; round++) {
        const long long ranks = threads * (threads - 1) / 2;
        EXPECT_EQ(farside_double_sum_grid(NVSHMEM_TEAM_WORLD, my_rank() + me + round),
                  pes * (ranks + threads * round) + threads * pes * (pes - 1) / 2, round);
        EXPECT_EQ(farside_int_min_grid(NVSHMEM_TEAM_WORLD, -(int)(my_rank() + me)), 2 - threads - pes, round);
    }
}

GPU_CHECK(grids, reduce_a_value_from_each_thread)
{
    int most = 0;
    for (const dim3 shape : shapes)
        launch(reduce_values, dim3(3, 2), shape);
    CHECK(nvshmemx_collective_launch_query_gridsize((const void *)reduce_values, 32, nullptr, 0, &most) == 0);
    if (job.n_pes == 1) /* more blocks than a team has partial results */
        launch(reduce_values, most, 32);
}

KERNEL exchange(farside_cartesian_t *halo, unsigned char *array)
{
    farside_cartesian_wait(halo, farside_cartesian_start(halo, array), array);
}

/* The last shape is too large for packets. */
GPU_CHECK(grids, fill_the_ghost_cells)
{
    for (unsigned n = 0; n <= 8; n++) {
        const farside_cartesian_shape_t large = {NVSHMEM_TEAM_WORLD,
                                                 {job.n_pes, 1, 1},
                                                 {1, 1, 1},
                                                 FARSIDE_CORNERS,
                                                 {2 + (size_t)job.me, 130, 130},
                                                 {1, 1, 1},
                                                 1};
        const farside_cartesian_shape_t shape =
            n == 8 ? large : any_cartesian(n, NVSHMEM_TEAM_WORLD, job.n_pes, job.me, 7);
        farside_cartesian_t *halo = farside_cartesian_create(&shape, nvshmem_calloc);
        Bytes before(cartesian_bytes(&shape)), after(before.size());
        const Ordinary<unsigned char> array(before.size());
        CHECK(halo);
        for (uint64_t round = 1; round <= 5; round++) {
            doing("shape %u, round %d", n, (int)round);
            for (size_t at = 0; at < before.size(); at++)
                before[at] = cartesian_byte(&shape, job.me, round, at, false),
                after[at] = cartesian_byte(&shape, job.me, round, at, true);
            copy(array, before.data(), before.size());
            launch<farside_cartesian_t *, unsigned char *>(exchange, any_grid(n), shapes[n % shapes.size()],
                                                           halo, array);
            expect_memory(array, after);
        }
        farside_cartesian_destroy(halo);
    }
}

KERNEL move_blocks(float *dest, const float *source, size_t length, nvshmemx_qp_handle_t qp)
{
    nvshmemx_float_ibput_block(dest, source, length + 3, length + 1, length, 5, pe_after(1));
    nvshmemx_qp_float_put_nbi_block(dest + length, source, 1, pe_after(1), qp);
    nvshmemx_qp_quiet_block(NVSHMEMX_PE_ALL, &qp, 1);
}

GPU_CHECK(grids, blocks_move_from_kernels_streams_and_the_host)
{
    enum { ROOM = 6000 };
    const Symmetric<float> dest(ROOM), source(ROOM), back(ROOM);
    std::vector<float> values(ROOM), on_host(ROOM);
    nvshmemx_qp_handle_t *handles;
    CHECK(nvshmemx_qp_create(2, &handles) == 0);
    for (unsigned i = 0; i < ROOM; i++)
        values[i] = (float)(i + 1);
    copy(source, values.data(), sizeof(float[ROOM]));
    for (const size_t length : {1, 7, 64, 1001}) {
        move_blocks<<<1, 96>>>(dest, source, length, handles[1]);
        finish();
        nvshmem_barrier_all();
        nvshmemx_float_ibget_on_stream(back, dest, length + 1, length + 3, length + 1, 5, job.next, 0);
        nvshmem_float_ibget(on_host.data(), dest, length + 1, length + 3, length + 1, 5, job.next);
        finish();
        const std::vector<float> got = download<float>(back, ROOM);
        for (size_t i = 0; i < 5 * (length + 1); i++) {
            const float wanted = i == length ? 1 : i % (length + 1) == length ? 0 : values[i];
            EXPECT_EQ(got[i], wanted, i), EXPECT_EQ(on_host[i], wanted, i);
        }
        nvshmem_barrier_all();
        fill(dest, 0, sizeof(float[ROOM]));
        nvshmem_barrier_all();
    }
    free(handles);
}

/* As a grid does whose job fails while some of its blocks wait. */
KERNEL leave_a_round_unfinished()
{
#ifdef __CUDA_ARCH__
    if (blockIdx.x == 1)
        EXPECT_EQ(atomicAdd(fs_grid_counter(), 1) % FS_GRID_ROUND, 0, 0);
#endif
}

GPU_CHECK(grids, start_from_a_clean_counter)
{
    for (int n = 0; n < 300; n++)
        launch(leave_a_round_unfinished, 2, 1);
}
