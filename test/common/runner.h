/* Declares tests that run one after another in one process. A program without a main of its own runs those
 * whose names match its argument, or all. */
#ifndef FS_TEST_COMMON_RUNNER_H
#define FS_TEST_COMMON_RUNNER_H

#include "test/common/assertions.h"
#include "test/common/random.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A setup or a teardown. It returns 0, or the test fails. A teardown also follows a failure or a skip. */
typedef int test_fixture(void);

typedef struct test_case {
    const char *name, *group;
    void (*body)(void);
    test_fixture *setup, *teardown; /* NULL stands for that of the options */
    struct test_case *next;
} test_case;

typedef struct test_options {
    const char *group;   /* NULL chooses the tests that have none */
    const char *pattern; /* of names, with * and ?; NULL chooses all */
    test_fixture *setup, *teardown;
} test_options;

#define TEST(promise) TEST_WITH(promise, NULL, NULL, NULL)
#define TEST_WITH(promise, group, setup, teardown)                                  \
    static void promise(void);                                                      \
    __attribute__((constructor)) static void add_##promise(void)                    \
    {                                                                               \
        static test_case entry = {#promise, group, promise, setup, teardown, NULL}; \
        add_test(&entry);                                                           \
    }                                                                               \
    static void promise(void)

void add_test(test_case *entry);
/* Runs tests in the order of their definitions, and ends the process at the first failure. Returns the status
 * to exit with: SKIPPED if all were skipped, and 2 if none was chosen. */
int run_tests(test_options options);
/* The name of the test that runs. */
const char *current_test(void);

/* A whole file, which must have something in it. The text is valid until the next call. */
const char *read_text(const char *path);

#ifdef __cplusplus
}
#endif

#endif
