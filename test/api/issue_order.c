/* Operations to one far PE take effect in the order of their issue, and quiet means that they have. */
#include "check.h"

enum { KIB_WORDS = 1024 / 8, LARGE_WORDS = 256 * KIB_WORDS, REGION_WORDS = 700 * KIB_WORDS };
enum { REGIONS = 9, BATCH = 24 };

/* Symmetric memory that only this PE touches on the next one, and what a serial run leaves in it. */
typedef struct region {
    uint64_t *words, *mirror;
} region;

typedef struct pending_get {
    uint64_t *got, *expected;
    size_t count;
} pending_get;

typedef enum action { PUT, PUT_NBI, ONE_PUT, SIGNAL, GET_NBI, ONE_GET, ADD, SWAP, ACTIONS } action;

static uint64_t pool[2 * REGION_WORDS]; /* constant once filled, as the source of a put in flight must be */

static uint64_t *allocate_words(size_t count)
{
    uint64_t *words = calloc(count, sizeof *words);
    CHECK(words);
    return words;
}

/* Every span covers the region's middle word, so any two operations on a region conflict. */
static pending_get act(region r, region other, uint64_t *rng)
{
    static const size_t least[] = {1, 1, 512, LARGE_WORDS + 1};
    static const size_t spread[] = {4, 256, 8000, 11000};
    const size_t scale = draw(rng, 4), count = least[scale] + draw(rng, spread[scale]);
    const size_t hot = REGION_WORDS / 2, at = hot - draw(rng, count), bytes = count * sizeof(uint64_t);
    const uint64_t *source = pool + draw(rng, REGION_WORDS), value = *source;
    const action what = (action)draw(rng, ACTIONS);
    pending_get get = {NULL, NULL, 0};
    doing("action %d on %zu words at %zu", (int)what, count, at);
    if (what == PUT || what == PUT_NBI || what == SIGNAL)
        memcpy(r.mirror + at, source, bytes);
    switch (what) {
    case PUT:
        shmem_putmem(r.words + at, source, bytes, next);
        break;
    case PUT_NBI:
        shmem_putmem_nbi(r.words + at, source, bytes, next);
        break;
    case ONE_PUT:
        shmem_uint64_p(r.words + hot, r.mirror[hot] = value, next);
        break;
    case SIGNAL:
        shmem_putmem_signal_nbi(r.words + at, source, bytes, other.words + hot, value, SHMEM_SIGNAL_ADD,
                                next);
        other.mirror[hot] += value;
        break;
    case GET_NBI:
        get =
            (pending_get){allocate_words(count), memcpy(allocate_words(count), r.mirror + at, bytes), count};
        shmem_getmem_nbi(get.got, r.words + at, bytes, next);
        break;
    case ONE_GET:
        CHECK(shmem_uint64_g(r.words + hot, next) == r.mirror[hot]);
        break;
    case ADD:
        shmem_uint64_atomic_add(r.words + hot, value, next);
        r.mirror[hot] += value;
        break;
    default:
        CHECK(shmem_uint64_atomic_swap(r.words + hot, value, next) == r.mirror[hot]);
        r.mirror[hot] = value;
    }
    return get;
}

static void run_batch(region a, region b, uint64_t *rng)
{
    pending_get gets[BATCH];
    for (int i = 0; i < BATCH; i++)
        gets[i] = draw(rng, 3) ? act(a, b, rng) : act(b, a, rng);
    shmem_quiet();
    for (int i = 0; i < BATCH; i++) {
        doing("the get at step %d, of %zu words", i, gets[i].count);
        CHECK(!gets[i].got || memcmp(gets[i].got, gets[i].expected, gets[i].count * sizeof(uint64_t)) == 0);
        free(gets[i].got);
        free(gets[i].expected);
    }
}

/* The heap grows in pieces of 2 MiB, and each new region has its middle where a new piece begins. */
JOB(unfenced_operations_to_one_pe_equal_a_serial_run, 3)
{
    static uint64_t globals[REGION_WORDS];
    region regions[REGIONS] = {{globals, allocate_words(REGION_WORDS)}};
    uint64_t rng = (uint64_t)me, *last = allocate_words(REGION_WORDS);
    char *const heap = shmem_malloc(64);
    size_t used = 64;
    fill(pool, sizeof pool, (uint64_t)me);
    for (int i = 1; i < REGIONS; i++) {
        const size_t start = (size_t)i * (2 << 20) - sizeof globals / 2;
        CHECK(shmem_malloc(start - used));
        regions[i] = (region){shmem_calloc(1, sizeof globals), allocate_words(REGION_WORDS)};
        CHECK((char *)regions[i].words == heap + start);
        used = start + sizeof globals;
        for (int batch = 0; batch < rounds_of(12, 6); batch++)
            run_batch(regions[i], regions[batch % 2 ? draw(&rng, (size_t)i + 1) : 0], &rng);
    }
    for (int i = 0; i < REGIONS; i++) {
        doing("region %d at the end", i);
        shmem_getmem(last, regions[i].words, sizeof globals, next);
        CHECK(memcmp(last, regions[i].mirror, sizeof globals) == 0);
        free(regions[i].mirror);
    }
    free(last);
}

static void raise_flag(uint64_t *flag, uint64_t round, size_t how)
{
    if (is_near(next))
        shmem_fence(); /* plain stores promise no order */
    if (how == 0)
        shmem_uint64_p(flag, round, next);
    else if (how == 1)
        shmem_uint64_atomic_set(flag, round, next);
    else if (how == 2)
        shmem_uint64_atomic_swap(flag, round, next);
    else
        shmemx_signal_op(flag, round, SHMEM_SIGNAL_SET, next);
}

/* The order as the target's own loads see it, between the segments too. */
JOB(no_kind_of_flag_overtakes_an_unfenced_put, 3)
{
    static const size_t counts[] = {1, 640, 12800, REGION_WORDS};
    static uint64_t globals[REGION_WORDS + 1];
    uint64_t *const segments[] = {globals, shmem_calloc(1, sizeof globals)};
    fill(pool, sizeof pool, 0);
    for (uint64_t round = 1, rounds = (uint64_t)rounds_of(256, 128); round <= rounds; round++) {
        uint64_t *data = segments[round % 2], *flag = segments[round / 2 % 2] + REGION_WORDS;
        const size_t count = counts[round / 4 % 4];
        doing("round %d", (int)round);
        shmem_uint64_put_nbi(data, pool + round, count, next);
        raise_flag(flag, round, round / 16 % 4);
        shmem_uint64_wait_until(flag, SHMEM_CMP_EQ, round);
        CHECK(data[count - 1] == pool[round + count - 1]);
        CHECK(memcmp(data, pool + round, count * sizeof *data) == 0);
        shmem_barrier_all();
    }
}

/* All PEs send at once, so every queue is full in both directions. */
JOB(a_row_sent_float_by_float_arrives_whole, 2, 3)
{
    enum { FLOATS = 32768 };
    for (int kind = 0; kind < PLACES; kind++) {
        float *row = place(kind);
        for (int i = 0; i < FLOATS; i++)
            shmem_float_p(&row[i], (float)(me * FLOATS + i + 1), next);
        shmem_barrier_all();
        for (int i = 0; i < FLOATS; i++)
            CHECK(row[i] == (float)(previous * FLOATS + i + 1));
    }
}

/* Only `relay` receives the others' signals, so no signal queues behind the data that it announces. */
static void sync_through(int relay, uint64_t round)
{
    static uint64_t arrivals, released;
    shmemx_signal_op(&arrivals, 1, SHMEM_SIGNAL_ADD, relay);
    if (me == relay) {
        shmem_signal_wait_until(&arrivals, SHMEM_CMP_EQ, (uint64_t)pes);
        arrivals = 0;
        for (int pe = 0; pe < pes; pe++)
            shmemx_signal_op(&released, round, SHMEM_SIGNAL_SET, pe);
    }
    shmem_signal_wait_until(&released, SHMEM_CMP_EQ, round);
}

/* In some rounds all PEs send, and in the others only one, so that the signal comes as early as it can. */
JOB(after_quiet_the_data_is_there_whoever_brings_the_news, 7)
{
    enum { EACH = 320 * KIB_WORDS };
    uint64_t *dest = shmem_calloc((size_t)pes * EACH, sizeof *dest);
    fill(pool, sizeof pool, 0);
    for (int round = 1; round <= rounds_of(48, 24); round++) {
        const int relay = round % 8 ? round % pes : -1;
        const int first = round % 4 ? (round + 1) % pes : 0, end = round % 4 ? first + 1 : pes;
        const int from = round * pes;
        doing("round %d", round);
        for (int step = 1; me >= first && me < end && step <= pes; step++)
            if ((me + step) % pes != relay)
                shmem_uint64_put_nbi(dest + (size_t)me * EACH, pool + from + me, EACH, (me + step) % pes);
        if (relay < 0) {
            shmem_barrier_all();
        } else {
            shmem_quiet();
            sync_through(relay, (uint64_t)round);
        }
        for (int pe = first; me != relay && pe < end; pe++) /* the words that come last, first */
            CHECK(dest[(size_t)pe * EACH + EACH - 1] == pool[from + pe + EACH - 1]);
        for (int pe = first; me != relay && pe < end; pe++)
            CHECK(memcmp(dest + (size_t)pe * EACH, pool + from + pe, EACH * sizeof *dest) == 0);
        shmem_barrier_all();
    }
}
