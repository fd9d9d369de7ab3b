/* Init and finalize as the program sees them: they nest, and in the error state they return. */
#include "bootstrap/bootstrap.h"
#include "device/signature.h"
#include "farside.h"
#include "host/api/init.h"
#include "host/api/summary.h"
#include "host/api/tracing.h"
#include "host/coll/collectives.h"
#include "host/core/failure.h"
#include "host/core/log.h"
#include "host/core/long_waits.h"
#include "host/core/platform.h"
#include "host/memory/gpu_setup.h"
#include "host/remote/connect.h"

#include <stdlib.h>
#include <unistd.h>

fs_identity fs_last_job;

static pthread_mutex_t lifecycle = PTHREAD_MUTEX_INITIALIZER;

/* A nested init cannot change the job. Only a different size is an error, since all PEs must reach the same
 * answer. A communicator that is no longer usable is accepted. */
static bool names_another_job(const char *call, fs_start *start)
{
    fs_bootstrap *bootstrap;
    fs_error ignored;
    if (start->method == FS_BY_MPI && fs_bootstrap_open_mpi(&bootstrap, start->comm, &ignored) == 0) {
        start->rank = bootstrap->rank, start->size = bootstrap->size;
        fs_bootstrap_close(bootstrap);
    } else if (start->method != FS_BY_UNIQUE_ID) {
        return false;
    }
    if (start->size == fs_host_view.n_pes && start->rank != fs_host_view.pe)
        fs_log(FS_LOG_WARN, call,
               "Warning: this stays PE %d, though a nested init gives it the rank %d. Finalize first to "
               "change it.",
               fs_host_view.pe, start->rank);
    return start->size != fs_host_view.n_pes;
}

static int nest(const char *call, fs_start start, fs_error *error)
{
    if (fs_recovery_has_failed())
        return fs_error_set(error, "The job has failed. Finalize before starting another.");
    if (names_another_job(call, &start))
        return fs_error_set(error,
                            "This is already PE %d of %d, and cannot also be PE %d of %d. Finalize first.",
                            fs_host_view.pe, fs_host_view.n_pes, start.rank, start.size);
    fs_rt.gpu.expected |= start.expects_gpu;
    fs_gpu_set_up_if_chosen(call);
    return 0;
}

typedef struct attempt {
    const char *call;
    fs_start start;
    bool is_first, succeeded;
} attempt;

static void begin(void *argument)
{
    attempt *a = argument;
    fs_error error;
    a->succeeded = (a->is_first ? fs_init_start : nest)(a->call, a->start, &error) == 0;
    if (a->succeeded)
        return;
    fs_log(FS_LOG_WARN, a->call, "%s", error.text);
    if (a->is_first && fs_recovery_is_on())
        fs_recovery_record(fs_rt.timeouts.has_run_out ? FARSIDE_ERROR_TIMEOUT : FARSIDE_ERROR_OTHER, -1,
                           a->call, error.text);
}

int fs_host_init(const char *call, fs_start start)
{
    const fs_call_info info = {.by = fs_now(call), FS_CALL_SETUP};
    fs_tracing_open();
    const uint64_t start_ns = fs_dispatch_begin(&info);
    pthread_mutex_lock(&lifecycle);
    attempt a = {call, start, fs_rt.references == 0, false};
    if (a.is_first)
        fs_recovery_forget();
    fs_recovery_try(begin, &a);
    if (a.succeeded) {
        fs_rt.references++;
        fs_last_job.pe = fs_host_view.pe;
        fs_last_job.n_pes = fs_host_view.n_pes;
        if (start.has_threads && !fs_rt.lone_threads)
            fs_rt.lone_threads = fs_count_threads();
    } else if (a.is_first) {
        fs_init_stop(call);
        fs_init_reset();
    }
    fs_dispatch_end(&info, start_ns);
    pthread_mutex_unlock(&lifecycle);
    return !a.succeeded;
}

void fs_host_init_or_exit(const char *call, fs_start start)
{
    if (fs_host_init(call, start) && !fs_recovery_has_failed()) {
        fflush(NULL);
        fs_bootstrap_leave();
        _exit(EXIT_FAILURE);
    }
}

int fs_host_make_id(const char *call, unsigned char *id)
{
    fs_settings settings;
    fs_error error;
    if (fs_settings_read(&settings, &error) == 0 &&
        fs_bootstrap_make_uid(id, settings.uid_interface, &error) == 0)
        return 0;
    fs_log(FS_LOG_WARN, call, "%s", error.text);
    return 1;
}

bool fs_host_is_initialized(void)
{
    return fs_rt.references > 0;
}

static void finalize_barrier(void *call)
{
    if (fs_rt.references > 1) {
        fs_host_barrier(fs_now(call), FS_TEAM_WORLD, true);
        return;
    }
    fs_gpu_drain(call);
    if (fs_host_view.networked)
        fs_far_quiet(call);
    fs_collective_sync_as(call, FS_TEAM_WORLD, (fs_signature){.what = FS_SIGNATURE_FINALIZE});
    if (fs_host_view.networked)
        fs_network_disconnect(call);
}

void fs_host_finalize(const char *call)
{
    if (fs_is_ending()) {
        fs_end_if_failed(); /* or the program would go on as if all PEs had arrived */
        return;             /* an exit handler in a global exit must not enter the barrier */
    }
    const fs_call_info info = {.by = fs_now(call), FS_CALL_SETUP};
    const uint64_t start_ns = fs_dispatch_begin(&info);
    pthread_mutex_lock(&lifecycle);
    const int references = fs_rt.references;
    if (references > 0 && !fs_recovery_has_failed())
        fs_recovery_try(finalize_barrier, (void *)call);
    if (references > 1)
        fs_rt.references--;
    if (references == 1)
        fs_init_stop(call);
    fs_dispatch_end(&info, start_ns);
    if (references == 1) {
        fs_summary_print();
        fs_init_reset();
    }
    pthread_mutex_unlock(&lifecycle);
}
