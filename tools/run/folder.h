/* The job's private temporary folder. */
#pragma once

#include "util/error.h"

typedef struct fs_folder {
    char path[80]; /* short, because MPS puts sockets in it and a socket's path ends at 107 bytes */
} fs_folder;

int fs_folder_create(fs_folder *folder, fs_error *error);
void fs_folder_remove(const fs_folder *folder);
