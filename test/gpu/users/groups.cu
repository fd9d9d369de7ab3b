/* Two unpromised things that programs depend on, and that the five codes' patterns leave out: a group's call
 * synchronises it on exit too, and PEs that pass different starts to one split get disjoint teams. */
#include "check.h"

enum { THREADS = 96, WARP = 32, ROUNDS = 100 };

/* With no sync of its own, each thread reads what another one fetched, and spoils what another one sent. */
template <int GROUP> static __global__ void put_and_get_back(int *remote, int *local, int pe, Tally *tally)
{
    const int first = threadIdx.x / GROUP * GROUP, other = first + GROUP - 1 - threadIdx.x % GROUP;
    for (int round = 1; round <= ROUNDS; round++) {
        spin_for(threadIdx.x == round % THREADS ? 20 : 0);
        local[other] = word(round, pe, other);
        if (GROUP == WARP)
            nvshmemx_int_put_warp(remote + first, local + first, GROUP, pe);
        else
            nvshmemx_int_put_block(remote, local, GROUP, pe);
        local[other] = 0;
        nvshmem_quiet();
        if (GROUP == WARP)
            nvshmemx_int_get_warp(local + first, remote + first, GROUP, pe);
        else
            nvshmemx_int_get_block(local, remote, GROUP, pe);
        EXPECT_EQ(tally, round, local[other], word(round, pe, other));
    }
}

static __global__ void gather_members(nvshmem_team_t team, int *members, int start, int stride, Tally *tally)
{
    int *me = members + nvshmem_n_pes();
    *me = nvshmem_my_pe();
    nvshmem_int_fcollect(team, members, me, 1);
    for (int i = 0; i < nvshmem_team_n_pes(team); i++)
        EXPECT_EQ(tally, stride, members[i], start + i * stride);
}

static void split(int start, int stride, int size, int *members, Tally *tally)
{
    nvshmem_team_t team;
    CHECK(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, start, stride, size, nullptr, 0, &team) == 0);
    CHECK(nvshmem_team_n_pes(team) == size && start + nvshmem_team_my_pe(team) * stride == nvshmem_my_pe());
    gather_members<<<1, 1>>>(team, members, start, stride, tally);
    require_none_wrong(tally, "teams");
    nvshmem_team_destroy(team);
}

int main(int argc, char **argv)
{
    nvshmem_init();
    select_gpu(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE));
    const int me = nvshmem_my_pe(), pes = nvshmem_n_pes();
    int *remote = symmetric<int>(THREADS), *local = symmetric<int>(THREADS),
        *members = symmetric<int>(pes + 1);
    Tally *tally = private_zeros<Tally>(1);
    require_paths(remote, argc, argv);
    CHECK(pes % 2 == 0);

    put_and_get_back<WARP><<<1, THREADS>>>(remote, local, pe_after(1), tally);
    require_none_wrong(tally, "warps");
    put_and_get_back<THREADS><<<1, THREADS>>>(remote, local, pe_after(1), tally);
    require_none_wrong(tally, "blocks");
    split(me - me % 2, 1, 2, members, tally);
    split(me % 2, 2, pes / 2, members, tally);
    nvshmem_finalize();
    return 0;
}
