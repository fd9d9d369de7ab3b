/* Runs the checks of test/api that CHECKS names in one job, since a start takes seconds in an emulated guest.
 * The linker sends their calls of add_check here. */
#include "test/api/check.h"
#include "util/clock.h"

enum { MOST_CHECKS = 1024 };

static const check *known[MOST_CHECKS];
static int count;

void __real_add_check(check *entry);
void __wrap_add_check(check *entry);

void __wrap_add_check(check *entry)
{
    CHECK(count < MOST_CHECKS);
    known[count++] = entry;
    __real_add_check(entry);
}

static const check *find(const char *promise)
{
    doing("%s", promise);
    for (int i = 0; i < count; i++)
        if (strcmp(known[i]->promise, promise) == 0 && known[i]->frame == run_job)
            return known[i];
    FAIL("there is no such JOB");
}

DECLARE_CHECK(batch, run_job)
{
    char *names = getenv("CHECKS"), *rest;
    CHECK(names && *names);
    for (char *name = strtok_r(names, " \n", &rest); name; name = strtok_r(NULL, " \n", &rest)) {
        const uint64_t start = fs_clock_ns();
        find(name)->body();
        shmem_barrier_all();
        if (me == 0) {
            printf("  %4.1f s  %s\n", (double)(fs_clock_ns() - start) / 1e9, name);
            fflush(stdout);
        }
    }
}
