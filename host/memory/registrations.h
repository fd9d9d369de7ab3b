/* Makes a program's own GPU memory symmetric, by mapping it a second time at the heap's end. */
#pragma once

#include "host/core/job.h"

/* Whether this offset of the GPU heap is in a registered range, or in the hole that one has left. */
bool fs_registration_holds(fs_job *job, uint64_t offset);
void fs_registrations_close(fs_job *job);
