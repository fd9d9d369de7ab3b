/* The RDMA ports that the kernel lists. These are known even where no transport starts. */
#pragma once

#include "tools/info/report.h"
#include "transports/topology.h"

typedef struct fs_info_usable_ports {
    int count;
    struct {
        char name[80]; /* as in mlx5_0:1 */
        int gid;
    } ports[FS_MOST_PORTS];
} fs_info_usable_ports;

typedef struct fs_info_line {
    char text[80];
} fs_info_line;

/* The first line of the file whose path this formats, or "". */
FS_INFO_FORMAT(1) fs_info_line fs_info_read(const char *format, ...);

/* `folder` is /sys/class/infiniband, and `hcas` is FARSIDE_HCA_LIST. */
void fs_info_ports_check(fs_info_report *report, const char *folder, const char *hcas,
                         const fs_info_usable_ports *usable);
