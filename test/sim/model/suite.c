/* The test program:  model_test [PATTERN [SEED]] */
#include "test/sim/model/suite.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

static struct CMUnitTest tests[64];
static size_t test_count;
static uint64_t series;

void suite_enlist(const char *name, CMUnitTestFunction test)
{
    if (test_count == LENGTH(tests))
        abort();
    tests[test_count++] = (struct CMUnitTest){.name = name, .test_func = test};
}

uint64_t suite_seed(void)
{
    return model_random(&series);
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

void suite_assert_clean(model_outcome outcome)
{
    if (outcome.broken[0])
        fail_msg("%s", outcome.broken);
    if (outcome.fault.kind != FS_FAULT_NONE)
        fail_msg("PE %d: %s: fault %u (%#jx, %#jx)", outcome.fault.pe, outcome.fault.call, outcome.fault.kind,
                 (uintmax_t)outcome.fault.value[0], (uintmax_t)outcome.fault.value[1]);
}

int main(int argc, char **argv)
{
    int ran = 0, failed = 0;
    for (size_t i = 0; i < test_count; i++) {
        const struct CMUnitTest one[] = {tests[i]};
        if (argc > 1 && fnmatch(argv[1], tests[i].name, 0) != 0)
            continue;
        series = argc > 2 ? strtoull(argv[2], NULL, 0) : 1;
        for (const char *letter = tests[i].name; *letter; letter++)
            series = model_mix(series + (unsigned char)*letter);
        failed += cmocka_run_group_tests_name(tests[i].name, one, NULL, NULL);
        ran++;
    }
    if (ran == 0)
        fprintf(stderr, "%s: no such test\n", argv[0]);
    return ran == 0 || failed > 0;
}
