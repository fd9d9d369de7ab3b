/* The settings, which init reads from the environment. */
#ifndef FS_HOST_SETTINGS_H
#define FS_HOST_SETTINGS_H

#include "util/error.h"

#include <stdint.h>
#include <stdio.h>

typedef enum fs_log_level { FS_LOG_WARN, FS_LOG_INFO, FS_LOG_TRACE } fs_log_level;

enum { FS_MOST_TEAMS = 1024 };

typedef struct fs_settings {
    uint64_t symmetric_size;
    uint64_t max_heap_size; /* 0 for what the machine has */
    uint64_t max_teams;
    uint64_t algorithm; /* an fs_algorithm */
    uint64_t log_level; /* an fs_log_level */
    uint64_t print_version, print_settings;
    char uid_interface[256];
} fs_settings;

int fs_settings_read(fs_settings *settings, fs_error *error);

/* As a Markdown table, the one that docs/settings.md holds. */
void fs_settings_describe(FILE *out);

#endif
