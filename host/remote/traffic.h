/* Counts what this PE has sent to far PEs. It is not part of the API: bench/scale.c reads it. */
#ifndef FS_HOST_REMOTE_TRAFFIC_H
#define FS_HOST_REMOTE_TRAFFIC_H

#include <stdint.h>

typedef struct fs_traffic {
    uint64_t notes;    /* tagged messages of collectives; independent of timing */
    uint64_t messages; /* all messages, including those and status queries, but not RDMA */
    int peers;         /* PEs that this one has a connection to or from */
} fs_traffic;

fs_traffic fs_host_traffic(void); /* all 0 in a job with no far PEs */

#endif
