/* A job with random teams, and a script for each of its streams. */
#ifndef FS_TEST_SIM_MODEL_TRIAL_H
#define FS_TEST_SIM_MODEL_TRIAL_H

#include "test/sim/model/script.h"
#include "test/sim/model/suite.h"

enum { MOST_STEPS = 4000 };

typedef struct trial {
    model_job *job;
    int pes, sizes[MODEL_TEAMS];
    uint64_t random;
    script scripts[MODEL_STREAMS];
} trial;

/* A shape whose PEs call with groups of different sizes. */
model_shape trial_mixed(int pes);
trial trial_begin(model_shape shape);
int trial_any_team(trial *t);
fs_collective_kind trial_any_kind(trial *t, step_entry entry);
/* The caller may change the step that these return. */
step_spec *trial_add(trial *t, unsigned stream, step_spec s);
/* Of a count below 2 to the `bits`, with small ones as likely as large. */
step_spec *trial_add_any(trial *t, unsigned stream, step_entry entry, int team, unsigned bits);
void trial_play(trial *t);
/* Plays it, checks that all pools are free, and closes the job. */
void trial_finish(trial *t);

#endif
