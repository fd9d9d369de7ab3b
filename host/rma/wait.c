/* Waits and tests from the host. Variables in GPU memory are polled by copying them over. */
#include "device/wait.h"
#include "device/address.h"
#include "host/core/failure.h"
#include "host/core/job.h"
#include "host/core/platform.h"
#include "host/gpu/driver.h"
#include "host/gpu/kernels.h"
#include "host/gpu/pointers.h"
#include "host/rma/stream_rma.h"

#include <stdlib.h>

static size_t wait_on_gpu(fs_job *job, fs_call by, fs_wait_request r, uint64_t *first_seen)
{
    const unsigned element = FS_TYPE_BYTES(r.type);
    const size_t bytes = fs_bytes(r.count, element);
    const void *ivars = fs_stream_translate(job, by, r.ivars, bytes, job->state.pe);
    fs_progress progress = {0, 0};
    fs_check_aligned(by.name, ivars, element);
    fs_check_cmp(by.name, r.cmp);
    if (fs_job_has_failed(job))
        return 0;
    if (by.stream != FS_NO_STREAM) {
        if (r.excluded)
            fs_gpu_check_reach(job, by, r.excluded);
        if (r.values)
            fs_gpu_check_reach(job, by, r.values);
        fs_gpu_launch(job, by.name, FS_KERNEL_wait, 1, 1, by.stream, (void *[]){NULL, &r});
        return 0;
    }
    void *copy = fs_allocate(job, by.name, r.count, element);
    if (!copy)
        return 0;
    r.ivars = copy;
    for (unsigned polls = 0;;) {
        fs_gpu_copy(job, by.name, copy, ivars, bytes);
        if (fs_scan(r, &progress) || !r.block ||
            !fs_wait_as(job, &polls,
                        (fs_spin){fs_for_values(by.name, r, progress.passed),
                                  (const char *)ivars + progress.passed * element, .pe = -1}))
            break;
    }
    *first_seen = fs_to_bits(copy, element);
    free(copy);
    return progress.result;
}

static uint64_t wait_on_gpu_for_one(fs_job *job, fs_call by, const void *ivar, fs_type type, int cmp,
                                    uint64_t wanted)
{
    uint64_t seen = 0;
    wait_on_gpu(job, by, (fs_wait_request){FS_ALL, true, type, cmp, ivar, 1, .value = wanted}, &seen);
    return seen;
}

uint64_t fs_host_signal_fetch(fs_call by, const uint64_t *signal)
{
    fs_job *job = fs_current_job;
    if (fs_needs_gpu(job, by, signal, job->state.pe))
        return wait_on_gpu_for_one(job, by, signal, FS_TYPE(FS_UNSIGNED, 8), FS_CMP_GE, 0);
    return fs_signal_fetch(fs_caller_of(by.name), signal);
}

uint64_t fs_host_wait_until(fs_call by, const void *ivar, fs_type type, int cmp, uint64_t wanted)
{
    fs_job *job = fs_current_job;
    if (fs_needs_gpu(job, by, ivar, job->state.pe))
        return wait_on_gpu_for_one(job, by, ivar, type, cmp, wanted);
    return fs_wait_until(fs_caller_of(by.name), ivar, type, cmp, wanted);
}

size_t fs_host_wait(fs_call by, fs_wait_request r)
{
    fs_job *job = fs_current_job;
    static _Thread_local struct {
        unsigned failures;
        bool is_in_run; /* no test has succeeded since the last reported failure */
    } tests;
    uint64_t unused;
    if (r.count > 0 && fs_needs_gpu(job, by, r.ivars, job->state.pe))
        return wait_on_gpu(job, by, r, &unused);
    const size_t result = fs_wait(fs_caller_of(by.name), r);
    /* A loop of failing tests is a wait too, and must let the PE that it waits for run. */
    if (r.block || fs_has_failed())
        return result;
    if (r.count == 0 || result != (r.quantifier == FS_ANY ? SIZE_MAX : 0)) {
        tests.is_in_run = false;
    } else if (++tests.failures % 256 == 0) {
        fs_test_failed(job, !tests.is_in_run, fs_for_values(by.name, r, 0));
        tests.is_in_run = true;
    }
    return result;
}
