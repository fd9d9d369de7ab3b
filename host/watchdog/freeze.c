/* Stops the program's threads for good, in a process that is about to end. To the program, aborted kernels
 * look as if they had finished, and it must not go on to print or save their incomplete results. */
#include "host/watchdog/freeze.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void pause_forever(int number)
{
    (void)number;
    for (;;)
        pause();
}

/* It allocates nothing, since a stopped thread may hold malloc's lock. Farside's own threads block the
 * signal. */
void fs_freeze_program(void)
{
    _Alignas(struct dirent64) char entries[4096];
    struct sigaction action = {.sa_handler = pause_forever};
    const long self = syscall(SYS_gettid);
    const int tasks = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    sigaction(SIGRTMAX - 1, &action, NULL); /* valgrind reserves SIGRTMAX */
    for (long bytes; (bytes = syscall(SYS_getdents64, tasks, entries, sizeof entries)) > 0;)
        for (long at = 0; at < bytes; at += ((const struct dirent64 *)(entries + at))->d_reclen) {
            const long thread = strtol(((const struct dirent64 *)(entries + at))->d_name, NULL, 10);
            if (thread > 0 && thread != self)
                syscall(SYS_tgkill, getpid(), thread, SIGRTMAX - 1);
        }
    close(tasks);
}
