/* The sections of a report on one host. Each asks the code that the runtime itself runs. */
#ifndef FS_INFO_SECTIONS_H
#define FS_INFO_SECTIONS_H

#include "host/core/settings.h"
#include "tools/info/ports.h"
#include "util/cuda.h"

/* software.c */
void fs_info_version(void);
void fs_info_libraries(fs_info_report *report);

/* settings.c. The check returns whether init would accept the settings. */
bool fs_info_settings_check(fs_info_report *report, fs_settings *settings);
void fs_info_settings_print(bool with_meanings);

/* gpus.c */
typedef struct fs_info_gpus {
    const fs_cuda *cuda;
    int count;
    fs_error why_none;
} fs_info_gpus;

typedef enum fs_info_access { FS_INFO_NO_ACCESS, FS_INFO_ACCESS, FS_INFO_ACCESS_WITH_ATOMICS } fs_info_access;

void fs_info_gpus_open(fs_info_gpus *gpus); /* makes no context */
fs_info_access fs_info_gpu_access(const fs_info_gpus *gpus, int from, int to);
void fs_info_gpus_check(fs_info_report *report, const fs_info_gpus *gpus, const fs_settings *settings);

/* network.c */
typedef struct fs_info_transport {
    fs_remote kind;
    bool works, has_rdma, takes_gpu;
    char device[sizeof((fs_transport *)0)->device];
    fs_info_usable_ports usable; /* by verbs */
    fs_error why_not;
} fs_info_transport;

/* Opens a transport as init would for a PE with that locality, and closes it. */
fs_info_transport fs_info_transport_try(fs_remote kind, const fs_settings *settings, fs_locality locality,
                                        bool one_host);
const char *fs_info_transport_name(fs_remote kind);
/* Returns whether GPU memory would go to the NIC directly. */
bool fs_info_goes_direct(const fs_info_transport *transport, const fs_info_gpus *gpus, int gpu,
                         const fs_settings *settings, fs_error *how);
void fs_info_network_check(fs_info_report *report, const fs_info_gpus *gpus, const fs_settings *settings,
                           bool one_host);

#endif
