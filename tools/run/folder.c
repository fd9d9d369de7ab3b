/* Makes and removes the folder that holds the files of PMIx, MPS and MPI. */
#include "tools/run/folder.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int fs_folder_create(fs_folder *folder, fs_error *error)
{
    const char *const parents[] = {getenv("TMPDIR"), "/tmp", "/dev/shm"};
    for (size_t i = 0; i < sizeof parents / sizeof *parents; i++) {
        if (!parents[i] || parents[i][0] != '/')
            continue;
        int length = snprintf(folder->path, sizeof folder->path, "%s/farside-XXXXXX", parents[i]);
        if (length < (int)sizeof folder->path && mkdtemp(folder->path))
            return 0;
    }
    return fs_error_set(error, "cannot make a temporary folder: %s. Set TMPDIR to a short, writable path.",
                        strerror(errno));
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    (void)file, (void)kind, (void)place;
    remove(path);
    return 0;
}

void fs_folder_remove(const fs_folder *folder)
{
    nftw(folder->path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
