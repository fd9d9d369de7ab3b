/* What a process has once, however many jobs it is in. */
#include "host/core/process.h"
#include "host/core/job.h"

fs_process_state fs_process;
fs_job fs_default_job;
_Thread_local fs_job *fs_current_job = &fs_default_job;
_Thread_local bool fs_is_ending_thread;

bool fs_process_visit_jobs(bool (*visit)(fs_job *job))
{
    bool result = false;
    fs_process.visitors++;
    for (fs_job *job = fs_process.jobs; job; job = job->watch.next)
        result |= visit(job);
    fs_process.visitors--;
    return result;
}
