/* Runs the tests that TEST declares. */
#include "test/common/runner.h"

#include <fnmatch.h>
#include <setjmp.h>

static test_case *first, **last = &first;
static const test_case *current;

/* Only the thread that runs a test's body can leave it by a jump. Any other, or a child, ends its process. */
static _Thread_local pid_t process_in_body;
static jmp_buf early_end;

void add_test(test_case *entry)
{
    *last = entry;
    last = &entry->next;
}

const char *current_test(void)
{
    return current->name;
}

void test_on_exit(int status)
{
    if (process_in_body == getpid())
        longjmp(early_end, status);
}

static int run_body(void)
{
    switch (setjmp(early_end)) {
    case 0:
        process_in_body = getpid();
        current->body();
        return 0;
    case SKIPPED:
        return SKIPPED;
    default:
        return 1;
    }
}

/* Returns false if the test was skipped. */
static bool run_current(test_fixture *setup, test_fixture *teardown)
{
    printf("run %s\n", current->name);
    fflush(stdout);
    *test_note = '\0';
    CHECK(!setup || setup() == 0);
    const int status = run_body();
    process_in_body = 0;
    CHECK(!teardown || teardown() == 0);
    if (status == 1) {
        fprintf(stderr, "FAILED %s\n", current->name);
        _exit(1);
    }
    return status == 0;
}

static bool is_chosen(const test_case *test, const test_options *options)
{
    return strcmp(test->group ? test->group : "", options->group ? options->group : "") == 0 &&
           (!options->pattern || fnmatch(options->pattern, test->name, 0) == 0);
}

int run_tests(test_options options)
{
    int chosen = 0, passed = 0;
    for (current = first; current; current = current->next) {
        if (!is_chosen(current, &options))
            continue;
        chosen++;
        passed += run_current(current->setup ? current->setup : options.setup,
                              current->teardown ? current->teardown : options.teardown);
    }
    if (chosen == 0) {
        fprintf(stderr, "FAILED: there is no such test\n");
        return 2;
    }
    printf("%d passed, %d skipped\n", passed, chosen - passed);
    return passed ? 0 : SKIPPED;
}

const char *read_text(const char *path)
{
    static char text[1 << 16];
    size_t length = 0;
    FILE *file = fopen(path, "re");
    if (file) {
        length = fread(text, 1, sizeof text - 1, file);
        fclose(file);
    }
    if (length == 0 || length == sizeof text - 1)
        FAIL("%s is missing, empty or too long", path);
    text[length] = '\0';
    return text;
}
