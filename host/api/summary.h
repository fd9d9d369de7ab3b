/* The report of FARSIDE_SUMMARY: this PE's calls, bytes and time spent waiting. */
#ifndef FS_HOST_API_SUMMARY_H
#define FS_HOST_API_SUMMARY_H

#include "host/api/call_info.h"

#pragma GCC visibility push(hidden)

/* Counts a call that began at `start_ns` and ends now. */
void fs_summary_count(const fs_call_info *info, uint64_t start_ns);
/* Prints what has been counted, if anything, and forgets it. */
void fs_summary_print(void);

#pragma GCC visibility pop
#endif
