/* The fault test: for each seed, a job in which one PE fails at a random moment. It prints each run that
 * breaks a promise, with the arguments that replay it, and then the counts. */
#include "test/system/faults/run.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static struct option {
    const char *name, *meaning;
    long value;
} options[] = {{"seed", "the first", 1},
               {"runs", "one for each seed", 1},
               {"jobs", "the runs at a time", 4},
               {"allow", "the ms that a survivor may take", PROMISED_MS},
               {"timeout", "FARSIDE_TIMEOUT, in ms", 2000},
               {"verbose", "1 prints every run", 0}};
enum { SEED, RUNS, JOBS, ALLOW, TIMEOUT, VERBOSE, OPTIONS };

static bool take_option(const char *argument)
{
    for (struct option *option = options; option < options + OPTIONS; option++) {
        const size_t length = strlen(option->name);
        char *end;
        if (strncmp(argument, option->name, length) != 0 || argument[length] != '=')
            continue;
        option->value = strtol(argument + length + 1, &end, 10);
        return !*end && option->value > 0;
    }
    return plan_pin(argument);
}

static int explain(const char *program)
{
    printf("usage: %s [NAME=VALUE]...\n", program);
    for (const struct option *option = options; option < options + OPTIONS; option++)
        printf("  %s=N: %s\n", option->name, option->meaning);
    puts("The seed chooses these, unless they are given. It never chooses srun, verbs or gpu.");
    plan_print_choices();
    return 2;
}

static _Noreturn void run_one(long seed, run_result *result)
{
    static record seen;
    static char buffer[sizeof seen + 1024]; /* one write, so that runs do not mix */
    char text[256];
    const plan p = plan_make((uint64_t)seed, (int)options[TIMEOUT].value);
    run_plan(&p, (int)(10 + (options[ALLOW].value + options[TIMEOUT].value) / 1000), &seen);
    *result = check_run(&seen, (int)options[ALLOW].value);
    plan_describe(&p, text, sizeof text);
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    if (result->reason || options[VERBOSE].value)
        printf("%s: %s: %s, %d ms. %s\n%s", result->reason ? "FAILED" : "passed", text,
               result->reason ? result->reason : "as promised", result->ms, seen.left_file, seen.output);
    fflush(stdout);
    _exit(0);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (!take_option(argv[i]))
            return explain(argv[0]);
    const long runs = options[RUNS].value;
    run_result *results =
        mmap(NULL, (size_t)runs * sizeof *results, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (results == MAP_FAILED)
        err(2, "mmap");
    for (long run = 0; run < runs; run++) {
        if (run >= options[JOBS].value)
            wait(NULL);
        const pid_t child = fork();
        if (child < 0)
            err(2, "fork");
        if (child == 0)
            run_one(options[SEED].value + run, &results[run]);
    }
    while (wait(NULL) > 0) {
    }
    int hangs = 0, failures = 0, slowest[2] = {0, 0};
    for (const run_result *v = results; v < results + runs; v++) {
        hangs += v->outcome == HUNG;
        failures += v->outcome == FAILED || v->outcome == UNJUDGED;
        if (v->ms > slowest[v->is_by_timeout])
            slowest[v->is_by_timeout] = v->ms;
    }
    printf("Runs: %ld. Hangs: %d. Other failures: %d. Slowest exit: %d ms after a fault, %d ms after a "
           "time-out.\n",
           runs, hangs, failures, slowest[0], slowest[1]);
    return hangs || failures;
}
