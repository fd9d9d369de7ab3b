/* What the environment says about the launcher that started this process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct fs_origin {
    const char *launcher; /* NULL if none is recognised */
    const char *remedy;   /* what to do if it gave no way to find the other processes */
    const char *variable; /* the environment variable that gave `processes` */
    long long processes;  /* 1 if it does not say */
    bool is_hydra;
} fs_origin;

/* Returns the innermost launcher. Launchers can nest, and each adds its own variables. */
fs_origin fs_origin_find(void);

/* The value of an environment variable, or -1 if it is not set. */
long long fs_origin_number(const char *variable);

/* The socket that Hydra left to this process, or -1 if that is closed. */
int fs_origin_hydra_socket(void);

/* A number that tells this launcher's processes from the others of this host, or 0 if there is none. */
uint64_t fs_origin_job_id(void);
