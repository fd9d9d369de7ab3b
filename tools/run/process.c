/* Waits for children and ends them. Only children are ever signalled: a child's id cannot pass to another
 * process before we reap it, and a subreaper inherits the next generation as each one dies. */
#include "tools/run/process.h"

#include "host/watchdog/signals.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/wait.h>

enum { TERM_MS = 500, KILL_MS = 5000 }; /* a process that is stuck in a driver outlasts even SIGKILL */

void fs_process_hold_signals(sigset_t *held)
{
    const int numbers[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGUSR1,
                           SIGUSR2, SIGTSTP, SIGCONT, SIGCHLD, FS_SIGNAL_ORPHANED};
    sigemptyset(held);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction before;
        sigaction(numbers[i], NULL, &before);
        if (numbers[i] == SIGHUP && before.sa_handler == SIG_IGN)
            continue; /* nohup */
        sigaddset(held, numbers[i]);
        sigprocmask(SIG_BLOCK, held, NULL);
        signal(numbers[i], SIG_DFL);
    }
    signal(SIGPIPE, SIG_IGN);
}

void fs_process_release_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

bool fs_process_has_children(void)
{
    siginfo_t info;
    return !waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT);
}

/* Sleeps until a child ends. Brief, because the adoption of an orphan sends no signal. */
static void await_change(void)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = 20000000});
}

int fs_process_wait(pid_t child, int timeout_ms)
{
    for (int64_t deadline = fs_process_now_ms() + timeout_ms;; await_change()) {
        int status;
        pid_t result = waitpid(child, &status, WNOHANG);
        if (result > 0)
            return status;
        if (result < 0 || fs_process_now_ms() >= deadline)
            return -1;
    }
}

/* Reaps the dead children and signals the live ones. Returns whether there were any of either. */
static bool visit_children(pid_t spared, int number)
{
    DIR *processes = fs_process_has_children() ? opendir("/proc") : NULL;
    if (!processes)
        return false;
    bool found = false;
    for (struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || pid == spared)
            continue;
        pid_t result = waitpid(pid, NULL, WNOHANG); /* fails unless it is our child */
        if (result == 0)
            kill(pid, number);
        found |= result >= 0;
    }
    closedir(processes);
    return found;
}

void fs_process_sweep(pid_t spared, int grace_ms)
{
    int64_t term_at = fs_process_now_ms() + grace_ms;
    for (int sent = 0;; await_change()) {
        int64_t late = fs_process_now_ms() - term_at;
        const int due = late >= TERM_MS + FS_BEFORE_KILL_MS ? SIGKILL
                        : late >= TERM_MS                   ? FS_SIGNAL_BEFORE_KILL
                        : late >= 0                         ? SIGTERM
                                                            : 0;
        const int number = due == sent && due != SIGKILL ? 0 : due;
        sent = due;
        /* The second scan avoids a wait when the first one reaped the last child. */
        if (!visit_children(spared, number) || !visit_children(spared, 0) || late >= KILL_MS)
            return;
    }
}
