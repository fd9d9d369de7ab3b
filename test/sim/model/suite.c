/* The test program:  model_test [PATTERN [SEED]] */
#include "test/sim/model/suite.h"

#include <stdlib.h>

static uint64_t seed = 1, series;

uint64_t suite_seed(void)
{
    return next_random(&series);
}

unsigned suite_rounds(unsigned rounds)
{
    return (rounds + MODEL_SLOWDOWN - 1) / MODEL_SLOWDOWN;
}

model_outcome suite_run(model_shape shape, model_body *body, void *argument)
{
    shape.seed = suite_seed();
    model_job *job = model_open(shape);
    const model_outcome outcome = model_run(job, body, argument);
    model_close(job);
    return outcome;
}

void suite_check_clean(model_outcome outcome)
{
    if (outcome.broken[0])
        FAIL("%s", outcome.broken);
    if (outcome.fault.kind != FS_FAULT_NONE)
        FAIL("PE %d: %s: fault %u (%#jx, %#jx)", outcome.fault.pe, outcome.fault.call, outcome.fault.kind,
             (uintmax_t)outcome.fault.value[0], (uintmax_t)outcome.fault.value[1]);
}

static int start_series(void)
{
    series = seed;
    for (const char *letter = current_test(); *letter; letter++)
        series = scramble(series + (unsigned char)*letter);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 2)
        seed = strtoull(argv[2], NULL, 0);
    return run_tests((test_options){.pattern = argc > 1 ? argv[1] : NULL, .setup = start_series});
}
