/* What collectives promise beyond the right sum: equal bits, wide accumulation, a root that cannot overrun
 * the others, counts for each peer, and a log of the algorithm. */
#include "check.h"

#include <farside.h>
#include <math.h>
#include <unistd.h>

JOB(every_pe_gets_the_same_bits_every_time, 5)
{
    enum { MOST = 8000 };
    static float source[MOST], sum[MOST];
    static char first[sizeof sum];
    uint64_t rng = (uint64_t)me;
    for (size_t i = 0; i < MOST; i++) /* such sums depend on their order */
        source[i] = ldexpf((float)draw(&rng, 1 << 24) - (float)(1 << 23), (int)(i * (size_t)me % 9));
    for (size_t count = 20; count <= MOST; count *= 20) {
        for (int run = 0; run < 20; run++) {
            jitter(&rng);
            shmem_float_sum_reduce(SHMEM_TEAM_WORLD, sum, source, count);
            if (run == 0)
                shmem_broadcastmem(SHMEM_TEAM_WORLD, first, sum, count * sizeof(float), 0);
            CHECK(memcmp(first, (const char *)sum, count * sizeof(float)) == 0);
        }
    }
}

/* 2048 + 1 is 2048 in half, and 256 + 1 is 256 in bfloat16. The large term visits every position. Between
 * nodes each hop rounds, which may lose the ones, but for all members alike. */
JOB(half_types_accumulate_in_float_within_a_node, 3)
{
    static farside_half halves[3], first_halves[3];
    static farside_bfloat16 bfloats[3], first_bfloats[3];
    for (int i = 0; i < 3; i++) {
        halves[i].bits = i == me ? 0x6800 : 0x3c00;
        bfloats[i].bits = i == me ? 0x4380 : 0x3f80;
    }
    nvshmem_half_sum_reduce(NVSHMEM_TEAM_WORLD, halves, halves, 3);
    nvshmem_bfloat16_sum_reduce(NVSHMEM_TEAM_WORLD, bfloats, bfloats, 3);
    shmem_broadcastmem(SHMEM_TEAM_WORLD, first_halves, halves, sizeof halves, 0);
    shmem_broadcastmem(SHMEM_TEAM_WORLD, first_bfloats, bfloats, sizeof bfloats, 0);
    for (int i = 0; i < 3; i++) {
        CHECK(halves[i].bits == 0x6801 || (is_networked() && halves[i].bits == 0x6800));
        CHECK(bfloats[i].bits == 0x4381 || (is_networked() && bfloats[i].bits == 0x4380));
        CHECK(halves[i].bits == first_halves[i].bits && bfloats[i].bits == first_bfloats[i].bits);
    }
}

JOB(a_root_may_run_far_ahead, 4)
{
    static long value;
    for (long round = 0; round < rounds_of(3000, 600); round++) {
        if (me == 3 && round % 500 == 0)
            usleep(10000);
        value = me == 1 ? round : -1;
        shmem_long_broadcast(SHMEM_TEAM_WORLD, &value, &value, 1, 1);
        CHECK(value == round);
    }
}

static size_t rows_between(uint64_t round, int from, int to)
{
    return mix(round, (uint64_t)from * 8 + (uint64_t)to) % (round % 2 ? 3 : 40);
}

/* labels: asan@mixed:5 tsan@tcp:5 */
JOB(alltoallv_delivers_each_peer_its_rows, 1, 5)
{
    enum { ROW = 12, ROOM = 200 };
    char *source = place(IN_HEAP), dest[ROOM * ROW], row[ROW];
    size_t sent[5], received[5];
    for (uint64_t round = 0; round < 100; round++) {
        char *at = source;
        for (int to = 0; to < pes; to++) {
            sent[to] = rows_between(round, me, to);
            for (size_t i = 0; i < sent[to]; i++, at += ROW)
                fill(at, ROW, mix(round * 64 + (uint64_t)(me * 8 + to), i));
        }
        CHECK(farside_alltoallv(SHMEM_TEAM_WORLD, dest, ROOM, received, source, sent, ROW) == 0);
        at = dest;
        for (int from = 0; from < pes; from++) {
            CHECK(received[from] == rows_between(round, from, me));
            for (size_t i = 0; i < received[from]; i++, at += ROW) {
                fill(row, ROW, mix(round * 64 + (uint64_t)(from * 8 + me), i));
                CHECK(memcmp(at, row, ROW) == 0);
            }
        }
    }
}

static void trace_a_sum(const char *forced, size_t count, const char *in_a_node, const char *across)
{
    setenv("FARSIDE_DEBUG", "trace", 1);
    if (forced)
        setenv("FARSIDE_COLLECTIVE_ALGORITHM", forced, 1);
    shmem_init();
    expect_text("shmem_int_sum_reduce: Team 0: reduce of %zu elements by %s.", count,
                is_networked() ? across : in_a_node);
    int *buffer = place(IN_HEAP);
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, buffer, buffer, count);
    shmem_finalize();
}

BARE(the_trace_names_packets_or_tree_for_a_small_sum, 3)
{
    trace_a_sum(NULL, 1, "packets", "tree");
}

BARE(the_trace_names_direct_or_ring_for_a_large_sum, 3)
{
    trace_a_sum(NULL, PLACE_BYTES / sizeof(int), "direct", "ring");
}

BARE(the_trace_names_a_forced_algorithm, 3)
{
    trace_a_sum("direct", 1, "direct", "ring");
}

BARE(the_trace_names_direct_or_pairwise_for_a_large_alltoall, 3)
{
    enum { EACH = PLACE_BYTES / 4 };
    setenv("FARSIDE_DEBUG", "trace", 1);
    shmem_init();
    expect_text("alltoall of %d elements by %s.", EACH, is_networked() ? "pairwise" : "direct");
    char *dest = place(IN_HEAP);
    shmem_alltoallmem(SHMEM_TEAM_WORLD, dest, place(IN_HEAP), EACH);
    shmem_finalize();
}
