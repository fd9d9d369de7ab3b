/* farside-run starts a job on one node. This file is the guard: the process that the user sees.
 *
 *   guard (main.c)                 passes signals down and the exit status up
 *     supervisor (job.c)           in a session of its own: the PMIx server and the PEs' output
 *       PE 0 ... PE N-1 (pe.c)     each leads a process group
 *       keeper (mps.c)             starts and stops the MPS daemon
 *
 * The guard and the supervisor each clean up if the other is killed. The separate session keeps a signal
 * to the shell's process group from killing both, or from reaching a PE twice. */
#include "tools/run/job.h"
#include "tools/run/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Otherwise one of our pipes could take the place of a closed standard stream. */
static void fill_standard_streams(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

static int supervise(pid_t guard, const fs_options *options, const fs_folder *folder, const sigset_t *held)
{
    setsid();
    prctl(PR_SET_NAME, "farside-job");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, FS_SIGNAL_ORPHANED);
    if (getppid() == guard)
        return fs_job_run(options, folder, held);
    fs_folder_remove(folder);
    return FS_EXIT_FAILURE;
}

static int relay_signals(pid_t supervisor, const sigset_t *held)
{
    int status;
    while (waitpid(supervisor, &status, WNOHANG) != supervisor) {
        int number = sigwaitinfo(held, NULL);
        if (number > 0 && number != SIGCHLD)
            kill(supervisor, number);
        if (number == SIGTSTP)
            raise(SIGSTOP);
    }
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    fprintf(stderr, "farside-run: the job's supervisor was killed by signal %d (%s)\n", WTERMSIG(status),
            strsignal(WTERMSIG(status)));
    return 128 + WTERMSIG(status);
}

int main(int argc, char **argv)
{
    fs_options options;
    fs_options_parse(&options, argc, argv);
    fill_standard_streams();
    sigset_t held;
    fs_process_hold_signals(&held);

    fs_folder folder;
    fs_error error;
    if (fs_folder_create(&folder, &error)) {
        fprintf(stderr, "farside-run: %s\n", error.text);
        return FS_EXIT_FAILURE;
    }

    /* Children that a shell left us through exec are not ours to end. */
    bool may_sweep = !fs_process_has_children();
    prctl(PR_SET_CHILD_SUBREAPER, (unsigned long)may_sweep);

    int status = FS_EXIT_FAILURE;
    pid_t guard = getpid(), supervisor = fork();
    if (supervisor == 0)
        _exit(supervise(guard, &options, &folder, &held)); /* not exit: PMIx's threads still run */
    if (supervisor < 0)
        fprintf(stderr, "farside-run: cannot start a process: %s\n", strerror(errno));
    else
        status = relay_signals(supervisor, &held);

    if (may_sweep)
        fs_process_sweep(0, 500);
    fs_folder_remove(&folder);
    return status;
}
