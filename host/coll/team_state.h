/* What the host keeps for each team, beside the symmetric fs_team. */
#pragma once

#include "host/coll/hierarchy.h"
#include "host/coll/stream_order.h"

enum {
    FS_WINDOW_BYTES = 128 << 10,
    FS_WINDOW_ROOM = FS_WINDOW_BYTES + 4096 /* tree.c appends the call signature */
};

/* A multi-node team's staging buffers, for host collectives and for kernels'. */
typedef struct fs_windows {
    char *plain, *pinned, *on_device;
} fs_windows;

typedef struct fs_team_state {
    int contexts;
    bool on_streams; /* work may still be queued on a stream of the program's */
    void *stream;    /* for host collectives on GPU memory */
    fs_hierarchy hierarchy;
    fs_windows windows;
    _Atomic uint64_t active_set; /* the id of the set that the team is kept for */
    fs_stream_order order;
} fs_team_state;
