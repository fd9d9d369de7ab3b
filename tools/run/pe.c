/* Forks a PE and gives it the streams, signals and limits that a program expects from a shell. */
#include "tools/run/pe.h"

#include "tools/run/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void list_inherited(fs_pe_files *files)
{
    DIR *open_files = opendir("/proc/self/fd");
    if (!open_files)
        return;
    for (struct dirent *entry; (entry = readdir(open_files));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd <= STDERR_FILENO || fcntl(fd, F_GETFD) & FD_CLOEXEC)
            continue;
        int *grown = realloc(files->inherited, (files->count + 1) * sizeof *grown);
        if (!grown)
            break;
        grown[files->count++] = fd;
        files->inherited = grown;
    }
    closedir(open_files);
}

/* PMIx accepts connections without close-on-exec, so a PE would hold those of the PEs before it. */
static void pass_only_inherited(const fs_pe_files *files)
{
#if defined(SYS_close_range) && defined(CLOSE_RANGE_CLOEXEC)
    syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
#endif
    for (size_t i = 0; i < files->count; i++)
        fcntl(files->inherited[i], F_SETFD, 0);
}

int fs_pe_reserve_files(int pes, fs_pe_files *files, fs_error *error)
{
    list_inherited(files);
    struct rlimit *original = &files->limit;
    rlim_t needed = 3 * (rlim_t)pes + 32; /* stdout, stderr and a PMIx socket each */
    if (getrlimit(RLIMIT_NOFILE, original))
        return fs_error_set(error, "cannot read the limit on open files: %s", strerror(errno));
    if (original->rlim_max < needed)
        return fs_error_set(error, "%d PEs need %llu open files and the limit is %llu. Raise `ulimit -Hn`.",
                            pes, (unsigned long long)needed, (unsigned long long)original->rlim_max);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){original->rlim_max, original->rlim_max});
    return 0;
}

/* Returns only on failure. The parent has threads, so nothing here may lock or allocate. */
static void become_pe(int pe, const fs_options *options, const fs_env *env, const int streams[2],
                      const fs_pe_files *files)
{
    setpgid(0, 0);
    /* PE 0 reads our stdin itself. A terminal allows that, as it does not control this session. */
    int input = pe ? open("/dev/null", O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
    if (input < 0 || dup2(input, STDIN_FILENO) < 0 || dup2(streams[0], STDOUT_FILENO) < 0 ||
        dup2(streams[1], STDERR_FILENO) < 0)
        return;
    pass_only_inherited(files);
    setrlimit(RLIMIT_NOFILE, &files->limit);
    fs_process_release_signals();
    execve(options->program, options->argv, env->entries);
}

int fs_pe_start(int pe, const fs_options *options, const fs_env *env, const int streams[2],
                const fs_pe_files *files, pid_t *pid, fs_error *error)
{
    int report[2]; /* closed by a successful exec; otherwise it carries errno */
    if (pipe2(report, O_CLOEXEC)) {
        fs_error_format(error, "cannot make a pipe: %s", strerror(errno));
        return FS_EXIT_FAILURE;
    }
    pid_t supervisor = getpid(), child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == supervisor)
            become_pe(pe, options, env, streams, files);
        int cause = errno;
        _exit(write(report[1], &cause, sizeof cause) < 0 ? FS_EXIT_FAILURE : FS_EXIT_CANNOT_RUN);
    }
    int cause = errno;
    close(report[1]);
    bool exec_failed = read(report[0], &cause, sizeof cause) > 0;
    close(report[0]);
    if (child < 0) {
        fs_error_format(error, "cannot start PE %d: %s", pe, strerror(cause));
        return FS_EXIT_FAILURE;
    }
    if (exec_failed) {
        waitpid(child, NULL, 0);
        /* The program was there a moment ago, so ENOENT is about its #! line or its loader. */
        fs_error_format(error, "cannot run %s: %s", options->argv[0],
                        cause == ENOENT ? "its interpreter is missing" : strerror(cause));
        return cause == ENOENT ? FS_EXIT_NOT_FOUND : FS_EXIT_CANNOT_RUN;
    }
    *pid = child;
    return 0;
}
