/* Declares tests. CMakeLists.txt makes a CTest test of each line that begins with TEST. */
#ifndef FS_TEST_SIM_MODEL_SUITE_H
#define FS_TEST_SIM_MODEL_SUITE_H

#include "test/sim/model/job.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(promise)                                               \
    static void promise(void **state);                              \
    __attribute__((constructor)) static void enlist_##promise(void) \
    {                                                               \
        suite_enlist(#promise, promise);                            \
    }                                                               \
    static void promise(void **state __attribute__((unused)))

#define LENGTH(array) (sizeof(array) / sizeof *(array))

void suite_enlist(const char *name, CMUnitTestFunction test);
/* The next of a series that the test's name and the command line's seed fix. */
uint64_t suite_seed(void);
/* How many of `rounds` this build has time for. */
unsigned suite_rounds(unsigned rounds);

/* Runs a new job to its end. */
model_outcome suite_run(model_shape shape, model_body *body, void *argument);
void suite_assert_clean(model_outcome outcome);

#endif
