/* A public call, as checks, tracing, the summary and recovery see it. dispatch.h describes each. */
#ifndef FS_HOST_API_CALL_INFO_H
#define FS_HOST_API_CALL_INFO_H

#include "host/core/calls.h"

typedef enum fs_call_kind {
    FS_ASKS,    /* a query, or a step of another visit's call: neither counted nor traced */
    FS_ACTS,    /* needs no other PE */
    FS_MOVES,   /* a transfer or an atomic */
    FS_WAITS,   /* this and the next two wait for other PEs, unless on a stream */
    FS_MEETS,   /* a barrier or a collective */
    FS_ARRANGES /* a collective call on the heap or the teams, or init or finalize */
} fs_call_kind;

typedef struct fs_stretch {
    const void *start;
    size_t bytes; /* 0 for none */
} fs_stretch;

/* A call as the program made it. Nothing in it has been checked. */
typedef struct fs_call_info {
    fs_call by;
    fs_call_kind kind;
    size_t bytes;         /* moved; of a collective, one member's share */
    fs_stretch ranges[3]; /* the memory that it names, apart from that of the requests below */
    const fs_strided_request *strided;
    const fs_wait_request *wait;
} fs_call_info;

#pragma GCC visibility push(hidden)

/* From here on each call is a visit. Only for when no other thread can be in a call. */
void fs_entry_watch(void);
/* Shows a visit to tracing and the summary. The first returns the time for the second. */
uint64_t fs_entry_begin(const fs_call_info *visit);
void fs_entry_end(const fs_call_info *visit, uint64_t start_ns);

#pragma GCC visibility pop
#endif
