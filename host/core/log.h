/* Writes the runtime's messages: one line each, in one write, so that the PEs' lines do not mix. */
#ifndef FS_HOST_CORE_LOG_H
#define FS_HOST_CORE_LOG_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

__attribute__((format(printf, 3, 4))) void fs_log(fs_log_level level, const char *call, const char *format,
                                                  ...);
/* For output that the user has asked for. It is written at any log level, and to stderr only if there is no
 * log file. */
__attribute__((format(printf, 2, 3))) void fs_log_result(const char *call, const char *format, ...);
void fs_log_as(int pe);

#pragma GCC visibility pop

#endif
