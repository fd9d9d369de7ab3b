/* Makes a program's own GPU memory symmetric, by mapping it a second time at the heap's end. */
#ifndef FS_HOST_MEMORY_REGISTRATIONS_H
#define FS_HOST_MEMORY_REGISTRATIONS_H

#include "host/core/state.h"

#pragma GCC visibility push(hidden)

/* The first two are collective. */
void *fs_registration_add(const char *call, void *buffer, size_t bytes);
int fs_registration_remove(const char *call, void *address, size_t bytes);
bool fs_registration_holds(uint64_t offset); /* or has held */
void fs_registrations_close(void);

#pragma GCC visibility pop

#endif
