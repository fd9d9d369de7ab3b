/* Signals, fences, quiet and barriers keep data in order. */
#include "check.h"

enum { WORDS = (64 << 10) / 8, CHUNKS = 64, CHUNK_WORDS = WORDS / CHUNKS };

static bool all_are(const uint64_t *words, size_t count, uint64_t value)
{
    return words[0] == value && memcmp(words, words + 1, (count - 1) * sizeof *words) == 0;
}

static void set_all(uint64_t *words, size_t count, uint64_t value)
{
    words[0] = value;
    for (size_t done = 1; done < count; done *= 2) /* counts are powers of two */
        memcpy(words + done, words, done * sizeof *words);
}

JOB(a_signal_never_overtakes_its_data, 2)
{
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
    const uint64_t rounds = (uint64_t)rounds_of(2000, 500);
#else
    const uint64_t rounds = (uint64_t)rounds_of(100000, 2000);
#endif
    static uint64_t source[WORDS], sent, checked;
    uint64_t *buffer = place(IN_HEAP);
    for (uint64_t round = 1; round <= rounds; round++) {
        if (me == 0) {
            set_all(source, WORDS, round);
            shmem_signal_wait_until(&checked, SHMEM_CMP_EQ, round);
            shmem_uint64_put_signal(buffer, source, WORDS, &sent, round, SHMEM_SIGNAL_SET, 1);
        } else {
            CHECK(all_are(buffer, WORDS, round - 1)); /* also leaves the old words in this core's cache */
            shmemx_signal_op(&checked, round, SHMEM_SIGNAL_SET, 0);
            shmem_signal_wait_until(&sent, SHMEM_CMP_EQ, round);
            CHECK(buffer[WORDS - 1] == round && all_are(buffer, WORDS, round));
        }
    }
}

/* labels: asan@tcp tsan@tcp @ucx */
JOB(a_counting_signal_covers_every_earlier_chunk, 2)
{
    static uint64_t source[WORDS], count;
    uint64_t *buffer = place(IN_HEAP);
    for (uint64_t round = 0; round < 200; round++) {
        set_all(source, WORDS, round + 1);
        for (size_t at = 0; me == 0 && at < WORDS; at += CHUNK_WORDS) {
            if (round % 2) {
                shmem_uint64_put_signal_nbi(buffer + at, source + at, CHUNK_WORDS, &count, 1,
                                            SHMEM_SIGNAL_ADD, 1);
            } else {
                shmem_uint64_put_nbi(buffer + at, source + at, CHUNK_WORDS, 1);
                shmemx_signal_op(&count, 1, SHMEM_SIGNAL_ADD, 1);
            }
        }
        for (uint64_t chunks = 0; me == 1 && chunks < CHUNKS;) {
            chunks = shmem_signal_wait_until(&count, SHMEM_CMP_GT, round * CHUNKS + chunks) - round * CHUNKS;
            CHECK(all_are(buffer, chunks * CHUNK_WORDS, round + 1));
        }
        shmem_barrier_all();
    }
}

JOB(no_pe_leaves_a_barrier_early, 3, 5, 8)
{
    uint64_t rng = (uint64_t)me;
    long(*reached)[8] = place(IN_HEAP);
    for (long round = 1, rounds = rounds_of(10000, 1000 / pes); round <= rounds; round++) {
        if (draw(&rng, 16) == 0)
            jitter(&rng);
        for (int pe = 0; pe < pes; pe++)
            shmem_long_p(&reached[round % 2][me], round, pe);
        if (round % 4 == 0) {
            shmem_quiet();
            shmem_sync_all();
        } else if (round % 4 == 1) {
            nvshmem_barrier(NVSHMEM_TEAM_WORLD);
        } else {
            shmem_barrier_all();
        }
        for (int pe = 0; pe < pes; pe++)
            CHECK(reached[round % 2][pe] == round);
    }
}

JOB(the_put_after_a_fence_wins, 2)
{
    static uint64_t zeros[WORDS], values[WORDS];
    for (int kind = 0; kind < PLACES; kind++) {
        uint64_t *buffer = place(kind);
        for (uint64_t round = 1; round <= 280; round++) {
            const size_t count = (size_t)1 << round % 14;
            set_all(values, count, round);
            shmem_uint64_put_nbi(buffer, zeros, count, next);
            shmem_fence();
            shmem_uint64_put_nbi(buffer, values, count, next);
            shmem_barrier_all();
            CHECK(all_are(buffer, count, round));
            shmem_barrier_all();
        }
    }
}

/* Each PE puts, calls quiet and reads the other's word. A store buffer would let both miss. */
JOB(quiet_completes_a_put_before_a_later_get, 2)
{
    enum { ROUNDS = 10000 };
    static int words[ROUNDS][2], saw[ROUNDS];
    const int rounds = rounds_of(ROUNDS, 1000);
    for (int round = 0; round < rounds; round++) {
        shmem_sync_all();
        shmem_int_atomic_set(&words[round][me], 1, next);
        shmem_quiet();
        saw[round] = shmem_int_atomic_fetch(&words[round][next], me);
    }
    shmem_int_or_reduce(SHMEM_TEAM_WORLD, saw, saw, ROUNDS);
    for (int round = 0; round < rounds; round++)
        CHECK(saw[round]);
}
