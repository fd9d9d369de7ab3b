/* Writes the runtime's messages: one line each, in one write, so that the PEs' lines do not mix. */
#pragma once

#include "host/core/process.h"
#include "host/core/settings.h"

__attribute__((format(printf, 4, 5))) void fs_log(fs_job *job, fs_log_level level, const char *call,
                                                  const char *format, ...);
/* For output that the user has asked for. It is written at any log level, and to stderr only if there is no
 * log file. */
__attribute__((format(printf, 3, 4))) void fs_log_result(fs_job *job, const char *call, const char *format,
                                                         ...);
