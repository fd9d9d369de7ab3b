/* farside-info: says what Farside would use on this host and what is amiss; under a launcher, tries every
 * pair of PEs. */
#include "bootstrap/origin.h"
#include "tools/info/job.h"

#include <shmem.h>
#include <stdlib.h>

enum { USAGE_STATUS = 2 };

static void print_chosen_sections(const fs_info_options *options, fs_info_report *report)
{
    fs_settings settings;
    if (options->version)
        fs_info_version();
    if (options->build)
        fs_info_libraries(report);
    if (options->settings) {
        fs_info_settings_check(report, &settings);
        fs_info_settings_print(true);
    }
    if (report->count > 0)
        fs_info_print_problems(report);
}

static void check_all(const fs_info_options *options, fs_info_report *report)
{
    fs_settings settings;
    fs_info_gpus gpus = {0};
    /* Initialise only under a launcher: a failed init ends the process, and this is the tool for finding out
     * why. */
    const bool is_launched = getenv("PMIX_NAMESPACE") || fs_origin_find().processes > 1;
    if (is_launched)
        shmem_init();
    const bool is_job = is_launched && shmem_n_pes() > 1, prints = !is_job || shmem_my_pe() == 0;
    const bool has_settings = fs_info_settings_check(report, &settings);
    if (prints)
        fs_info_version();
    if (!options->skips_gpu)
        fs_info_gpus_open(&gpus);
    if (prints && (!is_job || options->all)) {
        fs_info_libraries(report);
        if (!options->skips_gpu)
            fs_info_gpus_check(report, &gpus, &settings);
        if (has_settings)
            fs_info_network_check(report, &gpus, &settings);
        else
            fs_info_heading(report, "The network was not tried, as a setting is wrong.");
        fs_info_settings_print(options->all);
    }
    fflush(stdout);
    if (is_job)
        fs_info_job_run(options, &gpus, &settings, report);
    if (prints)
        fs_info_print_problems(report);
    fflush(stdout); /* before another PE can exit, and the launcher end this one */
    if (is_launched)
        shmem_finalize();
}

int main(int argc, char **argv)
{
    static fs_info_report report;
    fs_info_options options;
    fs_error error;
    if (fs_info_options_parse(&options, argc, argv, &error)) {
        fprintf(stderr, "farside-info: %s\n", error.text);
        return USAGE_STATUS;
    }
    if (options.help)
        fputs(fs_info_usage, stdout);
    else if (!options.all && (options.version || options.build || options.settings))
        print_chosen_sections(&options, &report);
    else
        check_all(&options, &report);
    if (fflush(stdout) || ferror(stdout)) {
        fputs("farside-info: cannot write the report.\n", stderr);
        return EXIT_FAILURE;
    }
    return report.has_error ? EXIT_FAILURE : EXIT_SUCCESS;
}
