/* Every put and get, under every name, moves exactly the bytes that it should. */
#include "check.h"
#include "types.h"

#include <float.h>

typedef enum form {
    PUT,
    PUT_NBI,
    SIGNAL,
    SIGNAL_NBI,
    GET,
    GET_NBI,
    IPUT,
    IGET,
    ONE_PUT,
    ONE_GET,
    FORMS
} form;
enum { ELEMENTS = 13, DEST_STRIDE = 3, SOURCE_STRIDE = 2, MARGIN = 16, SPAN = 1024 };

static uint64_t arrived;

/* clang-format off */
#define CONTIGUOUS_CASES(P, N, B)                                                                             \
    case PUT: CALL(P, N, _put##B)(dest, source, ELEMENTS, next); break;                                       \
    case GET: CALL(P, N, _get##B)(dest, source, ELEMENTS, next); break;                                       \
    case PUT_NBI: CALL(P, N, _put##B##_nbi)(dest, source, ELEMENTS, next); break;                             \
    case GET_NBI: CALL(P, N, _get##B##_nbi)(dest, source, ELEMENTS, next); break;                             \
    case SIGNAL: CALL(P, N, _put##B##_signal)(dest, source, ELEMENTS, &arrived, 7, SHMEM_SIGNAL_SET, next);   \
        break;                                                                                                \
    case SIGNAL_NBI:                                                                                          \
        CALL(P, N, _put##B##_signal_nbi)(dest, source, ELEMENTS, &arrived, 6, SHMEM_SIGNAL_ADD, next); break;
#define STRIDED_CASES(P, N, B)                                                                                \
    case IPUT: CALL(P, N, _iput##B)(dest, source, DEST_STRIDE, SOURCE_STRIDE, ELEMENTS, next); break;         \
    case IGET: CALL(P, N, _iget##B)(dest, source, DEST_STRIDE, SOURCE_STRIDE, ELEMENTS, next); break;
#define ELEMENT_CASES(P, N)                                                                                   \
    case ONE_PUT: CALL(P, N, _p)(dest, *source, next); break;                                                 \
    case ONE_GET: *dest = CALL(P, N, _g)(source, next); break;
#define CALLER(name, T, CASES)                                                                                \
    static void name(form f, void *to, const void *from)                                                      \
    {                                                                                                         \
        T *dest = to;                                                                                         \
        const T *source = from;                                                                               \
        switch (f) { CASES default: FAIL("no such form"); }                                                   \
    }

#define TYPED(F)                                                                                              \
    EVERY_NAME(INTEGER_TYPES, F) EVERY_NAME(REAL_TYPES, F) LONG_DOUBLE(F, shmem) LONG_DOUBLE(F, generic)      \
    HALF_TYPES(F, shmemx) HALF_TYPES(F, nvshmem)
#define SIZED(F, P) F(P, 8) F(P, 16) F(P, 32) F(P, 64) F(P, 128)

#define TYPED_CALLER(P, N, T, kind)                                                                           \
    CALLER(by_##P##N, T, CONTIGUOUS_CASES(P, N, ) STRIDED_CASES(P, N, ) ELEMENT_CASES(P, N))
#define SIZED_CALLER(P, B) CALLER(by_##P##B, void, CONTIGUOUS_CASES(P, , B) STRIDED_CASES(P, , B))
TYPED(TYPED_CALLER)
SIZED(SIZED_CALLER, shmem)
SIZED(SIZED_CALLER, nvshmem)
CALLER(by_shmem_mem, void, CONTIGUOUS_CASES(shmem, , mem))
CALLER(by_nvshmem_mem, void, CONTIGUOUS_CASES(nvshmem, , mem))

typedef struct caller {
    const char *name;
    void (*call)(form f, void *dest, const void *source);
    size_t size;
    form end; /* the first form that it lacks */
} caller;

#define TYPED_ROW(P, N, T, kind) {#P #N, by_##P##N, sizeof(T), FORMS},
#define SIZED_ROW(P, B) {#P #B, by_##P##B, B / 8, ONE_PUT},
static const caller callers[] = {
    TYPED(TYPED_ROW) SIZED(SIZED_ROW, shmem) SIZED(SIZED_ROW, nvshmem)
    {"shmem_mem", by_shmem_mem, 1, IPUT}, {"nvshmem_mem", by_nvshmem_mem, 1, IPUT}};
/* clang-format on */

static uint64_t seed_of(int pe, bool symmetric, uint64_t round)
{
    return mix(round, (uint64_t)pe * 2 + symmetric);
}

static void try_form(const caller *c, form f, char *symmetric, uint64_t round)
{
    _Alignas(16) char local[SPAN], sent[SPAN], expected[SPAN];
    const bool gets = f == GET || f == GET_NBI || f == IGET || f == ONE_GET, strided = f == IPUT || f == IGET;
    char *dest = gets ? local : symmetric;
    fill(local, SPAN, seed_of(me, false, round));
    fill(symmetric, SPAN, seed_of(me, true, round));
    memcpy(expected, dest, SPAN);
    arrived = 1;
    shmem_barrier_all();

    c->call(f, dest + MARGIN, (gets ? symmetric : local) + MARGIN);
    if (f == PUT_NBI || f == GET_NBI || f == SIGNAL_NBI)
        shmem_quiet();
    if (f == SIGNAL || f == SIGNAL_NBI)
        CHECK(shmem_signal_wait_until(&arrived, SHMEM_CMP_NE, 1) == 7);
    else if (!gets)
        shmem_barrier_all();

    fill(sent, SPAN, seed_of(gets ? next : previous, gets, round));
    for (size_t i = 0; i < (f >= ONE_PUT ? 1 : ELEMENTS); i++)
        memcpy(expected + MARGIN + i * c->size * (strided ? DEST_STRIDE : 1),
               sent + MARGIN + i * c->size * (strided ? SOURCE_STRIDE : 1), c->size);
    if (f >= ONE_PUT && c->size == 16 && LDBL_MANT_DIG == 64) /* x87 does not carry its padding by value */
        memcpy(expected + MARGIN + 10, dest + MARGIN + 10, 6);
    CHECK(memcmp(dest, expected, SPAN) == 0);
    if (gets)
        shmem_barrier_all();
}

/* labels: asan@tcp:3 tsan@tcp:3 @ucx:3 */
JOB(every_transfer_moves_its_bytes, 1, 3)
{
    uint64_t round = 0;
    for (int kind = 0; kind < PLACES; kind++) {
        char *symmetric = place(kind);
        /* On the network the places share the names out. */
        const size_t step = (size_t)rounds_of(1, PLACES);
        for (size_t i = (size_t)kind % step; i < COUNT(callers); i += step) {
            for (form f = PUT; f < callers[i].end; f++) {
                doing("%s, form %d, place %d", callers[i].name, (int)f, kind);
                try_form(&callers[i], f, symmetric, round++);
            }
        }
    }
}

enum { LONGEST = 130, OFFSETS = 17, CELL = 192 };

/* Each pair of offsets has a cell of its own, so that one barrier serves them all. */
static void try_length(char *symmetric, size_t length, bool gets)
{
    static _Alignas(64) char local[OFFSETS * OFFSETS * CELL], sent[sizeof local], expected[sizeof local];
    const size_t waits_every = (size_t)rounds_of(1, 32); /* a blocking get takes a round trip */
    char *dest = gets ? local : symmetric;
    fill(local, sizeof local, seed_of(me, false, length));
    fill(symmetric, sizeof local, seed_of(me, true, length));
    fill(sent, sizeof local, seed_of(gets ? next : previous, gets, length));
    memcpy(expected, dest, sizeof local);
    shmem_barrier_all();
    for (size_t cell = 0; cell < sizeof local / CELL; cell++) {
        const size_t to = cell * CELL + MARGIN + cell / OFFSETS, from = cell * CELL + MARGIN + cell % OFFSETS;
        if (gets && cell % waits_every == 0)
            shmem_getmem(local + to, symmetric + from, length, next);
        else if (gets)
            shmem_getmem_nbi(local + to, symmetric + from, length, next);
        else
            shmem_putmem(symmetric + to, local + from, length, next);
        memcpy(expected + to, sent + from, length);
    }
    shmem_barrier_all();
    CHECK(memcmp(dest, expected, sizeof local) == 0);
}

JOB(any_length_at_any_offset_is_exact, 2)
{
    for (int kind = IN_HEAP; kind <= IN_BSS; kind++) {
        char *symmetric = place(kind);
        for (size_t length = 0; length <= LONGEST; length++) {
            doing("%zu bytes, place %d", length, kind);
            try_length(symmetric, length, false);
            try_length(symmetric, length, true);
        }
    }
}

/* labels: asan@tcp tsan@tcp asan@ucx tsan@ucx */
JOB(large_transfers_are_exact, 2)
{
    const size_t bytes = (9 << 20) + 5;
    char *symmetric = shmem_calloc(bytes + 2, 1), *sent = malloc(bytes + 3), *back = malloc(bytes);
    CHECK(symmetric && sent && back);
    fill(sent + 3, bytes, (uint64_t)me);
    shmem_putmem(symmetric + 1, sent + 3, bytes, next);
    shmem_barrier_all();
    shmem_getmem(back, symmetric + 1, bytes, next);
    CHECK(memcmp(back, sent + 3, bytes) == 0);
    fill(back, bytes, (uint64_t)previous);
    CHECK(memcmp(back, symmetric + 1, bytes) == 0 && symmetric[0] == 0 && symmetric[bytes + 1] == 0);
    free(sent);
    free(back);
}

JOB(strides_may_run_backwards, 2)
{
    int *row = place(IN_HEAP), back[4] = {0};
    const int sent[4] = {me, 10, 20, 30};
    shmem_int_iput(row + 6, sent, -2, 1, 4, next);
    shmem_barrier_all();
    CHECK(row[6] == previous && row[4] == 10 && row[2] == 20 && row[0] == 30 && row[1] == 0);
    shmem_int_iget(back, row + 6, 1, -2, 4, next);
    CHECK(memcmp(back, sent, sizeof sent) == 0);
}

JOB(empty_transfers_touch_nothing_but_their_signal, 2)
{
    shmem_putmem(NULL, NULL, 0, next);
    shmem_getmem(NULL, NULL, 0, next);
    shmem_int_iput(NULL, NULL, 1, 1, 0, next);
    shmem_putmem_signal(NULL, NULL, 0, &arrived, 5, SHMEM_SIGNAL_SET, next);
    CHECK(shmem_signal_wait_until(&arrived, SHMEM_CMP_NE, 0) == 5);
}
