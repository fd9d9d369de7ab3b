/* The platform's half precision. */
#include "test/common/oracle.h"
#include "test/sim/model/machine.h"

float fs_half_to_float(uint16_t bits)
{
    model_me->has_reads_in_flight = false; /* see model_traffic */
    return oracle_from_half(bits);
}

uint16_t fs_float_to_half(float value)
{
    model_me->waits = 0;
    return oracle_to_half(value);
}
