/* Reads a process's state from /proc. */
#include "bootstrap/pid.h"
#include "util/file.h"
#include "util/hash.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>

/* The state's letter in proc(5), or 0. It follows the name, which may hold any character. */
static char state_of(int pid)
{
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    fs_read_line(path, line, sizeof line);
    const char *name_end = strrchr(line, ')');
    return (char)(name_end && name_end[1] ? name_end[2] : 0);
}

uint64_t fs_pid_space(void)
{
    char boot[40];
    struct stat space;
    fs_read_line("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    return boot[0] && stat("/proc/self/ns/pid", &space) == 0 ? fs_hash(boot, strlen(boot)) ^ space.st_ino : 0;
}

bool fs_pid_has_ended(int pid)
{
    struct stat threads;
    char path[64];
    if (kill(pid, 0))
        return errno == ESRCH;
    /* A process whose main thread alone has ended also reads as a zombie. Each thread adds to st_nlink. */
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    return state_of(pid) == 'Z' && stat(path, &threads) == 0 && threads.st_nlink <= 3;
}

bool fs_pid_is_stopped(int pid)
{
    const char state = state_of(pid);
    return state == 'T' || state == 't';
}
