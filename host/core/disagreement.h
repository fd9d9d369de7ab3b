/* Builds the error messages for members whose calls differ, and for two concurrent callers in one team. */
#ifndef FS_HOST_CORE_DISAGREEMENT_H
#define FS_HOST_CORE_DISAGREEMENT_H

#include "device/abi.h"
#include "util/error.h"

#pragma GCC visibility push(hidden)

void fs_disagreement_explain(int team, const fs_signature *mine, int pe, const fs_signature *theirs,
                             fs_error *error);
void fs_disagreement_explain_fault(const fs_fault *fault, fs_error *error); /* FS_FAULT_BUSY or _DISAGREE */

#define FS_ONE_AT_A_TIME \
    "A team runs one collective at a time. Order the calls, or give each caller a team of its own."

#pragma GCC visibility pop
#endif
