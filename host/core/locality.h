/* Works out where the PEs are: on which host, in which node, and whose memory is mapped here. */
#ifndef FS_HOST_CORE_LOCALITY_H
#define FS_HOST_CORE_LOCALITY_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

typedef struct fs_name {
    char text[96];
} fs_name;
fs_name fs_pe_name(int pe); /* as in "PE 2 (node7)" */
const char *fs_host_of(int pe);
int fs_layout_name_host(fs_layout *layout, int pe, const fs_host_name *name,
                        fs_error *error); /* call for each PE in order */
int fs_layout_open(fs_layout *layout, const fs_host_id *hosts, int pe, int n_pes, fs_error *error);
void fs_layout_close(fs_layout *layout);
void fs_layout_describe(const fs_layout *layout, int n_pes, fs_view *view); /* view->workspace must be set */

#pragma GCC visibility pop

#endif
