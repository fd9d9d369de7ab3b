/* Chooses the network devices that UCX may use. */
#pragma once

#include "transports/transport.h"

/* Names with commas between them, as in UCX_NET_DEVICES. */
typedef struct fs_ucx_names {
    char text[1024];
} fs_ucx_names;

/* Adds a name, unless it is there already or does not fit. */
void fs_ucx_names_add(fs_ucx_names *names, const char *name);

typedef struct fs_ucx_devices {
    fs_ucx_names rdma, tcp;
    bool by_subnet; /* each RDMA port reaches only its own subnet */
} fs_ucx_devices;

int fs_ucx_choose_devices(const fs_transport_options *options, fs_ucx_devices *devices, fs_error *error);
