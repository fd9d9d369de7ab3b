/* Keeps the view, the runtime state that kernels read, up to date in every CUDA module of the process. */
#ifndef FS_HOST_GPU_MODULES_H
#define FS_HOST_GPU_MODULES_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

bool fs_modules_exist(void);
int fs_modules_check(fs_error *error);     /* checks their ABI versions */
void fs_modules_publish(const char *call); /* copies the GPU's current view to every module */
void fs_modules_retry(const char *call);
void fs_modules_forget(void);
/* Register and unregister a CUmodule or CUlibrary. On failure, they log the cause and return 1. */
int fs_modules_add(const char *call, void *handle, bool is_library);
int fs_modules_remove(const char *call, const void *handle);

#pragma GCC visibility pop

#endif
