/* The dispatch table, fs_host_dispatch, through which every public call but init and finalize goes. It points
 * straight at the calls of host/core/calls.h, until checks, tracing, the summary or recovery switch it to
 * instrumented wrappers. */
#pragma once

#include "host/core/calls.h"
#include "host/core/process.h"

#define FS_VOID_ENTRY(name, parameters, ...) void(*_Atomic name) parameters;
#define FS_ENTRY(result, failed, name, parameters, ...) result(*_Atomic name) parameters;
typedef struct fs_dispatch_table {
    FS_ENTRIES(FS_VOID_ENTRY, FS_ENTRY)
} fs_dispatch_table;

extern fs_dispatch_table fs_host_dispatch;

/* For the calls that have nothing else to return: 1 in the error state, and else 0. */
int fs_host_outcome(void);

typedef enum fs_call_kind {
    FS_CALL_QUERY, /* a query, or a step of another call: neither counted nor traced */
    FS_CALL_LOCAL, /* needs no other PE */
    FS_CALL_RMA,   /* a transfer or an atomic */
    FS_CALL_WAIT,  /* this and the next two wait for other PEs, unless on a stream */
    FS_CALL_COLL,  /* a barrier or a collective */
    FS_CALL_SETUP  /* a collective call on the heap or the teams, or init or finalize */
} fs_call_kind;

typedef struct fs_byte_range {
    const void *start;
    size_t bytes; /* 0 for none */
} fs_byte_range;

/* A call as the program made it, for checks, tracing, the summary and recovery. None of it is checked yet. */
typedef struct fs_call_info {
    fs_call by;
    fs_call_kind kind;
    size_t bytes;            /* moved; of a collective, one member's share */
    fs_byte_range ranges[3]; /* the memory that it accesses, apart from that of the requests below */
    const fs_strided_request *strided;
    const fs_wait_request *wait;
} fs_call_info;

/* Switches the dispatch table to the instrumented wrappers. */
void fs_dispatch_instrument(void);
/* These two report a call to tracing and the summary. The first returns the `start_ns` for the second. */
uint64_t fs_dispatch_begin(fs_job *job, const fs_call_info *info);
void fs_dispatch_end(fs_job *job, const fs_call_info *info, uint64_t start_ns);
/* Ends the queries that the error state allows. Returns when no other thread is in a call. */
void fs_dispatch_close(fs_job *job);

/* tracing.c: NVTX ranges around calls, for Nsight Systems and other tools. */
bool fs_tracing_open(void); /* whether a tool is attached; without one the next two do nothing */
void fs_tracing_begin(const fs_call_info *info);
void fs_tracing_end(void);

/* summary.c: the report of FARSIDE_SUMMARY, with this PE's calls, bytes and time spent waiting. */
int fs_summary_open(fs_job *job, fs_error *error);
/* Counts a call that began at `start_ns` and ends now. */
void fs_summary_count(fs_job *job, const fs_call_info *info, uint64_t start_ns);
/* Prints what has been counted, if anything. */
void fs_summary_print(fs_job *job);
