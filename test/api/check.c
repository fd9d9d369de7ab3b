/* Runs the check that the command line names, and holds what all checks share. */
#include "check.h"

#include <farside.h>
#include <sched.h>
#include <stdarg.h>
#include <unistd.h>

int me = -1, pes, next, previous;
void *small_block;

static check *checks;

void add_check(check *entry)
{
    entry->next = checks;
    checks = entry;
}

/* With TEST_ERRORS_RETURN set, a call that would have ended the PE returns. The check then runs on until it
 * ends or finds something amiss, and finalize must still work. */
static void exit_if_job_has_failed(void)
{
    if (!getenv("TEST_ERRORS_RETURN") || !farside_get_async_error(NULL))
        return;
    shmem_finalize();
    exit(1);
}

bool test_report(const test_failure *failure)
{
    char where[48];
    exit_if_job_has_failed();
    snprintf(where, sizeof where, "on PE %d of %d", me, pes);
    test_print_failure(failure, where);
    return false;
}

/* checker.sh sees a skip on stdout. Any other status would make the launcher end the job. */
void test_on_exit(int status)
{
    if (status == SKIPPED)
        _exit(0);
}

static void announce(const char *key, const char *value)
{
    printf("%s: %s\n", key, value);
    fflush(stdout);
}

void expect_text(const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    announce("text", text);
}

void expect_one_message(void)
{
    announce("messages", "1");
}

void expect_one_message_a_group(void)
{
    char first[16];
    snprintf(first, sizeof first, "%d", shmem_team_translate_pe(SHMEM_TEAM_SHARED, 0, SHMEM_TEAM_WORLD));
    announce("group", first);
}

void expect_status(int status)
{
    char text[16];
    snprintf(text, sizeof text, "%d", status);
    announce("status", text);
}

void expect_failure(void)
{
    announce("status", "failure");
}

void locate(void)
{
    me = shmem_my_pe();
    pes = shmem_n_pes();
    next = (me + 1) % pes;
    previous = (me + pes - 1) % pes;
}

/* built_in_teams_describe_the_nodes holds the shared team against the environment. */
bool is_near(int pe)
{
    return shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED) >= 0;
}

bool is_networked(void)
{
    return shmem_team_n_pes(SHMEM_TEAM_SHARED) < shmem_n_pes();
}

void need_network(void)
{
    if (!is_networked())
        skip("this check needs far PEs: set FARSIDE_DISABLE_P2P=1");
}

bool is_pe_1(void)
{
    const char *rank = getenv("PMIX_RANK");
    return rank && strcmp(rank, "1") == 0;
}

int rounds_of(int full, int on_the_network)
{
    const char *asked = getenv("FARSIDE_TEST_FULL");
    return is_networked() && !(asked && strcmp(asked, "1") == 0) ? on_the_network : full;
}

void prove_job_works(int expected_pes)
{
    static int global, sum;
    locate();
    CHECK(pes == expected_pes && me >= 0 && me < pes);
    global = -1;
    int *block = shmem_malloc(sizeof(int));
    CHECK(block);
    shmem_int_p(block, me + 1, next);
    shmem_int_p(&global, me + 100, next);
    shmem_barrier_all();
    CHECK(*block == previous + 1 && global == previous + 100);
    CHECK(shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &sum, block, 1) == 0 && sum == pes * (pes + 1) / 2);
    shmem_free(block);
}

shmem_team_t team_of_one(void)
{
    uint64_t id;
    shmem_team_t team;
    CHECK(shmemx_team_get_uniqueid(&id) == 0 && shmemx_team_init(&team, id, 1, 0) == 0);
    return team;
}

void *place(int kind)
{
    static _Alignas(64) char bss[PLACE_BYTES], data[PLACE_BYTES] = {1};
    shmem_barrier_all();
    void *buffer = kind == IN_HEAP ? shmem_align(64, PLACE_BYTES) : kind == IN_BSS ? bss : data;
    CHECK(buffer);
    memset(buffer, 0, PLACE_BYTES);
    shmem_barrier_all();
    return buffer;
}

void fill(void *buffer, size_t bytes, uint64_t seed)
{
    for (size_t at = 0; at < bytes; at += 8) {
        const uint64_t word = mix(seed, at);
        memcpy((char *)buffer + at, &word, bytes - at < 8 ? bytes - at : 8);
    }
}

void jitter(uint64_t *state)
{
    const size_t choice = draw(state, 64);
    if (choice == 0)
        usleep(300);
    else if (choice < 8)
        sched_yield();
}

void run_bare(void (*body)(void))
{
    body();
}

void run_job(void (*body)(void))
{
    int provided = -1;
    CHECK(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided) == 0 && provided == SHMEM_THREAD_MULTIPLE);
    locate();
    body();
    shmem_finalize();
}

void run_mistake(void (*body)(void))
{
    shmem_init();
    locate();
    small_block = shmem_align(SMALL_BLOCK_BYTES, SMALL_BLOCK_BYTES);
    if (me == 1) {
        expect_failure();
        expect_one_message();
        expect_text("farside: PE 1 (");
        body();
        FAIL("the mistake went unnoticed");
    }
    shmem_barrier_all();
    FAIL("passed a barrier that PE 1 never reached");
}

int main(int argc, char **argv)
{
    for (const check *entry = checks; entry && argc == 2; entry = entry->next) {
        if (strcmp(entry->promise, argv[1]) == 0) {
            CHECK(!getenv("TEST_ERRORS_RETURN") || farside_set_error_mode(FARSIDE_ERRORS_RETURN) == 0);
            entry->frame(entry->body);
            exit_if_job_has_failed();
            return 0;
        }
    }
    fprintf(stderr, "usage: %s CHECK, which is one of\n", argv[0]);
    for (const check *entry = checks; entry; entry = entry->next)
        fprintf(stderr, "  %s\n", entry->promise);
    return 2;
}
