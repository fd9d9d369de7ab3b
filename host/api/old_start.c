/* Implements the deprecated start_pes, which initializes once however often it is called, and finalizes at
 * exit. */
#include "host/core/failure.h"
#include "host/core/job.h"

#include <stdlib.h>
#include <unistd.h>

/* A PE that fails must not wait for the others, nor one whose job is over, and a forked child is no PE. */
static void finalize(int status, void *process)
{
    if (status != 0 || (intptr_t)process != getpid() || !fs_host_is_initialized())
        return;
    fflush(NULL);
    if (!fs_current_job->node->abort_status)
        fs_host_finalize("start_pes");
}

void fs_host_init_until_exit(const char *call)
{
    fs_job *job = fs_current_job;
    if (fs_host_is_initialized())
        return;
    fs_host_init_or_exit(call, (fs_start){.method = FS_BY_LAUNCHER});
    if (on_exit(finalize, (void *)(intptr_t)getpid()))
        fs_fatal(job, call, "Out of host memory.");
}
