/* The rest of what the library's schedules call, none of which takes time in the model. */
#include "host/coll/collectives.h"
#include "host/core/failure.h"
#include "host/core/platform.h"
#include "host/remote/remote_rma.h"
#include "simulator.h"

#include "host/check/bounds.h"
#include "host/coll/conduct.h"
#include "host/core/disagreement.h"

#include <stdio.h>
#include <stdlib.h>

static _Noreturn void out_of_scope(const char *function)
{
    fprintf(stderr, "model: The schedule has called %s.\n", function);
    model_fail("The model does not stand in for that.");
}

void *fs_allocate(fs_job *job, const char *call, size_t count, size_t size)
{
    (void)job, (void)call;
    return model_allocate(count, size);
}

/* No put is outstanding when a barrier begins. */
void fs_far_complete(fs_job *job, const char *call)
{
    (void)job, (void)call;
}

void fs_trace_collective(fs_job *job, const char *call, fs_collective r, fs_algorithm algorithm)
{
    (void)job, (void)call, (void)r, (void)algorithm;
}

void fs_far_quiet(const char *call)
{
    (void)call, out_of_scope(__func__);
}

fs_algorithm fs_pairwise(fs_conductor *c, fs_collective r, bool anywhere)
{
    (void)c, (void)r, (void)anywhere, out_of_scope(__func__);
}

char *fs_locate(const char *call, const void *address, size_t bytes, int pe)
{
    (void)call, (void)address, (void)bytes, (void)pe, out_of_scope(__func__);
}

void fs_bounds_bytes(fs_job *job, const char *call, const void *address, size_t bytes)
{
    (void)job, (void)call, (void)address, (void)bytes, out_of_scope(__func__);
}

void fs_bounds_buffers(fs_job *job, const char *call, fs_collective r)
{
    (void)job, (void)call, (void)r, out_of_scope(__func__);
}

uint64_t fs_offset_outside_heap(const void *address)
{
    return fs_heap_offset(&fs_default_job.gpu.state, address);
}

void fs_fail(const char *call, fs_fault_kind kind, uint64_t first, uint64_t second)
{
    (void)call, (void)kind, (void)first, (void)second, out_of_scope(__func__);
}

void fs_disagreement_explain(fs_job *job, int team, const fs_signature *mine, int pe,
                             const fs_signature *theirs, fs_error *error)
{
    (void)job, (void)team, (void)mine, (void)pe, (void)theirs, (void)error, out_of_scope(__func__);
}

bool fs_fatal_deferring(fs_job *job, const char *call, bool reports, const fs_error *error)
{
    (void)job, (void)call, (void)reports, (void)error, out_of_scope(__func__);
}

bool fs_check_job(fs_job *job)
{
    (void)job, out_of_scope(__func__);
}
