/* The part of start-up by a launcher that needs PMIx's headers. */
#ifndef FS_BOOTSTRAP_LAUNCHER_H
#define FS_BOOTSTRAP_LAUNCHER_H

#include "bootstrap/bootstrap.h"

int fs_pmix_open(fs_bootstrap **out, fs_error *error);

#endif
