/* Waits and tests give the answers that the standard defines. */
#include "device/rma.h"
#include "device/wait.h"
#include "test/sim/model/suite.h"

static const fs_caller by = {"test", FS_THREAD};

enum { MOST = 9 };

/* Small values of both signs, and the two where a type's range turns over. */
static uint64_t any_value(uint64_t *random, unsigned bytes)
{
    const uint64_t top = (uint64_t)1 << (8 * bytes - 1);
    const uint64_t values[] = {0, 1, 2, top - 1, top, 2 * top - 2, 2 * top - 1};
    return values[draw(random, COUNT(values))];
}

static bool compares(fs_type type, int cmp, uint64_t a, uint64_t b)
{
    const unsigned sign = 8 * FS_TYPE_BYTES(type) - 1;
    const bool signs_differ = FS_TYPE_CLASS(type) == FS_SIGNED && a >> sign != b >> sign;
    const bool less = signs_differ ? a > b : a < b;
    const bool answers[] = {[FS_CMP_EQ] = a == b,         [FS_CMP_NE] = a != b, [FS_CMP_GT] = !less && a != b,
                            [FS_CMP_LE] = less || a == b, [FS_CMP_LT] = less,   [FS_CMP_GE] = !less};
    return answers[cmp];
}

static void check_one(uint64_t *random)
{
    const unsigned bytes = 2U << draw(random, 3);
    const uint64_t common = any_value(random, bytes);
    uint64_t values[MOST];
    int excluded[MOST];
    size_t indices[MOST], holding[MOST], held = 0, included = 0;
    fs_wait_request r = {.ivars = model_flags(), .indices = indices, .value = common};
    r.type = FS_TYPE(draw(random, 2) ? FS_SIGNED : FS_UNSIGNED, bytes);
    r.cmp = (int)draw(random, FS_CMP_GE + 1);
    r.count = draw(random, MOST);
    r.excluded = draw(random, 2) ? excluded : NULL;
    r.values = draw(random, 2) ? values : NULL;
    for (size_t i = 0; i < r.count; i++) {
        const uint64_t seen = any_value(random, bytes), wanted = r.values ? any_value(random, bytes) : common;
        fs_from_bits((char *)model_flags() + i * bytes, seen, bytes);
        fs_from_bits((char *)values + i * bytes, wanted, bytes);
        excluded[i] = r.excluded ? (int)draw(random, 3) : 0;
        included += !excluded[i];
        if (!excluded[i] && compares(r.type, r.cmp, seen, wanted))
            holding[held++] = i;
    }
    /* Wherever a wait has nothing to wait for, it must answer as the test does. */
    const bool block = draw(random, 2);
    r.quantifier = FS_ALL, r.block = block && held == included;
    model_expect(fs_wait(by, r) == (held == included), "all: type %#x, comparison %d", r.type, r.cmp);
    r.quantifier = FS_SOME, r.block = block && (held > 0 || included == 0);
    model_expect(fs_wait(by, r) == held && memcmp(indices, holding, held * sizeof *indices) == 0,
                 "some: type %#x, comparison %d", r.type, r.cmp);
    r.quantifier = FS_ANY;
    const size_t any = fs_wait(by, r);
    bool right = held == 0 && any == SIZE_MAX;
    for (size_t i = 0; i < held; i++)
        right |= holding[i] == any;
    model_expect(right, "any: type %#x, comparison %d", r.type, r.cmp);
}

static void random_tests(void *unused __attribute__((unused)))
{
    for (unsigned n = suite_rounds(100000); n > 0; n--)
        check_one(&model_self()->random);
}

TEST(tests_answer_for_every_type_and_comparison)
{
    suite_check_clean(suite_run((model_shape){.pes = 1}, random_tests, NULL));
}

static void series_of_any(void *unused __attribute__((unused)))
{
    const fs_wait_request r = {FS_ANY, true, FS_TYPE(FS_SIGNED, 4), FS_CMP_EQ, model_flags(), .count = MOST};
    unsigned returned = 0;
    for (int n = 0; n < 1000; n++)
        returned |= 1U << fs_wait(by, r);
    model_expect(returned == (1U << MOST) - 1, "only %#x were returned", returned);
}

TEST(any_starves_no_variable)
{
    suite_check_clean(suite_run((model_shape){.pes = 1}, series_of_any, NULL));
}

/* Every PE but the first sends it data and then a flag. It collects them by each kind of wait in turn. */
static void gather(uint64_t round, uint64_t *data)
{
    size_t indices[MODEL_PES] = {0};
    int excluded[MODEL_PES] = {1};
    const fs_wait_request r = {.quantifier = (fs_quantifier)(round % 3),
                               .block = true,
                               .type = FS_TYPE(FS_UNSIGNED, 8),
                               .cmp = FS_CMP_EQ,
                               .ivars = model_flags(),
                               .count = MODEL_PES,
                               .excluded = excluded,
                               .indices = indices,
                               .value = round};
    for (size_t left = MODEL_PES - 1; left > 0;) {
        const size_t result = fs_wait(by, r);
        const size_t found = r.quantifier == FS_ALL ? left : r.quantifier == FS_ANY ? 1 : result;
        model_expect(found > 0 && found <= left, "a wait returned %zu", result);
        for (size_t n = 0; n < found; n++, left--) {
            const size_t pe = r.quantifier == FS_ALL ? n + 1 : r.quantifier == FS_ANY ? result : indices[n];
            model_expect(pe < MODEL_PES && !excluded[pe] && data[pe] == round, "PE %zu is not there", pe);
            excluded[pe] = 1;
        }
    }
}

static void many_senders(void *unused __attribute__((unused)))
{
    const int me = fs_here()->pe;
    uint64_t *data = (uint64_t *)model_data(), *flags = model_flags();
    for (uint64_t round = 1; round <= suite_rounds(1000); round++) {
        if (me == 0) {
            gather(round, data);
            fs_fence(by);
            for (int pe = 1; pe < MODEL_PES; pe++)
                fs_atomic(by, flags, (fs_atomic_request){FS_ATOMIC_ADD, 8, false, 1, 0}, pe);
        } else {
            fs_p(by, data + me, round, 8, 0);
            fs_fence(by);
            fs_p(by, flags + me, round, 8, 0);
            const uint64_t seen = fs_wait_until(by, flags, FS_TYPE(FS_UNSIGNED, 8), FS_CMP_NE, round - 1);
            model_expect(seen == round && fs_signal_fetch(by, flags) == round, "a wait ended early");
        }
    }
}

TEST(waits_return_only_what_has_arrived)
{
    suite_check_clean(suite_run((model_shape){.pes = MODEL_PES}, many_senders, NULL));
}
