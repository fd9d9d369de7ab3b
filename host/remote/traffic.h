/* What this PE has sent to far PEs. It is no part of the API: bench/scale.c reads it. */
#ifndef FS_HOST_REMOTE_TRAFFIC_H
#define FS_HOST_REMOTE_TRAFFIC_H

#include <stdint.h>

typedef struct fs_traffic {
    uint64_t notes;    /* of collectives; a count that no timing changes */
    uint64_t messages; /* that carried those and all else, such as a long wait's questions; not RDMA */
    int peers;         /* that it has a line to or from */
} fs_traffic;

fs_traffic fs_host_traffic(void); /* all 0 in a job with no far PEs */

#endif
