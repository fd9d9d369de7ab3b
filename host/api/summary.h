/* The report of FARSIDE_SUMMARY: this PE's calls, bytes and time spent waiting. */
#pragma once

#include "host/api/dispatch.h"
#include "host/core/job.h"

int fs_summary_open(fs_job *job, fs_error *error);
/* Counts a call that began at `start_ns` and ends now. */
void fs_summary_count(fs_job *job, const fs_call_info *info, uint64_t start_ns);
/* Prints what has been counted, if anything. */
void fs_summary_print(fs_job *job);
