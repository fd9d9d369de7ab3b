/* Builds the error messages for members whose calls differ, and for two concurrent callers in one team. */
#pragma once

#include "device/abi.h"
#include "host/core/process.h"
#include "util/error.h"

#include <inttypes.h>

/* The detail in the call signature of a call on the heap. */
typedef enum fs_heap_action {
    FS_REGISTER,
    FS_ALLOCATE_HOST,
    FS_ALLOCATE_GPU,
    FS_RESIZE_HOST,
    FS_RESIZE_GPU,
    FS_FREE_HOST,
    FS_FREE_GPU
} fs_heap_action;
const char *fs_collective_name(fs_collective_kind kind);

void fs_disagreement_explain(fs_job *job, int team, const fs_signature *mine, int pe,
                             const fs_signature *theirs, fs_error *error);
fs_error fs_disagreement_explain_fault(fs_job *job, const fs_fault *fault); /* FS_FAULT_BUSY or _DISAGREE */

#define FS_SIZES_DIFFER                                          \
    "PE %d sends %" PRIu64 " bytes, but PE %d receives %" PRIu64 \
    ". A send and its receive must have the same size, and "     \
    "they match in the order of their calls."
#define FS_ONE_AT_A_TIME \
    "A team runs one collective at a time. Order the calls, or give each caller a team of its own."
