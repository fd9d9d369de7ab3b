/* Starts and stops the MPS daemon, from a process of its own: the keeper.
 *
 *   supervisor                keeper
 *     fork         ------->     counts the GPUs; runs nvidia-cuda-mps-control -d
 *     starts PMIx  <-report-
 *     runs the job
 *     closes, dies --EOF--->    sends "quit"; ends what is left of its descendants
 *
 * The keeper is a subreaper, so the daemon and its servers stay its descendants when they detach. That
 * tells them from the PEs' children, and from MPS processes that are not ours. */
#include "tools/run/mps.h"

#include "tools/run/gpus.h"
#include "tools/run/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef FS_MPS_DEFAULT_FOLDER
#define FS_MPS_DEFAULT_FOLDER "/tmp/nvidia-mps"
#endif
#define CONTROL "nvidia-cuda-mps-control"

enum {
    MAX_CLIENTS = 48, /* of one GPU; MPS turns away any more */
    MAX_QUEUES = 96,  /* of all those clients together */
    START_MS = 10000,
    QUIT_MS = 3000,
    REPORT_MS = 30000, /* NVML takes seconds where it has to wake many GPUs */
    KEEPER_EXIT_MS = 10000
};

typedef struct report {
    int gpus; /* those that the daemon serves; 0 if there is no daemon */
    bool failed;
    fs_error error;
} report;

static int pes_per_gpu(int pes, int gpus)
{
    return (pes + gpus - 1) / gpus;
}

static bool user_runs_mps(void)
{
    if (getenv("CUDA_MPS_PIPE_DIRECTORY"))
        return true;
    /* A socket of the wrong type tells a live daemon from a stale file, and the daemon sees nothing. */
    struct sockaddr_un address = {AF_UNIX, FS_MPS_DEFAULT_FOLDER "/control"};
    int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    bool live = !connect(probe, (struct sockaddr *)&address, sizeof address) || errno == EPROTOTYPE;
    close(probe);
    return live;
}

/* Runs the control program with one argument or none. Returns its wait status, or -1. */
static int run_control(const char *argument, const char *input, int timeout_ms)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return -1;
    dprintf(ends[1], "%s", input);
    close(ends[1]);
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[0], STDIN_FILENO);
        fs_process_release_signals();
        execlp(CONTROL, CONTROL, argument, (char *)NULL);
        _exit(FS_EXIT_NOT_FOUND);
    }
    close(ends[0]);
    return child < 0 ? -1 : fs_process_wait(child, timeout_ms);
}

static int start_daemon(const fs_mps *mps, int gpus, fs_error *error)
{
    if (pes_per_gpu(mps->pes, gpus) > MAX_CLIENTS)
        return fs_error_set(error, "it serves at most %d PEs a GPU", MAX_CLIENTS);
    if (mkdir(mps->folder, 0700))
        return fs_error_set(error, "%s: %s", mps->folder, strerror(errno));
    setenv("CUDA_MPS_PIPE_DIRECTORY", mps->folder, 1);
    setenv("CUDA_MPS_LOG_DIRECTORY", mps->folder, 0);
    unsetenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"); /* meant for the PEs; here it would apply again */
    int status = run_control("-d", "", START_MS);
    if (status < 0 || !WIFEXITED(status))
        return fs_error_set(error, CONTROL " -d did not finish");
    if (WEXITSTATUS(status) == FS_EXIT_NOT_FOUND)
        return fs_error_set(error, CONTROL " is not in PATH");
    if (WEXITSTATUS(status))
        return fs_error_set(error, CONTROL " -d exited with status %d", WEXITSTATUS(status));
    return 0;
}

static void run_keeper(const fs_mps *mps, int link)
{
    prctl(PR_SET_NAME, "farside-mps");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; null >= 0 && fd <= STDERR_FILENO; fd++)
        dup2(null, fd); /* the daemon must not hold the user's pipes open */

    report result = {0};
    int gpus = fs_gpus_count();
    if (gpus > 0 && mps->pes > gpus) {
        result.failed = start_daemon(mps, gpus, &result.error) != 0;
        result.gpus = result.failed ? 0 : gpus;
    }
    send(link, &result, sizeof result, MSG_NOSIGNAL);
    if (result.gpus) {
        poll(&(struct pollfd){.fd = link, .events = POLLIN}, 1, -1);
        run_control(NULL, "quit\n", QUIT_MS);
    }
    fs_process_sweep(0, result.gpus ? 1000 : 0);
}

void fs_mps_begin(fs_mps *mps, const fs_options *options, const fs_folder *folder)
{
    *mps = (fs_mps){.link = -1};
    if (options->no_mps || options->pes == 1 || user_runs_mps())
        return;
    mps->pes = options->pes;
    snprintf(mps->folder, sizeof mps->folder, "%s/mps", folder->path);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return;
    pid_t keeper = fork();
    if (keeper == 0) {
        close(ends[0]);
        run_keeper(mps, ends[1]);
        _exit(0);
    }
    close(ends[1]);
    mps->link = ends[0];
    mps->keeper = keeper > 0 ? keeper : 0;
}

/* The daemon numbers the GPUs that it was given from 0, and a client's indices count among those. */
static void renumber_gpus(fs_env *env, int gpus)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (!visible || !strncmp(visible, "MIG-", 4))
        return;
    char list[256] = "0";
    for (int i = 1; i < gpus; i++)
        snprintf(list + strlen(list), sizeof list - strlen(list), ",%d", i);
    fs_env_set(env, "CUDA_VISIBLE_DEVICES", list);
}

/* MPS gives a client 2 work queues in place of CUDA's usual 8, and streams that share one block each other.
 * So each gets as many as there is room for. A PE that uses the network is two clients. */
static const char *queues_for(int sharers)
{
    const bool may_use_network =
        getenv("FARSIDE_DISABLE_P2P") || getenv("NVSHMEM_DISABLE_P2P") || getenv("FARSIDE_PES_PER_NODE");
    const int each = MAX_QUEUES / (may_use_network ? 2 * sharers : sharers);
    return each >= 8 ? "8" : each >= 4 ? "4" : "2";
}

int fs_mps_join(fs_mps *mps, fs_env *env, fs_error *error)
{
    if (!mps->pes)
        return 0;
    report result;
    if (!mps->keeper || poll(&(struct pollfd){.fd = mps->link, .events = POLLIN}, 1, REPORT_MS) <= 0 ||
        recv(mps->link, &result, sizeof result, 0) != sizeof result)
        return fs_error_set(error, "the GPUs could not be counted");
    if (result.failed)
        *error = result.error;
    if (!result.gpus)
        return result.failed ? -1 : 0;

    char share[16];
    snprintf(share, sizeof share, "%d", 100 / pes_per_gpu(mps->pes, result.gpus));
    fs_env_set(env, "CUDA_MPS_PIPE_DIRECTORY", mps->folder);
    /* With a share each, one PE's waiting kernel cannot fill the GPU and shut out the PE it waits for. */
    fs_env_default(env, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", share);
    fs_env_default(env, "CUDA_DEVICE_MAX_CONNECTIONS", queues_for(pes_per_gpu(mps->pes, result.gpus)));
    renumber_gpus(env, result.gpus);
    return 0;
}

void fs_mps_stop(fs_mps *mps)
{
    if (mps->link >= 0)
        close(mps->link);
    if (mps->keeper)
        fs_process_wait(mps->keeper, KEEPER_EXIT_MS);
    *mps = (fs_mps){.link = -1};
}
