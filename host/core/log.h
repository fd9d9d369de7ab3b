/* Writes the runtime's messages: one line each, in one write, so that the PEs' lines do not mix. */
#pragma once

#include "host/core/process.h"
#include "host/core/settings.h"

__attribute__((format(printf, 4, 5))) void fs_log(fs_job *job, fs_log_level level, const char *call,
                                                  const char *format, ...);
