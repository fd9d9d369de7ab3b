/* Runs one plan and checks how its job ended. */
#ifndef FS_TEST_SYSTEM_FAULTS_RUN_H
#define FS_TEST_SYSTEM_FAULTS_RUN_H

#include "test/system/faults/plan.h"

enum { PROMISED_MS = 2000 };

/* What was seen of a run. Times are fs_clock_ns's, or 0 for never. */
typedef struct record {
    const shared_state *shared_state;
    uint64_t ended[MOST_PES];
    int statuses[MOST_PES]; /* as waitpid gives them; under a launcher, its own is the first */
    bool has_hung, was_resumed, left_a_process;
    char left_file[256];
    char output[1 << 16];
} record;

typedef struct run_result {
    enum { UNJUDGED, PASSED, FAILED, HUNG } outcome;
    bool is_by_timeout;
    int ms; /* from the fault, or the time-out, until the last survivor had gone */
    const char *reason;
} run_result;

/* Needs a process of its own. */
void run_plan(const plan *p, int timeout_s, record *out);
run_result check_run(const record *seen, int allowed_ms);

#endif
