/* The assertions of every test, for C, C++ and CUDA host code. They work in any thread or process.
 * This header is all of it, so that a program with a makefile of its own can use it. */
#ifndef FS_TEST_COMMON_ASSERTIONS_H
#define FS_TEST_COMMON_ASSERTIONS_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* These end the test if they fail. Each evaluates its arguments once. */
#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))
#define CHECK_EQ(got, want) test_check_equal(__FILE__, __LINE__, #got, (intmax_t)(got), (intmax_t)(want))
/* Unsigned, and with both ends included. */
#define CHECK_RANGE(got, low, high) \
    test_check_range(__FILE__, __LINE__, #got, (uintmax_t)(got), (uintmax_t)(low), (uintmax_t)(high))
#define CHECK_TEXT(got, want) test_check_text(__FILE__, __LINE__, got, want)
#define CHECK_CONTAINS(text, part) test_check_contains(__FILE__, __LINE__, text, part)
#define CHECK_BYTES(got, want, bytes) test_check_bytes(__FILE__, __LINE__, #got, got, want, bytes)
/* For a call that returns 0, or else -1 and fills in an fs_error. */
#define CHECK_OK(call, error) ((call) == 0 ? (void)0 : FAIL("%s: %s", #call, (error).text))
#define CHECK_ERROR(call, error, part) \
    ((call) == -1 ? CHECK_CONTAINS((error).text, part) : FAIL("%s did not fail", #call))

/* The test goes on after these if its suite's test_report says so, as where other PEs would wait for it. */
#define EXPECT(condition) \
    ((condition) ? (void)0 : test_add_failure(__FILE__, __LINE__, "not true: %s", #condition))
#define ADD_FAILURE(...) test_add_failure(NULL, 0, __VA_ARGS__)

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

/* The exit status that CTest takes for a skipped test. */
enum { SKIPPED = 77 };

typedef struct test_failure {
    const char *file; /* or NULL */
    int line;
    bool is_fatal;
    char what[2048];
} test_failure;

#ifdef __cplusplus
extern "C" {
#endif

/* A suite may define any of these three. */
/* Prints a failure in place of test_print_failure. Returns true if it will fail the test later by itself. */
__attribute__((weak)) bool test_report(const test_failure *failure);
/* Sees each note of doing(). */
__attribute__((weak)) void test_on_note(const char *note);
/* Runs before a test ends early, with status 1 or SKIPPED. It need not return. */
__attribute__((weak)) void test_on_exit(int status);

/* Weak, so that all the files of a program share one. */
__attribute__((weak)) __thread char test_note[400];

#ifdef __cplusplus
}
#endif

/* Says what this thread is doing, for the report of a later failure. */
PRINTF_LIKE(1) static inline void doing(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(test_note, sizeof test_note, format, arguments);
    va_end(arguments);
    if (test_on_note)
        test_on_note(test_note);
}

__attribute__((noreturn)) static inline void test_exit(int status)
{
    if (test_on_exit)
        test_on_exit(status);
    _exit(status);
}

__attribute__((noreturn)) static inline void skip(const char *reason)
{
    printf("skip: %s\n", reason);
    fflush(stdout);
    test_exit(SKIPPED);
}

/* `context` is what the suite knows, such as the PE or the seed. */
static inline void test_print_failure(const test_failure *failure, const char *context)
{
    fprintf(stderr, "FAILED%s%s: %s:%d: %s%s%s\n", *context ? " " : "", context,
            failure->file ? failure->file : "", failure->line, failure->what,
            *test_note ? "\n    during: " : "", test_note);
}

static inline bool test_record(const char *file, int line, bool is_fatal, const char *format,
                               va_list arguments)
{
    test_failure failure = {file, line, is_fatal, ""};
    vsnprintf(failure.what, sizeof failure.what, format, arguments);
    if (test_report)
        return test_report(&failure);
    test_print_failure(&failure, "");
    return false;
}

PRINTF_LIKE(3)
__attribute__((noreturn)) static inline void test_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    test_record(file, line, true, format, arguments);
    va_end(arguments);
    test_exit(1);
}

PRINTF_LIKE(3) static inline void test_add_failure(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const bool goes_on = test_record(file, line, false, format, arguments);
    va_end(arguments);
    if (!goes_on)
        test_exit(1);
}

static inline void test_check_equal(const char *file, int line, const char *name, intmax_t got, intmax_t want)
{
    if (got != want)
        test_fail(file, line, "%s is %jd, not %jd", name, got, want);
}

static inline void test_check_range(const char *file, int line, const char *name, uintmax_t got,
                                    uintmax_t low, uintmax_t high)
{
    if (got < low || got > high)
        test_fail(file, line, "%s is %ju, not from %ju to %ju", name, got, low, high);
}

static inline void test_check_text(const char *file, int line, const char *got, const char *want)
{
    if (!got || !want || strcmp(got, want) != 0)
        test_fail(file, line, "got \"%s\", not \"%s\"", got ? got : "(null)", want ? want : "(null)");
}

static inline void test_check_contains(const char *file, int line, const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        test_fail(file, line, "\"%s\" is not in \"%s\"", part, text ? text : "(null)");
}

static inline void test_check_bytes(const char *file, int line, const char *name, const void *got,
                                    const void *want, size_t bytes)
{
    if (bytes == 0 || memcmp(got, want, bytes) == 0)
        return;
    size_t first = 0;
    while (memcmp((const char *)got + first, (const char *)want + first, 1) == 0)
        first++;
    test_fail(file, line, "%s is wrong from byte %zu of %zu", name, first, bytes);
}

#endif
