/* Finds the job's other processes on this host through /proc. Launchers do not tell a rank that another has
 * exited with status 0, and some never notice. But the ranks of a host are the children of one process, and
 * their environments hold their ranks. Wrongly calling a rank dead would end a healthy job, so anything
 * unusual among those children marks the list as incomplete. */
#include "bootstrap/siblings.h"
#include "bootstrap/origin.h"
#include "util/file.h"
#include "util/hash.h"

#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const launchers[] = {
    "farside-job", "hydra_pmi_proxy", "slurmstepd", "mpirun",   "mpirun.openmpi",
    "mpiexec",     "mpiexec.openmpi", "oshrun",     "shmemrun", "orterun",
    "orted",       "prterun",         "prte",       "prted",    NULL};
static const char *const helpers[] = {"farside-mps", "ssh", "srun", NULL};

typedef struct process {
    char name[16], state;
    int parent;
    bool has_executed; /* until then it shows its parent's environment */
} process;

static FILE *open_proc_file(int pid, const char *what)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, what);
    return fopen(path, "re");
}

static bool describe(int pid, process *out)
{
    enum { FORKED_WITHOUT_EXEC = 0x40, FIELDS_BEFORE_FLAGS = 4 };
    char line[256] = "";
    FILE *file = open_proc_file(pid, "stat");
    if (!file)
        return false;
    const bool has_read = fgets(line, sizeof line, file);
    fclose(file);
    char *name = strchr(line, '('), *rest = strrchr(line, ')');
    if (!has_read || !name || !rest || strlen(rest) < 4)
        return false;
    snprintf(out->name, sizeof out->name, "%.*s", (int)(rest - name - 1), name + 1);
    out->state = rest[2];
    out->parent = (int)strtol(rest + 3, &rest, 10);
    for (int i = 0; i < FIELDS_BEFORE_FLAGS; i++)
        (void)strtol(rest, &rest, 10);
    out->has_executed = !(strtoul(rest, NULL, 10) & FORKED_WITHOUT_EXEC);
    return true;
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

/* `prefix` is a variable's name and "=". Returns -1 if the process started without that variable. */
static int number_in_environment(int pid, const char *prefix)
{
    FILE *file = open_proc_file(pid, "environ");
    char *entry = NULL;
    size_t room = 0;
    int number = -1;
    while (file && number < 0 && getdelim(&entry, &room, '\0', file) > 0)
        if (strncmp(entry, prefix, strlen(prefix)) == 0)
            number = (int)strtol(entry + strlen(prefix), NULL, 10);
    free(entry);
    if (file)
        fclose(file);
    return number;
}

/* The nearest ancestor that is a launcher, or 0. */
static int find_launcher(process *launcher)
{
    for (int pid = getppid(); pid > 0 && describe(pid, launcher); pid = launcher->parent)
        if (is_among(launcher->name, launchers))
            return pid;
    return 0;
}

static void add_child(fs_siblings *siblings, int pid, const char *prefix)
{
    process child;
    if (!describe(pid, &child) || is_among(child.name, helpers) || fs_siblings_has_ended(pid))
        return;
    const int rank = child.has_executed ? number_in_environment(pid, prefix) : -1;
    if (rank >= 0 && siblings->count < FS_MOST_SIBLINGS) {
        siblings->processes[siblings->count] = pid;
        siblings->ranks[siblings->count++] = rank;
    } else {
        siblings->is_complete = false;
    }
}

static void add_children(fs_siblings *siblings, const char *path, const char *prefix)
{
    FILE *file = fopen(path, "re");
    char *word = NULL;
    size_t room = 0;
    while (file && getdelim(&word, &room, ' ', file) > 0)
        add_child(siblings, (int)strtol(word, NULL, 10), prefix);
    free(word);
    if (file)
        fclose(file);
}

void fs_siblings_find(fs_siblings *siblings)
{
    const bool by_pmix = getenv("PMIX_RANK") && !fs_origin_find().is_hydra;
    char pattern[64];
    process launcher = {0};
    glob_t threads;
    *siblings = (fs_siblings){.launcher = find_launcher(&launcher)};
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/children", siblings->launcher);
    if (!siblings->launcher || glob(pattern, GLOB_NOSORT, NULL, &threads))
        return;
    /* A busy launcher may have more ranks to start. Hydra is the exception: it starts all before it answers
     * any, and spins once one has exited. */
    siblings->is_complete = launcher.state == 'S' || (launcher.state == 'R' && !by_pmix);
    for (size_t i = 0; i < threads.gl_pathc; i++)
        add_children(siblings, threads.gl_pathv[i], by_pmix ? "PMIX_RANK=" : "PMI_RANK=");
    globfree(&threads);
    if (!fs_siblings_include(siblings, (int)fs_origin_number(by_pmix ? "PMIX_RANK" : "PMI_RANK")))
        *siblings = (fs_siblings){0};
}

bool fs_siblings_include(const fs_siblings *siblings, int rank)
{
    for (int i = 0; i < siblings->count; i++)
        if (siblings->ranks[i] == rank)
            return true;
    return false;
}

uint64_t fs_siblings_process_space(void)
{
    char boot[40];
    struct stat space;
    fs_read_line("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    return boot[0] && stat("/proc/self/ns/pid", &space) == 0 ? fs_hash(boot, strlen(boot)) ^ space.st_ino : 0;
}

bool fs_siblings_has_ended(int process_id)
{
    struct stat threads;
    char path[64];
    process found;
    if (kill(process_id, 0))
        return errno == ESRCH;
    /* A process whose main thread alone has ended also reads as a zombie. Each thread adds a link. */
    snprintf(path, sizeof path, "/proc/%d/task", process_id);
    return describe(process_id, &found) && found.state == 'Z' && stat(path, &threads) == 0 &&
           threads.st_nlink <= 3;
}

bool fs_siblings_is_stopped(int process_id)
{
    process found;
    return describe(process_id, &found) && (found.state == 'T' || found.state == 't');
}
