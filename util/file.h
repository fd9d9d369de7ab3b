/* Reads the small files of /proc and /sys. */
#pragma once

#include <stdio.h>
#include <string.h>

/* Reads the first line without its newline, or "" on failure. */
static inline void fs_read_line(const char *path, char *line, int size)
{
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, size, file))
        line[0] = '\0';
    line[strcspn(line, "\n")] = '\0';
    if (file)
        fclose(file);
}
