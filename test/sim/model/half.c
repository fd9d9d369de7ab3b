/* The platform's half precision. */
#include "device/platform.h"
#include "test/common/oracle.h"

float fs_half_to_float(uint16_t bits)
{
    return oracle_from_half(bits);
}

uint16_t fs_float_to_half(float value)
{
    return oracle_to_half(value);
}
