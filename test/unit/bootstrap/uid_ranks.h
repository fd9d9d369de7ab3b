/* Runs the ranks of a unique-id job as threads, which lets ThreadSanitizer see them. */
#ifndef FS_TEST_UNIT_BOOTSTRAP_UID_RANKS_H
#define FS_TEST_UNIT_BOOTSTRAP_UID_RANKS_H

#include "bootstrap/uid_wire.h"
#include "test/common/runner.h"
#include "test/unit/bootstrap/checks.h"

#include <pthread.h>

typedef struct test_id {
    unsigned char bytes[FS_UID_BYTES];
} test_id;

typedef int rank_body(fs_bootstrap *job, fs_error *error);

typedef struct test_rank {
    test_id id;
    int rank, size;
    rank_body *body; /* runs between open and close */
    fs_deadline timeouts;
    pthread_t thread;
    int result;
    fs_error error;
} test_rank;

extern fs_deadline next_timeout; /* of the ranks that are started from now on */

test_id make_id(void);
test_id make_id_at(const fs_address *address, int timeout_ms);
fs_address loopback_v4(void);

test_rank *start_rank(test_id id, int rank, int size, rank_body *body);

/* Waits for the rank and frees it. It must have failed with these words, or succeeded if they are NULL. */
void finish_rank(test_rank *rank, const char *words);

int exchange_patterns(fs_bootstrap *job, fs_error *error);
void run_job(test_id id, int size, rank_body *body);

/* A bare connection to the id's listener. */
int connect_to_id(test_id id);

/* Waits a few seconds for the number of listener threads to fall to this. */
void expect_listeners(int count);

/* A setup and a teardown: each test must leave no listener and no descriptor behind. */
int note_descriptors(void);
int check_nothing_is_left(void);

#endif
