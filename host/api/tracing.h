/* NVTX ranges around calls, for Nsight Systems and other tools. */
#pragma once

#include "host/api/dispatch.h"

bool fs_tracing_open(void); /* whether a tool is attached; without one the next two do nothing */
void fs_tracing_begin(const fs_call_info *info);
void fs_tracing_end(void);
