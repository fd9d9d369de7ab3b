/* Turns the settings into the arguments of fs_transport_select. It needs no job, so farside-info links it. */
#pragma once

#include "host/core/settings.h"
#include "transports/table.h"

/* Points into itself and into the settings, so it must not be copied. */
typedef struct fs_network_options {
    fs_listener_options listener;
    fs_transport_options transport; /* the caller adds the connector and the contacts */
    fs_transport_request request;   /* the caller adds the PEs and their gather */
    char mapped_port[FS_SETTING_TEXT];
    fs_spelling setting;
} fs_network_options;

void fs_network_options_fill(fs_network_options *out, const fs_settings *settings, fs_locality locality,
                             bool one_host);
