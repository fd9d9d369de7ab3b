/* Runs libnccl's calls on a communicator's job. One that needs a current job selects it only for its own
 * length, so the thread's other calls go on using theirs. */
#include "host/api/communicators.h"
#include "device/coll/select.h"
#include "host/api/dispatch.h"

#include "host/api/leave.h"
#include "host/coll/collectives.h"
#include "host/coll/far_team.h"
#include "host/coll/team_state.h"
#include "host/core/failure.h"
#include "host/core/log.h"
#include "host/gpu/driver.h"
#include "host/memory/exports.h"
#include "host/memory/gpu_setup.h"
#include "host/watchdog/abort.h"
#include "host/watchdog/watchdog.h"
#include "util/clock.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { QUIESCE_MS = 100 };

static fs_job *select_job(fs_job *job)
{
    fs_job *previous = fs_current_job;
    fs_current_job = job;
    return previous;
}

int fs_host_communicator_make_id(unsigned char id[FS_UID_BYTES], fs_error *error)
{
    fs_settings settings;
    const int result = fs_settings_read(FS_NCCL_NAMES, &settings, error) ||
                       fs_bootstrap_make_uid(id, settings.uid_interface, error);
    if (result)
        fs_use_nccl_terms(error->text, sizeof error->text);
    return -result;
}

void fs_host_communicator_drop_id(const unsigned char id[FS_UID_BYTES])
{
    fs_bootstrap_drop_uid(id);
}

void fs_host_communicator_warn(fs_job *job_or_null, const char *call, const char *text)
{
    static const fs_communicator nameless;
    static fs_job none = {.communicator = &nameless};
    fs_log(job_or_null ? job_or_null : &none, FS_LOG_WARN, call, "%s", text);
}

fs_job *fs_host_communicator_new(const fs_communicator *options)
{
    fs_job *job = calloc(1, sizeof *job);
    if (job) {
        job->error.is_returned = true;
        job->communicator = options;
    }
    return job;
}

static void log_start(fs_job *job, const char *call)
{
    static atomic_flag has_logged_version = ATOMIC_FLAG_INIT;
    int nodes = 0;
    for (int pe = 0; pe < job->state.n_pes; pe++)
        nodes += job->layout.nodes[pe] == pe;
    if ((job->settings.print_version || job->settings.log_level >= FS_LOG_INFO) && job->state.pe == 0 &&
        !atomic_flag_test_and_set(&has_logged_version))
        fs_log(job, FS_LOG_RESULT, call, "Version: Farside " FS_VERSION ", with NCCL's names.");
    fs_log(job, FS_LOG_INFO, call,
           "Topology: %d PEs on %d node%s. GPU %d reaches %d of them through %s, with at most %u blocks.",
           job->state.n_pes, nodes, nodes > 1 ? "s" : "", job->gpu.device, job->gpu.near.count,
           job->gpu.is_on_host ? "shared host memory" : "peer mappings", job->gpu.blocks);
}

/* Each rank keeps several descriptors, and the usual soft limit is 1,024. A process that has used less than
 * half keeps its limit. */
static void allow_descriptors(void)
{
    struct rlimit limit;
    const int lowest_free = open("/", O_PATH | O_CLOEXEC);
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
        (lowest_free < 0 || (rlim_t)lowest_free > limit.rlim_cur / 2))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    if (lowest_free >= 0)
        close(lowest_free);
}

/* The GPUs are set up at once, since the first call may be a send, which only two ranks make. */
void fs_host_communicator_start(fs_job *job, const char *call, fs_start start)
{
    fs_job *previous = select_job(job);
    allow_descriptors();
    if (fs_host_init(call, start) == 0 && fs_gpu_set_up(job, call))
        fs_exports_open(job, call), log_start(job, call);
    select_job(previous);
}

bool fs_host_communicator_has_started(fs_job *job)
{
    return job->gpu.ready;
}

void *fs_host_communicator_gather(fs_job *job, const char *call, const void *mine, size_t bytes)
{
    fs_job *previous = select_job(job);
    void *all = fs_job_has_failed(job) ? NULL : fs_collective_gather(job, call, FS_TEAM_WORLD, mine, bytes);
    select_job(previous);
    return all;
}

fs_derived_id fs_host_communicator_derive_id(fs_job *job, int leader, uint64_t members, uint64_t number)
{
    return fs_derive_id(&job->reserved_ports, leader, members, number);
}

/* The bytes of a source that overlaps its dest in a way that the kernels cannot work with, or else 0. */
static size_t bytes_to_duplicate(fs_job *job, fs_collective r)
{
    const fs_local_team whole = fs_local_team_of_all(job->state.teams[FS_TEAM_WORLD].rank_map);
    const fs_plan p = fs_plan_of(r);
    const size_t read = fs_extent(&whole, p.bytes, p.source_pitch);
    return fs_plan_reads_source(&whole, p) && fs_plan_writes_dest(&whole, p) && !fs_in_place(&whole, p) &&
                   fs_overlap(p.dest, fs_extent(&whole, p.bytes, p.dest_pitch), p.source, read)
               ? read
               : 0;
}

void fs_host_communicator_run(fs_job *job, fs_call by, fs_collective r, fs_scalar scalar)
{
    if (fs_job_has_failed(job))
        return;
    fs_job *previous = select_job(job);
    const size_t bytes = bytes_to_duplicate(job, r);
    void *copy = FS_UNLIKELY(bytes) ? fs_gpu_duplicate(job, by, r.source, bytes) : NULL;
    r.source = copy ? copy : r.source;
    if (!fs_job_has_failed(job))
        (*fs_host_dispatch.run_anywhere)(by, r, scalar);
    if (copy)
        fs_gpu_free_duplicate(job, by, copy);
    select_job(previous);
}

void fs_host_communicator_transfer(fs_job *job, fs_call by, fs_transfer_request *requests, int count)
{
    fs_job *previous = select_job(job);
    if (!fs_job_has_failed(job))
        (*fs_host_dispatch.transfers)(by, requests, count);
    select_job(previous);
}

double fs_host_communicator_estimate_us(fs_job *job, fs_collective_kind kind, size_t bytes)
{
    const fs_team_state *team = &job->teams[FS_TEAM_WORLD];
    const fs_links links = fs_job_links(job, true);
    const int members = job->state.n_pes;
    const unsigned blocks = job->gpu.blocks;
    if (team->gpu_head.is_multi_node)
        return fs_cost_far(&links, &team->far.of_gpu, members, kind,
                           fs_far_algorithm(&team->far.of_gpu, kind, FS_SUM, bytes), bytes)
            .us;
    return fs_cost_near(&links, members, kind,
                        fs_cost_choose_staged(&links, members, kind, bytes, blocks, FS_AUTOMATIC), bytes,
                        blocks);
}

void fs_host_communicator_follow(fs_job *job, fs_call by, void *other)
{
    if (by.stream != other && !fs_job_has_failed(job))
        fs_stream_follow(job, by, other);
}

void *fs_host_communicator_side_stream(fs_job *job, const char *call)
{
    if (!job->gpu.side_stream && !fs_job_has_failed(job))
        job->gpu.side_stream = fs_gpu_make_stream(job, call);
    return job->gpu.side_stream;
}

fs_window *fs_host_communicator_add_window(fs_job *job, const char *call, const void *buffer, size_t bytes)
{
    fs_job *previous = select_job(job);
    fs_window *window =
        job->gpu.exports && !fs_job_has_failed(job) ? fs_exports_add_window(job, call, buffer, bytes) : NULL;
    select_job(previous);
    return window;
}

void fs_host_communicator_remove_window(fs_window *window_or_null)
{
    if (window_or_null)
        fs_exports_remove_window(window_or_null);
}

bool fs_host_communicator_add_allocation(const void *start, size_t bytes)
{
    return fs_exports_add_allocation((fs_range){(uintptr_t)start, bytes});
}

void fs_host_communicator_remove_allocation(const void *start)
{
    fs_exports_remove_allocation(start);
}

fs_failure_kind fs_host_communicator_check(fs_job *job, fs_error *message)
{
    const uint32_t status = job->error.abort_status;
    if (FS_LIKELY(!status))
        return FS_HEALTHY;
    const int culprit = (int)(status >> FS_ABORT_PE_SHIFT) - 1;
    pthread_mutex_lock(&job->error.lock);
    *message = job->error.message;
    if (job->error.is_open) /* and so its pinned memory is there; see fs_dispatch_close */
        fs_abort_release_kernels(job);
    pthread_mutex_unlock(&job->error.lock);
    fs_use_nccl_terms(message->text, sizeof message->text);
    if (status & FS_ABORT_STUCK || (culprit >= 0 && culprit != job->logs_as - 1))
        return FS_FAILED_ELSEWHERE;
    return strstr(message->text, FS_CUDA_ERROR)      ? FS_FAILED_IN_CUDA
           : job->error.kind == FS_ERROR_OF_ARGUMENT ? FS_FAILED_BY_ARGUMENT
           : job->gpu.ready                          ? FS_FAILED_BY_USAGE
                                                     : FS_FAILED_IN_SYSTEM;
}

bool fs_host_communicator_has_lost(fs_job *job, int rank)
{
    const uint32_t status = job->error.abort_status;
    const bool is_blamed = (status & (FS_TIMED_OUT | FS_ABORT_REQUESTED)) == FS_LOST &&
                           (int)(status >> FS_ABORT_PE_SHIFT) - 1 == rank;
    return is_blamed ||
           (status && fs_liveness_has_died(job, rank)); /* the watchdog stops at the first failure */
}

/* Counts itself as a call, since a start that fails takes the job apart. */
void fs_host_communicator_abort(fs_job *job, const char *call)
{
    fs_job *previous = select_job(job);
    job->error.active_calls++;
    if (job->error.is_open && !fs_job_has_failed(job) && !job->control_block->has_torn_down)
        fs_fatal_blaming(job, call, FS_LOST | FS_ABORT_REQUESTED, job->state.pe,
                         "The program has aborted the job while it was in use.");
    if (job->error.is_open)
        fs_abort_release_kernels(job);
    job->error.active_calls--;
    select_job(previous);
}

void fs_host_communicator_quiesce(fs_job *job, const char *call)
{
    fs_job *previous = select_job(job);
    if (job->error.is_open && !job->control_block->has_torn_down &&
        !fs_await_own_kernels(job, call, fs_clock_after_ms(QUIESCE_MS)))
        fs_exports_revoke(job, call), fs_host_communicator_abort(job, call);
    select_job(previous);
}

void fs_host_communicator_leave(fs_job *job, const char *call, bool hurries)
{
    if (!job->error.is_open || job->control_block->has_torn_down)
        return;
    fs_job *previous = select_job(job);
    if (hurries)
        fs_host_communicator_quiesce(job, call);
    else
        fs_await_own_kernels(job, call, FS_CLOCK_NEVER);
    fs_leave(job, call, hurries ? fs_clock_after_ms(FS_HURRIED_LEAVE_MS) : FS_CLOCK_NEVER);
    select_job(previous);
}

/* CUDA waits for all kernels before it frees memory, so those of failed communicators must not be held. */
void fs_host_communicator_free(fs_job *job, const char *call)
{
    fs_job *previous = select_job(job);
    const fs_cuda *cuda = job->gpu.cuda;
    const unsigned mode = cuda ? fs_gpu_relax_capture(job) : 0;
    fs_process.closers++;
    fs_process_visit_jobs(fs_abort_release_kernels);
    fs_host_finalize(call);
    fs_process.closers--;
    if ((job->gpu.cuda = cuda))
        fs_gpu_restore_capture(job, mode);
    select_job(previous);
    if (!job->references) /* finalize does nothing in a global exit, and the watchdog keeps the job */
        free(job);
}
