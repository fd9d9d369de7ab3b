/* Collectives in the shapes that only several nodes bring out: rings of many chunks over unequal nodes, and
 * trees and barriers of two levels. */
#include "numbers.h"

enum { MOST_PES = 64 };
#define UNTOUCHED UINT64_C(0x5a5a5a5a5a5a5a5a)

typedef struct trial {
    shmem_team_t team;
    size_t rank, size;
    collective what;
    size_t share; /* the larger buffer holds about this many words for each member */
    uint64_t seed;
} trial;

static uint64_t *dest_buffer, *source_buffer, *wanted;

/* Cheap, and unlike its neighbours in each of the three. */
static uint64_t word_of(const trial *t, size_t member, size_t index)
{
    return (t->seed + 2 * member * member + 1) * (index * 0x9e3779b97f4a7c15U + member + 1);
}

static size_t sent_by(const trial *t, size_t member)
{
    if (t->what == COLLECT)
        return member == 1 ? 0 : t->share - member % t->share;
    return t->what == FCOLLECT ? t->share : t->share * t->size;
}

static int call(const trial *t, uint64_t *dest, const uint64_t *source, size_t root)
{
    const size_t count = sent_by(t, t->rank);
    switch (t->what) {
    case BROADCAST:
        return shmem_uint64_broadcast(t->team, dest, source, count, (int)root);
    case FCOLLECT:
        return shmem_uint64_fcollect(t->team, dest, source, count);
    case COLLECT:
        return shmem_uint64_collect(t->team, dest, source, count);
    case ALLTOALL:
        return shmem_uint64_alltoall(t->team, dest, source, t->share);
    case REDUCE:
        return shmem_uint64_sum_reduce(t->team, dest, source, count);
    default:
        return shmem_uint64_sum_reducescatter(t->team, dest, source, t->share);
    }
}

static size_t count_share(const void *context, int from, int to)
{
    const trial *t = context;
    (void)to;
    return t->what == ALLTOALL || t->what == REDUCE_SCATTER ? t->share : sent_by(t, (size_t)from);
}

static void write_share(const void *context, int from, int to, size_t count, void *elements)
{
    const trial *t = context;
    uint64_t *words = elements;
    for (size_t i = 0; i < count; i++)
        words[i] = word_of(t, (size_t)from, (size_t)to * t->share + i);
}

static void try_collective(const trial *t, bool in_place)
{
    const size_t root = t->seed % t->size, whole = t->share * t->size;
    uint64_t *source = in_place ? dest_buffer : source_buffer;
    for (size_t member = 0; in_place && (t->what == FCOLLECT || t->what == COLLECT) && member < t->rank;
         member++)
        source += sent_by(t, member);
    doing("collective %d, share %zu, member %zu of %zu, in place %d", (int)t->what, t->share, t->rank,
          t->size, in_place);
    memset(dest_buffer, (char)UNTOUCHED, (whole + 1) * sizeof *dest_buffer);
    const oracle_collective oracle = {.kind = oracle_kind_of(t->what),
                                      .type = {ORACLE_UNSIGNED, sizeof *source},
                                      .op = ORACLE_SUM,
                                      .size = (int)t->size,
                                      .root = (int)root,
                                      .dest_stride = 1,
                                      .source_stride = 1,
                                      .context = t,
                                      .count = count_share,
                                      .share = write_share};
    oracle_source(&oracle, (int)t->rank, source);
    CHECK(call(t, dest_buffer, source, root) == 0);
    const size_t result = oracle_result(&oracle, (int)t->rank, wanted);
    CHECK_BYTES(dest_buffer, wanted, result * sizeof *wanted);
    CHECK(dest_buffer[in_place ? whole : result] == UNTOUCHED);
}

static void try_every_kind(shmem_team_t team, size_t share)
{
    if (team == SHMEM_TEAM_INVALID)
        return;
    trial t = {team, (size_t)shmem_team_my_pe(team), (size_t)shmem_team_n_pes(team), BROADCAST, share, share};
    for (; t.what < COLLECTIVES; t.what++) {
        for (int in_place = 0; t.what != ALLTOALLS && in_place <= (t.what != ALLTOALL); in_place++) {
            t.seed = mix(t.seed, 0);
            try_collective(&t, in_place);
        }
    }
}

static void make_buffers(size_t share)
{
    dest_buffer = shmem_malloc((share * (size_t)pes + 1) * sizeof *dest_buffer);
    source_buffer = shmem_malloc(share * (size_t)pes * sizeof *source_buffer);
    free(wanted); /* of an earlier check in the same job */
    wanted = malloc(share * (size_t)pes * sizeof *wanted);
    CHECK(dest_buffer && source_buffer && wanted);
}

static shmem_team_t reversed_team(void)
{
    shmem_team_t team;
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, pes - 1, -1, pes, NULL, 0, &team) == 0);
    return team;
}

/* The even PEs downwards, then the odd ones from 3 upwards, so that no node's members are neighbours. */
static shmem_team_t irregular_team(void)
{
    static uint64_t id;
    const int evens = (pes + 1) / 2;
    shmem_team_t team = SHMEM_TEAM_INVALID;
    CHECK(me != 0 || shmemx_team_get_uniqueid(&id) == 0);
    shmem_uint64_broadcast(SHMEM_TEAM_WORLD, &id, &id, 1, 0);
    CHECK(me == 1 ||
          shmemx_team_init(&team, id, pes - 1, me % 2 ? evens + me / 2 - 1 : evens - 1 - me / 2) == 0);
    return team;
}

/* A chunk is at most 128 KiB. */
JOB(large_collectives_are_exact_on_unequal_nodes, 5)
{
    enum { CHUNK = (128 << 10) / 8 };
    make_buffers(5 * CHUNK + 3);
    try_every_kind(SHMEM_TEAM_WORLD, 5 * CHUNK + 3);
    try_every_kind(reversed_team(), 2 * CHUNK + 1);
    try_every_kind(irregular_team(), 3 * CHUNK - 1);
}

static void try_granted_messages(void)
{
    enum { WORDS = 20001 };
    make_buffers(WORDS);
    try_every_kind(SHMEM_TEAM_WORLD, WORDS);
}

JOB(granted_messages_are_exact, 4)
{
    try_granted_messages();
}

/* labels: asan@mixed */
BARE(large_collectives_are_exact_by_double_trees, 4)
{
    setenv("FARSIDE_COLLECTIVE_ALGORITHM", "double-tree", 1);
    run_job(try_granted_messages);
}

static void prove_barriers(void)
{
    static long reached[2][MOST_PES];
    uint64_t rng = (uint64_t)me;
    CHECK(pes <= MOST_PES);
    for (long round = 1; round <= rounds_of(200, pes); round++) {
        if (round % pes == me)
            for (int turn = 0; turn < 100; turn++)
                jitter(&rng);
        for (int step = 0; step < 3; step++)
            shmem_long_p(&reached[round % 2][me], round, (me + step * 4) % pes);
        shmem_barrier_all();
        for (int step = 0; step < 3; step++)
            CHECK(reached[round % 2][(me + step * 4 * (pes - 1)) % pes] == round);
    }
}

/* The radix is 8, and a mixed job of 19 PEs has 10 nodes. */
/* labels: not_asan */
JOB(collectives_and_barriers_hold_on_ten_nodes_or_more, 19)
{
    make_buffers(700);
    prove_barriers();
    try_every_kind(SHMEM_TEAM_WORLD, 1);
    try_every_kind(reversed_team(), 17);
    try_every_kind(irregular_team(), 700);
}
