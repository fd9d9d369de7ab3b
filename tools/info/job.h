/* Runs farside-info's checks under a launcher. */
#pragma once

#include "tools/info/options.h"
#include "tools/info/sections.h"

/* Collective. Checks each host and tries every pair. PE 0 prints, and its report gets all problems. */
void fs_info_job_run(const fs_info_options *options, const fs_info_gpus *gpus, const fs_settings *settings,
                     fs_info_report *report);
