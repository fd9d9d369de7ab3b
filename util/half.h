/* IEEE half precision in software, rounding as a GPU does: to nearest, ties to even. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline float fs_half_to_float(uint16_t half)
{
    const uint32_t exponent = half >> 10 & 0x1fU, fraction = half & 0x3ffU;
    float value = (float)fraction * 0x1p-24F; /* right for zero and the subnormals */
    if (exponent) {
        const uint32_t bits = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
        memcpy(&value, &bits, sizeof value);
    }
    return half & 0x8000 ? -value : value;
}

static inline uint16_t fs_float_to_half(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint32_t sign = bits >> 16 & 0x8000, exponent = bits >> 23 & 0xff;
    if ((bits & 0x7fffffff) > 0x7f800000)
        return 0x7fff;
    if (exponent > 142)
        return (uint16_t)(sign | 0x7c00);
    if (exponent < 102)
        return (uint16_t)sign;
    /* The leading one adds itself to the exponent, and so does a carry out of the rounding. */
    const uint32_t significand = (bits & 0x7fffff) | 0x800000, dropped = exponent < 113 ? 126 - exponent : 13;
    const uint32_t rounded =
        (significand + (1U << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
    return (uint16_t)(sign | (rounded + (exponent < 113 ? 0 : (exponent - 113) << 10)));
}
