/* Carries the output of the PEs, and the launcher's messages, to stdout and stderr. */
#pragma once

#include "util/error.h"

#include <stdbool.h>

typedef struct fs_output fs_output;

/* `wake` is an eventfd, raised when fs_output_done or fs_output_failure changes. Returns NULL on failure. */
fs_output *fs_output_create(int pes, int wake, fs_error *error);

/* Yields the stdout and stderr of one PE, which the caller closes. Only before fs_output_start. */
int fs_output_attach(fs_output *output, int pe, int ends[2], fs_error *error);

int fs_output_start(fs_output *output, fs_error *error);

/* Prints a line of the launcher's, after whatever the PEs have written so far. */
__attribute__((format(printf, 2, 3))) void fs_output_say(fs_output *output, const char *format, ...);

/* Asks for the rest to be written. fs_output_done tells when it has been. */
void fs_output_finish(fs_output *output);
bool fs_output_done(fs_output *output);

/* The errno of the first write that failed, or 0. */
int fs_output_failure(fs_output *output);
