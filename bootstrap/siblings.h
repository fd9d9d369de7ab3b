/* What /proc shows of the job's other processes on this host. */
#ifndef FS_BOOTSTRAP_SIBLINGS_H
#define FS_BOOTSTRAP_SIBLINGS_H

#include <stdbool.h>
#include <stdint.h>

enum { FS_MOST_SIBLINGS = 1024 };

/* The live processes that this process's launcher has started on this host, including this one. */
typedef struct fs_siblings {
    int launcher;     /* its process id */
    bool is_complete; /* if so, a rank of this host that is not listed has exited */
    int count;
    int ranks[FS_MOST_SIBLINGS], processes[FS_MOST_SIBLINGS];
} fs_siblings;

/* Lists none where the launcher is unknown or hidden, as by a container. */
void fs_siblings_find(fs_siblings *siblings);
bool fs_siblings_include(const fs_siblings *siblings, int rank);

/* An id for this host and PID namespace, or 0 if /proc does not say. */
uint64_t fs_siblings_process_space(void);
bool fs_siblings_has_ended(int process);
bool fs_siblings_is_stopped(int process);

#endif
