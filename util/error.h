/* How internals fail: they return -1 and leave a sentence for the user in an fs_error. */
#pragma once

#include <stddef.h>

typedef struct fs_error {
    char text[768]; /* the cause, then the remedy */
} fs_error;

__attribute__((format(printf, 2, 3))) void fs_error_format(fs_error *error, const char *format, ...);
/* Appends to a string, truncating at `size`. */
__attribute__((format(printf, 3, 4))) void fs_text_append(char *text, size_t size, const char *format, ...);
#define fs_error_append(error, ...) fs_text_append((error)->text, sizeof(error)->text, __VA_ARGS__)

/* Fills in the error and yields -1, for `return fs_error_set(...)`. A macro, so that static analysis
 * sees the value. */
#define fs_error_set(error, ...) (fs_error_format(error, __VA_ARGS__), -1)
