/* Half precision against a reference that shares no bit tricks with it: a table of every half's value, from
 * the format's definition, and a search in it for the nearest. */
#include "util/half.h"
#include "test/common/runner.h"

#include <math.h>
#include <stdbool.h>

enum { SIGN = 0x8000, HALF_INFINITY = 0x7c00 };

/* Infinity stands here as 65536, where IEEE 754 puts it for the purpose of rounding. */
static double magnitudes[HALF_INFINITY + 1];

static void fill_table(void)
{
    for (int half = 0; half <= HALF_INFINITY; half++) {
        const int exponent = half / 1024;
        const double fraction = half % 1024 / 1024.0;
        magnitudes[half] = exponent ? ldexp(1 + fraction, exponent - 15) : ldexp(fraction, -14);
    }
}

static unsigned nearest(double magnitude)
{
    unsigned low = 0, high = HALF_INFINITY;
    while (high - low > 1) {
        const unsigned middle = (low + high) / 2;
        if (magnitudes[middle] <= magnitude)
            low = middle;
        else
            high = middle;
    }
    const double tie = (magnitudes[low] + magnitudes[high]) / 2;
    return magnitude < tie || (magnitude == tie && low % 2 == 0) ? low : high;
}

static bool is_nan(unsigned half)
{
    return half % SIGN > HALF_INFINITY;
}

static void check_rounding(float value)
{
    const unsigned half = fs_float_to_half(value);
    if (isnan(value) ? !is_nan(half) : half != nearest(fabsf(value)) + (signbit(value) ? SIGN : 0U))
        FAIL("%a became %#x", (double)value, half);
}

static float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TEST(every_half_widens_exactly_and_comes_back)
{
    for (unsigned half = 0; half <= UINT16_MAX; half++) {
        const float value = fs_half_to_float((uint16_t)half);
        if (is_nan(half)) {
            CHECK(isnan(value) && is_nan(fs_float_to_half(value)));
            continue;
        }
        CHECK(fabsf(value) == (half % SIGN == HALF_INFINITY ? INFINITY : magnitudes[half % SIGN]));
        CHECK_EQ(signbit(value) != 0, half >= SIGN);
        CHECK_EQ(fs_float_to_half(value), half);
    }
}

TEST(every_tie_and_its_neighbours_round_right)
{
    for (unsigned half = 0; half < HALF_INFINITY; half++) {
        const float tie = (float)((magnitudes[half] + magnitudes[half + 1]) / 2);
        const float values[] = {nextafterf(tie, 0), tie, nextafterf(tie, INFINITY)};
        for (size_t i = 0; i < COUNT(values); i++) {
            check_rounding(values[i]);
            check_rounding(-values[i]);
        }
    }
}

TEST(floats_of_every_exponent_round_right)
{
    uint64_t seed = 1;
    for (uint32_t sign_and_exponent = 0; sign_and_exponent < 512; sign_and_exponent++) {
        const uint32_t first = sign_and_exponent << 23, last = first | 0x7fffff;
        check_rounding(float_of(first));
        check_rounding(float_of(first + 1));
        check_rounding(float_of(last));
        for (int i = 0; i < 1000; i++)
            check_rounding(float_of(first | (uint32_t)(next_random(&seed) & 0x7fffff)));
    }
}

int main(void)
{
    fill_table();
    return run_tests((test_options){0});
}
