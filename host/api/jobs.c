/* Jobs beside the default one. */
#include "host/api/jobs.h"
#include "host/api/dispatch.h"
#include "host/core/job.h"

#include <stdlib.h>

fs_job *fs_host_job_new(void)
{
    fs_job *job = calloc(1, sizeof *job);
    if (job)
        job->error.is_returned = true;
    fs_dispatch_instrument();
    return job;
}

void fs_host_job_free(fs_job *job)
{
    free(job);
}

fs_job *fs_host_job_select(fs_job *job)
{
    fs_job *previous = fs_current_job;
    fs_current_job = job ? job : &fs_default_job;
    return previous;
}
