/* The error state, which a program can ask for instead of an exit:
 *
 *   where the process would exit:  record the error;  stop the kernels and the network;  return
 *   a call that is under way:      its waits fall through, its steps do nothing, and it returns a status
 *   finalize:                      waits until all calls have returned;  frees all, without a barrier */
#include "farside.h"
#include "host/api/dispatch.h"
#include "host/core/failure.h"
#include "host/core/job.h"
#include "host/core/log.h"

int farside_set_error_mode(farside_error_mode_t mode)
{
    fs_job *job = fs_current_job;
    const bool returns = mode == FARSIDE_ERRORS_RETURN;
    if (!returns && mode != FARSIDE_ERRORS_EXIT) {
        fs_log(job, FS_LOG_WARN, __func__,
               "%d is not a mode. Pass FARSIDE_ERRORS_EXIT or FARSIDE_ERRORS_RETURN.", (int)mode);
        return 1;
    }
    if (returns == job->error.is_returned)
        return 0;
    if (fs_host_is_initialized()) {
        fs_log(job, FS_LOG_WARN, __func__,
               "The job is running. Set the mode before init, or after finalize.");
        return 1;
    }
    job->error.abort_status = 0;
    job->error.is_returned = returns;
    if (returns)
        fs_dispatch_instrument();
    return 0;
}

static farside_error_code_t code_of(uint32_t abort_status)
{
    return abort_status == 0                   ? FARSIDE_SUCCESS
           : abort_status & FS_ABORT_REQUESTED ? FARSIDE_ERROR_ABORTED
           : abort_status & FS_ABORT_LATE      ? FARSIDE_ERROR_TIMEOUT
           : abort_status & FS_ABORT_STUCK     ? FARSIDE_ERROR_PE_LOST
                                               : FARSIDE_ERROR_OTHER;
}

farside_error_code_t farside_get_async_error(farside_error_t *error)
{
    fs_error_state *state = &fs_current_job->error;
    if (!error)
        return code_of(state->abort_status);
    pthread_mutex_lock(&state->lock);
    const uint32_t abort_status = state->abort_status;
    error->code = code_of(abort_status), error->pe = (int)(abort_status >> FS_ABORT_PE_SHIFT) - 1;
    snprintf(error->message, sizeof error->message, "%.*s", abort_status ? (int)sizeof error->message - 1 : 0,
             state->message.text);
    pthread_mutex_unlock(&state->lock);
    return error->code;
}

/* May be called even while finalize runs. */
void farside_abort(const char *reason)
{
    fs_job *job = fs_current_job;
    if (!job->error.is_open || fs_job_has_failed(job))
        return;
    job->error.active_calls++;
    if (job->error.is_open && fs_job_is_running(job))
        fs_fatal_blaming(job, __func__, FS_LOST | FS_ABORT_REQUESTED, job->state.pe,
                         "The program has aborted the job%s%s", reason ? ": " : ".", reason ? reason : "");
    job->error.active_calls--;
}
