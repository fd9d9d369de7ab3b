/* Makes a program's own GPU memory symmetric, by mapping it a second time at the heap's end. */
#pragma once

#include "host/core/job.h"

/* Collective. Returns the buffer's symmetric address, or NULL. */
void *fs_host_registration_add(const char *call, void *buffer, size_t bytes);
/* Collective. On failure, logs the cause and returns 1. */
int fs_host_registration_remove(const char *call, void *address, size_t bytes);
/* Whether this offset of the GPU heap is in a registered range, or in the hole that one has left. */
bool fs_registration_holds(fs_job *job, uint64_t offset);
void fs_registrations_close(fs_job *job);
