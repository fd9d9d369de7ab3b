/* Reads the command line and finds the program, so that a mistake is reported once and before anything
 * has started. */
#include "tools/run/options.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_PES = 65535 }; /* PMIx keeps a local rank in 16 bits */

static const char help[] = "Usage: farside-run -n N [OPTIONS] [--] PROGRAM [ARGS]\n"
                           "Runs N copies (PEs) of PROGRAM on this node.\n"
                           "\n"
                           "  -n N, -np N  the number of PEs\n"
                           "  --no-mps     do not start an MPS daemon where PEs outnumber GPUs\n"
                           "  -h, --help   print this text\n"
                           "  --version    print the version\n"
                           "\n"
                           "PE 0 gets the standard input. The exit status is that of the first PE to fail.\n"
                           "Start a job of many nodes with mpirun or srun --mpi=pmix.\n";

__attribute__((format(printf, 2, 3))) static _Noreturn void refuse(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("farside-run: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(status);
}

static _Noreturn void answer(const char *text)
{
    exit(fputs(text, stdout) < 0 || fflush(stdout) ? FS_EXIT_FAILURE : 0);
}

static int parse_count(const char *text)
{
    if (!text)
        refuse(FS_EXIT_USAGE, "-n needs the number of PEs.");
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > MAX_PES)
        refuse(FS_EXIT_USAGE, "the number of PEs must be from 1 to %d, not '%s'.", MAX_PES, text);
    return (int)count;
}

static bool names_hosts(const char *option)
{
    static const char *const names[] = {"H",   "host",     "hosts",    "hostfile",       "machinefile",
                                        "N",   "nodes",    "nodelist", "npernode",       "pernode",
                                        "ppn", "rankfile", "map-by",   "ntasks-per-node"};
    option += strspn(option, "-");
    size_t length = strcspn(option, "=");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strlen(names[i]) == length && !strncmp(names[i], option, length))
            return true;
    return false;
}

/* Returns 0, or why the file cannot be run, as an errno. */
static int check_program(const char *path)
{
    struct stat file;
    if (stat(path, &file))
        return errno;
    if (S_ISDIR(file.st_mode))
        return EISDIR;
    return access(path, X_OK) ? EACCES : 0;
}

static int search_path(const char *name, char found[PATH_MAX])
{
    const char *entry = getenv("PATH");
    int cause = ENOENT;
    for (entry = entry ? entry : "/usr/bin:/bin";; entry++) {
        int length = (int)strcspn(entry, ":");
        if (snprintf(found, PATH_MAX, "%.*s%s/%s", length, entry, length ? "" : ".", name) < PATH_MAX) {
            int result = check_program(found);
            if (!result)
                return 0;
            if (result == EACCES && !access(found, F_OK))
                cause = EACCES;
        }
        entry += length;
        if (!*entry)
            return cause;
    }
}

static void find_program(fs_options *options)
{
    const char *name = options->argv[0];
    int cause;
    if (strchr(name, '/')) {
        snprintf(options->program, sizeof options->program, "%s", name);
        cause = check_program(name);
    } else {
        cause = search_path(name, options->program);
        if (cause == ENOENT && !check_program(name))
            refuse(FS_EXIT_NOT_FOUND, "cannot run %s: it is not in PATH. Write ./%s for the one here.", name,
                   name);
    }
    if (cause)
        refuse(cause == ENOENT ? FS_EXIT_NOT_FOUND : FS_EXIT_CANNOT_RUN, "cannot run %s: %s", name,
               strerror(cause));
}

void fs_options_parse(fs_options *options, int argc, char **argv)
{
    *options = (fs_options){0};
    int next = 1;
    while (next < argc && argv[next][0] == '-') {
        const char *option = argv[next++];
        if (!strcmp(option, "--"))
            break;
        if (!strcmp(option, "-n") || !strcmp(option, "-np") || !strcmp(option, "--np"))
            options->pes = parse_count(argv[next++]);
        else if (option[1] == 'n' && option[2] >= '0' && option[2] <= '9')
            options->pes = parse_count(option + 2);
        else if (!strcmp(option, "--no-mps"))
            options->no_mps = true;
        else if (!strcmp(option, "-h") || !strcmp(option, "--help"))
            answer(help);
        else if (!strcmp(option, "--version"))
            answer("farside-run " FS_VERSION "\n");
        else if (names_hosts(option))
            refuse(FS_EXIT_USAGE,
                   "%s: all PEs run on this node. Jobs of many nodes belong to mpirun and srun.", option);
        else
            refuse(FS_EXIT_USAGE, "unknown option %s. See farside-run --help.", option);
    }
    if (next >= argc)
        refuse(FS_EXIT_USAGE, "no program to run. Usage: farside-run -n N PROGRAM [ARGS]");
    if (!options->pes)
        refuse(FS_EXIT_USAGE, "give the number of PEs with -n N, before the program.");
    options->argv = argv + next;
    find_program(options);
}
