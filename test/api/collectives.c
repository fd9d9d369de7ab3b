/* Collectives of every kind, type and size, on random teams and with no barrier between them, give the serial
 * result and write nothing else. */
#include "numbers.h"

#include <pthread.h>

enum { MOST_PES = 8, MARGIN = 32, UNTOUCHED = 0x5a, LARGEST_SHARE = 70000, LARGEST_STRIDE = 3 };
enum { BUFFER_BYTES = MOST_PES * LARGEST_SHARE * LARGEST_STRIDE + 8 * MARGIN };

typedef struct fixture {
    shmem_team_t team;
    char *dest, *source;
    uint64_t seed;
    uint64_t my_rng; /* differs between PEs, to skew them */
} fixture;

typedef struct trial {
    request r;
    const number *type;
    uint64_t seed;
    int rank, size;
    size_t count; /* r.count is this PE's, which differs in a collect */
} trial;

static size_t count_of(const trial *t, int member)
{
    return t->r.what == COLLECT ? mix(t->seed, (uint64_t)member) % (t->count + 1) : t->count;
}

static size_t count_share(const void *context, int from, int to)
{
    (void)to;
    return count_of(context, from);
}

static void write_share(const void *context, int from, int to, size_t count, void *elements)
{
    const trial *t = context;
    for (size_t i = 0; i < count; i++)
        make_element(t->type, (char *)elements + i * t->type->size,
                     mix(t->seed + (uint64_t)from, (size_t)to * t->count + i));
}

static oracle_collective oracle_of(const trial *t)
{
    return (oracle_collective){.kind = oracle_kind_of(t->r.what),
                               .type = oracle_type_of(t->type),
                               .op = (oracle_op)t->r.op,
                               .size = t->size,
                               .root = t->r.root,
                               .dest_stride = (size_t)t->r.dest_stride,
                               .source_stride = (size_t)t->r.source_stride,
                               .context = t,
                               .count = count_share,
                               .share = write_share};
}

static size_t elements_before(const trial *t, int end)
{
    size_t count = 0;
    for (int member = 0; member < end; member++)
        count += count_of(t, member);
    return count;
}

static bool scatters(const trial *t)
{
    return t->r.what == ALLTOALL || t->r.what == ALLTOALLS || t->r.what == REDUCE_SCATTER;
}

static bool untouched(const char *bytes, size_t count)
{
    return count == 0 || (bytes[0] == UNTOUCHED && memcmp(bytes, bytes + 1, count - 1) == 0);
}

/* Compares by value, since the sign of a complex product's zero depends on the order. */
static void verify(const trial *t, size_t sent, size_t received, bool in_place)
{
    const oracle_collective oracle = oracle_of(t);
    const size_t size = t->type->size, dest_pitch = size * oracle.dest_stride,
                 source_pitch = size * oracle.source_stride;
    char *want = malloc(received * dest_pitch + sent * source_pitch + 1);
    CHECK(want);
    CHECK_EQ(oracle_result(&oracle, t->rank, want), received);
    for (size_t at = 0; at < received * dest_pitch; at += dest_pitch)
        CHECK(oracle_equal(oracle.type, t->r.dest + at, want + at) &&
              untouched(t->r.dest + at + size, dest_pitch - size));
    if (!in_place) {
        oracle_source(&oracle, t->rank, want);
        for (size_t at = 0; at < sent * source_pitch; at += source_pitch)
            CHECK(oracle_equal(oracle.type, t->r.source + at, want + at));
    }
    free(want);
}

/* `seed` is the same on all members, and decides all that the arguments leave open. */
static void try_collective(fixture *b, const number *type, collective what, operation op, size_t count,
                           uint64_t seed)
{
    uint64_t rng = seed;
    trial t = {{what, op, b->team, NULL, NULL, 0, 0, 1, 1}, type, seed, 0, 0, count};
    t.rank = shmem_team_my_pe(b->team);
    t.size = shmem_team_n_pes(b->team);
    t.r.count = count_of(&t, t.rank);
    t.r.root = (int)draw(&rng, (size_t)t.size);
    if (what == ALLTOALLS) {
        t.r.dest_stride += (ptrdiff_t)draw(&rng, LARGEST_STRIDE);
        t.r.source_stride += (ptrdiff_t)draw(&rng, LARGEST_STRIDE);
    }
    const size_t size = type->size, sent = t.r.count * (size_t)(scatters(&t) ? t.size : 1);
    const bool gathers = what != BROADCAST && what < REDUCE;
    const bool in_place = what != ALLTOALL && what != ALLTOALLS && draw(&rng, 4) == 0;
    const size_t received = gathers ? elements_before(&t, t.size) : count;
    const size_t extent = size * (in_place && scatters(&t) ? sent : received * (size_t)t.r.dest_stride);
    t.r.dest = b->dest + MARGIN + size * draw(&rng, 4);
    t.r.source = in_place ? t.r.dest + (gathers ? size * elements_before(&t, t.rank) : 0)
                          : b->source + size * draw(&rng, 4);
    doing("%s, collective %d, operation %d, count %zu, member %d of %d, in place %d", type->name, (int)what,
          (int)op, count, t.rank, t.size, in_place);

    memset(t.r.dest - MARGIN, UNTOUCHED, MARGIN + extent + MARGIN);
    const oracle_collective oracle = oracle_of(&t);
    CHECK_EQ(oracle_source(&oracle, t.rank, t.r.source), sent);
    jitter(&b->my_rng);
    CHECK(type->call(&t.r) == 0);
    verify(&t, sent, received, in_place);
    CHECK(untouched(t.r.dest - MARGIN, MARGIN) && untouched(t.r.dest + extent, MARGIN));
}

static size_t variants(const number *type, collective what)
{
    return what >= REDUCE ? type->operations : type->moves;
}

static void try_at_random(fixture *b, uint64_t seed)
{
    const number *type;
    collective what;
    do {
        /* Most rows are integers, so favour the last ones. */
        const size_t among = draw(&seed, 2) ? number_count : 18;
        type = &numbers[number_count - 1 - draw(&seed, among)];
        what = (collective)draw(&seed, COLLECTIVES);
    } while (variants(type, what) == 0);
    const operation op = (operation)draw(&seed, variants(type, what));
    const size_t scale = draw(&seed, 24), most = scale == 0 ? LARGEST_SHARE : scale < 6 ? 6000 : 200;
    const size_t count = draw(&seed, most / type->size);
    try_collective(b, type, what, op, count, seed);
}

static fixture make_fixture(shmem_team_t team, uint64_t seed)
{
    const fixture b = {team, shmem_malloc(BUFFER_BYTES), shmem_malloc(BUFFER_BYTES), seed,
                       mix(seed, (uint64_t)me)};
    CHECK(b.dest && b.source);
    return b;
}

/* Some PEs in a shuffled order, or a strided team. */
static shmem_team_t random_team(uint64_t *rng)
{
    static uint64_t id;
    shmem_team_t team = SHMEM_TEAM_INVALID;
    const int size = 1 + (int)draw(rng, (size_t)pes);
    if (draw(rng, 2)) {
        const int stride = 1 + (int)draw(rng, size > 1 ? (size_t)((pes - 1) / (size - 1)) : 1);
        const int reach = (size - 1) * stride, low = (int)draw(rng, (size_t)(pes - reach));
        const bool down = draw(rng, 2);
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, down ? low + reach : low, down ? -stride : stride,
                                       size, NULL, 0, &team) == 0);
        return team;
    }
    int order[MOST_PES] = {0};
    for (int i = 0; i < pes; i++) {
        const size_t j = draw(rng, (size_t)i + 1);
        order[i] = order[j];
        order[j] = i;
    }
    CHECK(me != 0 || shmemx_team_get_uniqueid(&id) == 0);
    shmem_uint64_broadcast(SHMEM_TEAM_WORLD, &id, &id, 1, 0);
    for (int i = 0; i < size; i++)
        CHECK(order[i] != me || shmemx_team_init(&team, id, size, i) == 0);
    return team;
}

static void try_random_teams(void)
{
    static _Alignas(64) char global_dest[BUFFER_BYTES], global_source[BUFFER_BYTES];
    uint64_t rng = (uint64_t)pes;
    fixture heap = make_fixture(SHMEM_TEAM_WORLD, 0),
            globals = {SHMEM_TEAM_WORLD, global_dest, global_source, 0, 0};
    globals.my_rng = (uint64_t)me;
    for (int round = 0; round < rounds_of(8, 2); round++) {
        const shmem_team_t teams[] = {SHMEM_TEAM_WORLD, random_team(&rng), random_team(&rng)};
        for (int call = 0; call < 60; call++) {
            fixture *b = draw(&rng, 4) ? &heap : &globals;
            b->team = teams[draw(&rng, COUNT(teams))];
            if (b->team != SHMEM_TEAM_INVALID)
                try_at_random(b, rng);
        }
        shmem_team_destroy(teams[1]);
        shmem_team_destroy(teams[2]);
    }
}

/* labels: asan@mixed:5 tsan@tcp:5 @ucx:5 */
JOB(random_collectives_match_serial, 1, 2, 3, 4, 5, 6, 7, 8)
{
    try_random_teams();
}

BARE(random_collectives_match_serial_by_packets, 2, 5, 8)
{
    setenv("FARSIDE_COLLECTIVE_ALGORITHM", "packets", 1);
    run_job(try_random_teams);
}

/* labels: asan@mixed:5 tsan@tcp:5 */
BARE(random_collectives_match_serial_directly, 2, 5, 8)
{
    setenv("FARSIDE_COLLECTIVE_ALGORITHM", "direct", 1);
    run_job(try_random_teams);
}

static void try_every_call(void)
{
    static const size_t counts[] = {0, 1, 2, 3, 17};
    fixture b = make_fixture(SHMEM_TEAM_WORLD, 0);
    /* The names are shims, so the network gets a sample of them. Its step is prime to the lists' lengths. */
    for (size_t row = 0; row < number_count; row += (size_t)rounds_of(1, 7))
        for (collective what = BROADCAST; what < COLLECTIVES; what++)
            for (size_t op = 0; op < variants(&numbers[row], what); op++)
                for (size_t i = 0; i < COUNT(counts); i++)
                    try_collective(&b, &numbers[row], what, (operation)op, counts[i], mix(b.seed++, 0));
}

JOB(every_collective_takes_tiny_counts, 1, 3, 4)
{
    try_every_call();
}

BARE(every_collective_takes_tiny_counts_directly, 3)
{
    setenv("FARSIDE_COLLECTIVE_ALGORITHM", "direct", 1);
    run_job(try_every_call);
}

static void *try_on_a_thread(void *argument)
{
    fixture *b = argument;
    for (uint64_t call = 0; call < (uint64_t)rounds_of(200, 80); call++)
        try_at_random(b, mix(b->seed, call));
    return NULL;
}

/* labels: tsan asan@mixed tsan@tcp */
JOB(teams_run_collectives_at_once_from_threads, 3)
{
    fixture fixtures[3];
    pthread_t threads[COUNT(fixtures)];
    for (size_t i = 0; i < COUNT(fixtures); i++) {
        fixtures[i] = make_fixture(SHMEM_TEAM_WORLD, i);
        CHECK(i == 0 ||
              shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &fixtures[i].team) == 0);
    }
    for (size_t i = 0; i < COUNT(fixtures); i++)
        CHECK(pthread_create(&threads[i], NULL, try_on_a_thread, &fixtures[i]) == 0);
    for (size_t i = 0; i < COUNT(fixtures); i++)
        pthread_join(threads[i], NULL);
}
