/* No PE leaves a barrier or a sync early, however late the others come. */
#include "kernel.h"

#include <unistd.h>

/* Another team than the world, where there is one with all PEs. */
static __host__ __device__ nvshmem_team_t everyone()
{
    return nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE) == nvshmem_n_pes() ? NVSHMEMX_TEAM_NODE
                                                                     : NVSHMEM_TEAM_WORLD;
}

/* The four calls in turn. Unlike a barrier, a sync needs a quiet before it. */
#define MEET(P, F, ALONE, TAIL)                    \
    if (round % 4 >= 2)                            \
        P##_quiet##F(ALONE);                       \
    if (round % 4 == 0)                            \
        P##_barrier_all##F(ALONE);                 \
    else if (round % 4 == 1)                       \
        P##_barrier##F(NVSHMEM_TEAM_WORLD TAIL()); \
    else if (round % 4 == 2)                       \
        P##_sync_all##F(ALONE);                    \
    else                                           \
        P##_team_sync##F(everyone() TAIL())

/* Two rows of marks, since a PE may write the next round's while another still reads this one's. */
static __host__ __device__ int *row_of(int *marks, int round)
{
    return marks + round % 2 * nvshmem_n_pes();
}

static __device__ void leave_marks(int *marks, int round, Group group)
{
    const int me = nvshmem_my_pe();
    for (int pe = group.size - 1 - group.rank; pe < nvshmem_n_pes(); pe += group.size) {
        const uint64_t rng = scramble((uint64_t)round << 32 | me << 16 | pe);
        if (rng % 64 == 0)
            spin_for((rng >> 32) % 20000);
        nvshmem_int_p(row_of(marks, round) + me, round, pe);
    }
}

static __device__ void expect_marks(int *marks, int round, Group group)
{
    for (int pe = group.rank; pe < nvshmem_n_pes(); pe += group.size)
        EXPECT_EQ(row_of(marks, round)[pe], round, pe);
}

template <Form form> static __global__ void meet_often(int *marks, int rounds)
{
    for (int round = 1; is_caller(form) && round <= rounds; round++) {
        leave_marks(marks, round, group_of(form));
        if constexpr (form == THREAD) {
            MEET(nvshmem, , , NO_STREAM);
        } else if constexpr (form == WARP) {
            MEET(nvshmemx, _warp, , NO_STREAM);
        } else {
            MEET(nvshmemx, _block, , NO_STREAM);
        }
        expect_marks(marks, round, group_of(form));
    }
}

template <Form form> static void try_kernel()
{
    const Symmetric<int> marks(2 * job.n_pes);
    const dim3 shape = shapes[(job.me + job.n_pes) % shapes.size()];
    doing("block %s", describe(shape).c_str());
    meet_often<form><<<1, shape>>>(marks, repeats(10000, 8));
    finish();
}

GPU_CHECK(barriers, by_thread)
{
    try_kernel<THREAD>();
}

GPU_CHECK(barriers, by_warp)
{
    try_kernel<WARP>();
}

GPU_CHECK(barriers, by_block)
{
    try_kernel<BLOCK>();
}

static __global__ void between_meetings(int *marks, int round)
{
    expect_marks(marks, round - 1, group_of(BLOCK));
    leave_marks(marks, round, group_of(BLOCK));
}

GPU_CHECK(barriers, on_a_stream)
{
    const Symmetric<int> marks(2 * job.n_pes);
    const cudaStream_t stream = job.streams[0];
    for (int round = 1; round <= repeats(2000, 8); round++) {
        between_meetings<<<1, 32, 0, stream>>>(marks, round);
        MEET(nvshmemx, _on_stream, stream, AND_STREAM);
    }
    finish();
}

GPU_CHECK(barriers, from_the_host)
{
    const Symmetric<int> marks(2 * job.n_pes);
    for (int round = 1; round <= scaled(100, 4); round++) {
        if (round % job.n_pes == job.me)
            usleep(100);
        for (int pe = 0; pe < job.n_pes; pe++)
            nvshmem_int_p(row_of(marks, round) + job.me, round, pe);
        MEET(nvshmem, , , NO_STREAM);
        const std::vector<int> row = download(row_of(marks, round), job.n_pes);
        for (int pe = 0; pe < job.n_pes; pe++)
            EXPECT_EQ(row[pe], round, pe);
    }
}
