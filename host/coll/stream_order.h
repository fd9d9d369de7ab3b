/* Runs a team's collectives in the order of their calls, whatever streams and graphs they are in. */
#pragma once

#include "host/core/calls.h"
#include "host/core/process.h"

typedef struct fs_stream_order {
    const char *_Atomic caller; /* the call that is launching, or NULL */
    uint64_t kernels;           /* launched so far, of those that count themselves as they finish */
    unsigned long long stream;  /* the id of the last call's stream */
    struct fs_graph_order *graphs;
    struct fs_capture *capture; /* during a call that is being captured */
} fs_stream_order;

/* The team's own stream, for work that is on none of the program's streams. */
void *fs_teams_stream(fs_job *job, const char *call, int team);

/* A collective calls begin, launches its kernels, and calls end. It then waits for the kernels, if it blocks,
 * and calls release. If begin returns false, the job has failed. */
bool fs_stream_order_begin(fs_job *job, fs_call by, int team);
void fs_stream_order_end(fs_job *job, fs_call by, int team, unsigned counted_kernels);
/* Whether the call that has begun must count itself. It may do so anyway. */
bool fs_stream_order_counts(fs_job *job, int team);
void fs_stream_order_release(fs_job *job, int team);
void fs_stream_order_close(fs_job *job, int team, bool has_gpu);

/* Makes the call's stream wait for what is now on the other. */
void fs_stream_follow(fs_job *job, fs_call by, void *other);
