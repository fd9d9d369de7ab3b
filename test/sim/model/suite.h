/* What the tests of the model share. CMakeLists.txt makes a CTest test of each line that begins with TEST. */
#ifndef FS_TEST_SIM_MODEL_SUITE_H
#define FS_TEST_SIM_MODEL_SUITE_H

#include "test/common/runner.h"
#include "test/sim/model/job.h"

/* The next of a series that the test's name and the command line's seed fix. */
uint64_t suite_seed(void);
/* How many of `rounds` this build has time for. */
unsigned suite_rounds(unsigned rounds);

/* Runs a new job to its end. */
model_outcome suite_run(model_shape shape, model_body *body, void *argument);
void suite_check_clean(model_outcome outcome);

#endif
