/* Makes and checks data. Every element is a function of the seed, its owner and its index, so a PE works
 * out what it should receive without asking the library. */
#include "tools/bench/data.h"

#include "tools/bench/memory.h"

#include <string.h>

/* Reductions stay between 0 and MOST_VALUE, where every type is exact in any order. */
enum { MOST_VALUE = 127, MOST_DOUBLINGS = 6, CHUNK_BYTES = 256 << 10 };

#define POISON UINT64_MAX

typedef struct pattern {
    const fs_bench_call *call;
    const fs_bench_arguments *a;
    uint64_t seed;
} pattern;

/* An element is the low bytes of a word. */
typedef uint64_t element_function(const pattern *p, size_t index);
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low bytes must come first");

static uint64_t noise(const pattern *p, int owner, size_t index)
{
    uint64_t x = (index + 1) * 0x9e3779b97f4a7c15U + (p->seed << 32 | (unsigned)owner) * 0xd1342543de82ef95U;
    x = (x ^ x >> 32) * 0xd1342543de82ef95U;
    return x ^ x >> 29;
}

static unsigned operand(const pattern *p, int owner, size_t index)
{
    const unsigned pes = (unsigned)p->a->pes, random = (unsigned)noise(p, owner, index);
    const unsigned turn =
        ((unsigned)index % pes + (unsigned)owner) % pes; /* in a large job, PEs take turns */
    switch (p->a->op) {
    case FARSIDE_SUM:
        return turn < MOST_VALUE ? random % (pes < MOST_VALUE ? MOST_VALUE / pes + 1 : 2) : 0;
    case FARSIDE_PROD:
        return turn < MOST_DOUBLINGS ? 1 + random % 2 : 1;
    default:
        return random % (MOST_VALUE + 1);
    }
}

static unsigned combine(farside_op_t op, unsigned x, unsigned y)
{
    const unsigned results[FS_BENCH_OPS] = {x + y, x * y, x > y ? x : y, x < y ? x : y, x & y, x | y, x ^ y};
    return results[op];
}

static uint64_t encode(farside_type_t type, unsigned value)
{
    const union {
        float value;
        uint32_t bits;
    } single = {(float)value};
    const union {
        double value;
        uint64_t bits;
    } wide = {value};
    switch (type) {
    case FARSIDE_HALF: /* the exponent's bias is 15, not 127 */
        return value ? (single.bits >> 13) - ((127 - 15) << 10) : 0;
    case FARSIDE_BFLOAT16:
        return single.bits >> 16;
    case FARSIDE_FLOAT:
        return single.bits;
    case FARSIDE_DOUBLE:
        return wide.bits;
    default:
        return value;
    }
}

static uint64_t source_element(const pattern *p, size_t index)
{
    if (p->call->origin == FS_BENCH_COMBINED)
        return encode(p->a->type, operand(p, p->a->pe, index));
    return noise(p, p->a->pe, index);
}

static uint64_t poison_element(const pattern *p, size_t index)
{
    (void)p, (void)index;
    return POISON;
}

static uint64_t dest_element(const pattern *p, size_t index)
{
    const fs_bench_arguments *a = p->a;
    if (index % p->call->stride)
        return POISON;
    const size_t share = a->count * p->call->stride;
    const size_t from = index % share + (p->call->scatters ? (size_t)a->pe * share : 0);
    switch (p->call->origin) {
    case FS_BENCH_PREVIOUS:
        return noise(p, (a->pe + a->pes - 1) % a->pes, from);
    case FS_BENCH_NEXT:
        return noise(p, fs_bench_next(a), from);
    case FS_BENCH_ROOT:
        return noise(p, a->root, from);
    case FS_BENCH_EACH:
        return noise(p, (int)(index / share), from);
    default:
        break;
    }
    unsigned result = operand(p, 0, from);
    for (int pe = 1; pe < a->pes; pe++)
        result = combine(a->op, result, operand(p, pe, from));
    return encode(a->type, result);
}

static size_t elements(const pattern *p, bool has_shares)
{
    return p->a->count * p->call->stride * (has_shares ? (size_t)p->a->pes : 1);
}

static size_t least(size_t x, size_t y)
{
    return x < y ? x : y;
}

static void fill(const pattern *p, char *buffer, size_t count, element_function *element)
{
    char chunk[CHUNK_BYTES + sizeof(uint64_t)];
    const size_t width = fs_bench_type_bytes[p->a->type];
    for (size_t first = 0; first < count; first += CHUNK_BYTES / width) {
        const size_t n = least(count - first, CHUNK_BYTES / width);
        for (size_t i = 0; i < n; i++) {
            const uint64_t word = element(p, first + i);
            memcpy(chunk + i * width, &word, sizeof word); /* the next element covers the excess */
        }
        fs_bench_memory_copy(p->a, buffer + first * width, chunk, n * width);
    }
}

void fs_bench_data_prepare(const fs_bench_call *call, const fs_bench_arguments *a, uint64_t seed)
{
    const pattern p = {call, a, seed};
    fill(&p, a->source, elements(&p, call->scatters), source_element);
    fill(&p, a->dest, elements(&p, call->origin == FS_BENCH_EACH), poison_element);
    for (int pe = 0; call->scatters && pe < a->pes; pe++)
        fs_bench_memory_copy(a, a->counts + pe, &a->count, sizeof a->count);
}

uint64_t fs_bench_data_count_wrong(const fs_bench_call *call, const fs_bench_arguments *a, uint64_t seed)
{
    const pattern p = {call, a, seed};
    const size_t width = fs_bench_type_bytes[a->type], count = elements(&p, call->origin == FS_BENCH_EACH);
    char chunk[CHUNK_BYTES];
    uint64_t wrong = 0;
    for (size_t first = 0; first < count; first += CHUNK_BYTES / width) {
        const size_t n = least(count - first, CHUNK_BYTES / width);
        fs_bench_memory_copy(a, chunk, (const char *)a->dest + first * width, n * width);
        for (size_t i = 0; i < n; i++) {
            const uint64_t word = dest_element(&p, first + i);
            wrong += memcmp(chunk + i * width, &word, width) != 0;
        }
    }
    return wrong;
}
