/* The bootstraps over a launcher's own protocol. */
#ifndef FS_BOOTSTRAP_LAUNCHER_H
#define FS_BOOTSTRAP_LAUNCHER_H

#include "bootstrap/bootstrap.h"

int fs_pmix_open(fs_bootstrap **out, fs_deadline *timeouts, fs_error *error);
int fs_hydra_open(fs_bootstrap **out, fs_error *error);

/* Whether other PEs may be waiting for this process in an exchange. If it then ends without taking leave of
 * its launcher, that ends them too. */
bool fs_bootstrap_is_under_way(void);
/* Whether the latest job came from another bootstrap than this, and so may hold only some of its processes.
 */
bool fs_bootstrap_has_replaced(const char *name);

#endif
