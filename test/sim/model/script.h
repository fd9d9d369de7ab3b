/* Plays a list of collectives on a job, back to back with no barrier, and compares each member's buffers and
 * the guards around them with the serial result, bit for bit. */
#ifndef FS_TEST_SIM_MODEL_SCRIPT_H
#define FS_TEST_SIM_MODEL_SCRIPT_H

#include "test/sim/model/launch.h"

typedef struct script {
    const step_spec *steps;
    size_t count;
    unsigned eager; /* a bit for each PE that never naps */
} script;

/* Takes a script for each of the job's streams. A PE passes over the steps of teams that it is not in. */
model_outcome script_play(model_job *job, const script *scripts);

#endif
