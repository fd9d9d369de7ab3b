/* Keeps the device state up to date in the program's CUDA modules. They all belong to the default job. */
#pragma once

#include "host/core/job.h"

bool fs_modules_exist(void);
int fs_modules_check(fs_error *error); /* checks their ABI versions */
/* Copies the GPU's device state to the modules that lack it, or to all. */
void fs_modules_publish(fs_job *job, const char *call, bool rewrite_current);
void fs_modules_retry(fs_job *job, const char *call);
void fs_modules_forget(void);

/* What a module's copy of the device state holds. */
void fs_modules_image(unsigned char image[sizeof(fs_device_state)], const fs_device_state *state);
