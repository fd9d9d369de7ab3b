/* Counts this process's open descriptors, for tests that look for leaks. */
#ifndef FS_TEST_COMMON_OPEN_DESCRIPTORS_H
#define FS_TEST_COMMON_OPEN_DESCRIPTORS_H

#include <dirent.h>
#include <stdlib.h>

static inline int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        abort();
    while (readdir(folder))
        count++;
    if (closedir(folder))
        abort();
    return count;
}

#endif
