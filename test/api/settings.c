/* Settings are read at init, answer to their other names, and end the job when they make no sense. */
#include "check.h"

#include <unistd.h>

static void refuse(const char *name, const char *value, const char *fix)
{
    setenv(name, value, 1);
    expect_failure();
    expect_text("farside: PE ");
    expect_text("shmem_init: %s is \"%s\"", name, value);
    expect_text("%s", fix);
    shmem_init();
    FAIL("init accepted the setting");
}

BARE(a_bad_size_setting_is_named, 0, 3)
{
    refuse("FARSIDE_MAX_HEAP_SIZE", "lots", "such as 512M");
}

BARE(a_bad_setting_is_named_as_the_user_spelt_it, 2)
{
    refuse("SHMEM_SYMMETRIC_SIZE", "-1g", "such as 512M");
}

BARE(a_bad_count_setting_is_named, 2)
{
    refuse("NVSHMEM_MAX_TEAMS", "few", "whole number from 4");
}

BARE(a_bad_algorithm_setting_is_named, 2)
{
    refuse("FARSIDE_COLLECTIVE_ALGORITHM", "fastest", "auto, packets, direct");
}

BARE(a_bad_log_level_is_named, 2)
{
    refuse("FARSIDE_DEBUG", "loud", "warn, info, trace");
}

BARE(one_pe_with_a_bad_setting_ends_the_job, 3)
{
    if (is_pe_1())
        refuse("FARSIDE_MAX_TEAMS", "many", "farside: PE 1 (");
    shmem_init();
    shmem_barrier_all();
    FAIL("passed a barrier that PE 1 never reached");
}

/* The failing PE stays alive here, so no launcher comes to the others' rescue. */
/* labels: tsan */
BARE(init_fails_on_all_pes_if_it_fails_on_one, 3)
{
    int provided;
    if (is_pe_1())
        setenv("FARSIDE_MAX_TEAMS", "many", 1);
    expect_text("PE 1 could not start");
    CHECK(shmem_init_thread(SHMEM_THREAD_SINGLE, &provided) != 0);
    unsetenv("FARSIDE_MAX_TEAMS");
    shmem_init();
    prove_job_works(3);
    shmem_finalize();
}

/* PEs that ran different algorithms would wait for each other for ever. */
BARE(pes_must_agree_on_the_algorithm, 3)
{
    setenv("FARSIDE_COLLECTIVE_ALGORITHM", is_pe_1() ? "direct" : "packets", 1);
    expect_failure();
    expect_text("FARSIDE_COLLECTIVE_ALGORITHM is packets on PE 0 and direct on PE 1.");
    shmem_init();
    FAIL("init accepted different algorithms");
}

BARE(the_farside_name_wins_and_foreign_settings_are_accepted, 2)
{
    setenv("FARSIDE_MAX_HEAP_SIZE", "32M", 1);
    setenv("NVSHMEM_MAX_MEMORY_PER_GPU", "1G", 1);
    setenv("NVSHMEM_IB_ENABLE_IBGDA", "1", 1);
    setenv("NVSHMEM_REMOTE_TRANSPORT", "none", 1);
    setenv("NVSHMEM_DISABLE_NCCL", "true", 1);
    setenv("NVSHMEM_DEBUG_SUBSYS", "ALL", 1);
    setenv("NVSHMEM_SYMMETRIC_SIZE", "20kk", 1);
    shmem_init();
    prove_job_works(2);
    CHECK(!shmem_malloc(100 << 20));
    shmem_finalize();
}

static bool file_says(const char *path, const char *words)
{
    char text[4096] = "";
    FILE *file = fopen(path, "re");
    CHECK(file && fread(text, 1, sizeof text - 1, file) > 0);
    fclose(file);
    return strstr(text, words) != NULL;
}

BARE(the_log_goes_to_a_file_and_errors_to_stderr_too, 0, 2)
{
    char host[65] = "", path[128];
    shmemx_uniqueid_t id = {{0}};
    CHECK(gethostname(host, sizeof host - 1) == 0);
    snprintf(path, sizeof path, "100%%.%s.%d.log", host, (int)getpid());
    setenv("NVSHMEM_DEBUG", "INFO", 1);
    setenv("NVSHMEM_DEBUG_FILE", "100%.%h.%p.log", 1);
    expect_text("cannot also be PE 7 of 9");
    expect_one_message();
    shmem_init();
    if (shmem_my_pe() == 0)
        CHECK(shmemx_init_uniqueid(&id, 7, 9) != 0 && file_says(path, "cannot also be PE 7 of 9"));
    shmem_finalize();
    CHECK(file_says(path, "shmem_init: PEs: ") && unlink(path) == 0);
}

BARE(a_log_file_that_cannot_be_written_loses_nothing, 0)
{
    setenv("FARSIDE_DEBUG", "info", 1);
    setenv("FARSIDE_DEBUG_FILE", "nowhere/log", 1);
    expect_text("cannot write to nowhere/log: No such file or directory");
    expect_text("FARSIDE_DEBUG_FILE");
    expect_text("shmem_init: PEs: 1.");
    shmem_init();
    shmem_finalize();
}
