/* Declares the checks of the public API, and gives them seeded data and symmetric buffers. */
#ifndef API_CHECK_H
#define API_CHECK_H

#include "test/common/assertions.h"
#include "test/common/random.h"

#include <nvshmem.h>
#include <shmemx.h>
#include <stdbool.h>

typedef struct check {
    const char *promise;
    void (*body)(void);
    void (*frame)(void (*body)(void));
    struct check *next;
} check;

void add_check(check *entry);
void run_bare(void (*body)(void));
void run_job(void (*body)(void));
void run_mistake(void (*body)(void));

#define DECLARE_CHECK(promise, frame)                            \
    static void promise(void);                                   \
    __attribute__((constructor)) static void add_##promise(void) \
    {                                                            \
        static check entry = {#promise, promise, frame, NULL};   \
        add_check(&entry);                                       \
    }                                                            \
    static void promise(void)

/* CMakeLists.txt makes a test of each of these lines, for each number of PEs that follows the name. 0 means
 * no launcher. A JOB runs between init and finalize, and a BARE check calls them itself. A MISTAKE is made by
 * PE 1 of 3 while the others wait in a barrier, and must end the job. It runs again with errors that return,
 * as do checks with the label "returns". FORKS starts its PEs itself.
 *
 * Each test runs on one node, over the network and mixed; the environment alone chooses which. A FAR check
 * is a bare one that needs the network.
 *
 * A comment "labels: ..." before a check lists further CTest labels. LABEL holds on one node, LABEL@PATH on
 * tcp, mixed or ucx, and either with :N only for N PEs. A check runs over UCX only if it has an entry for
 * that path, which may be a plain @ucx. */
#define JOB(promise, ...) DECLARE_CHECK(promise, run_job)
#define BARE(promise, ...) DECLARE_CHECK(promise, run_bare)
#define MISTAKE(promise) DECLARE_CHECK(promise, run_mistake)
#define FORKS(promise, processes) DECLARE_CHECK(promise, run_bare)
#define FAR(promise, ...) DECLARE_CHECK(promise, run_bare)
#define FAR_FORKS(promise, processes) DECLARE_CHECK(promise, run_bare)

/* What checker.sh is to find once the job has ended. Without these it wants status 0 and an empty stderr. */
PRINTF_LIKE(1) void expect_text(const char *format, ...);
void expect_one_message(void);
/* For a mistake that all PEs make at once: one message or more, but at most one for each group of near PEs.
 */
void expect_one_message_a_group(void);
void expect_status(int status);
void expect_failure(void);

/* Set by locate(), which JOB and MISTAKE call. `next` and `previous` are the neighbours on a ring. */
extern int me, pes, next, previous;
void locate(void);
/* Whether this PE maps that one's memory, and whether the job has PEs that it does not. */
bool is_near(int pe);
bool is_networked(void);
/* Skips the check in a job that has none. */
void need_network(void);
/* Known before init, under a launcher. */
bool is_pe_1(void);
/* How often to repeat something. With FARSIDE_TEST_FULL=1 the network gets the full number too. */
int rounds_of(int full, int on_the_network);
/* Whole pages of the heap for a MISTAKE, which cannot allocate alone. */
enum { SMALL_BLOCK_BYTES = 64 << 10 };
extern void *small_block;
/* Passes a value round the ring through the heap and a global, and sums over all PEs. */
void prove_job_works(int expected_pes);

/* A new team of the caller alone. */
shmem_team_t team_of_one(void);

/* The kinds of symmetric memory. place() is collective, and gives PLACE_BYTES. */
enum { IN_HEAP, IN_BSS, IN_DATA, PLACES, PLACE_BYTES = 128 << 10 };
void *place(int kind);

void fill(void *buffer, size_t bytes, uint64_t seed);
/* Now and then lets the other PEs get ahead. */
void jitter(uint64_t *state);

#endif
