/* IEEE half precision by plain arithmetic, since not every compiler has _Float16. */
#include "device/platform.h"

#include <math.h>

float fs_half_to_float(uint16_t bits)
{
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = fraction ? NAN : INFINITY;
    if (exponent < 31)
        size = exponent ? ldexpf((float)(1024 + fraction), exponent - 25) : ldexpf((float)fraction, -24);
    return bits & 0x8000 ? -size : size;
}

uint16_t fs_float_to_half(float value)
{
    const int sign = signbit(value) ? 0x8000 : 0;
    const float size = fabsf(value);
    if (isnan(value))
        return 0x7fff;
    if (size >= 65520)
        return (uint16_t)(sign | 0x7c00);
    const int exponent = size < 0x1p-14F ? -14 : ilogbf(size);
    /* The leading 1, and a carry out of the rounding, add themselves to the exponent's field. */
    return (uint16_t)(sign | ((exponent + 14) * 1024 + (int)nearbyintf(ldexpf(size, 10 - exponent))));
}
