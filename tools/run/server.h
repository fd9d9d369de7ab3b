/* The PMIx server that the PEs connect to. */
#pragma once

#include "tools/run/env.h"
#include "util/error.h"

#include <stdatomic.h>
#include <stdbool.h>

typedef struct fs_abort {
    int pe;
    int status;
    char message[512];
} fs_abort;

typedef struct fs_server_client {
    struct fs_server *server;
    atomic_bool has_connected; /* ever */
    atomic_bool is_connected;  /* between PMIx_Init and PMIx_Finalize */
} fs_server_client;

typedef struct fs_server {
    char job_name[64];
    int wake; /* an eventfd, which PMIx's thread raises after it changes anything here */
    fs_server_client *clients;
    fs_abort abort;      /* the first one */
    atomic_bool aborted; /* stored after `abort` is filled in, and loaded before it is read */
} fs_server;

/* Drops the variables of an outer launcher from this process. Call it before copying the environment. */
void fs_server_forget_outer_job(void);

/* Starts the server and adds to `env` what all PEs need. It is never stopped, as PMIx_server_finalize
 * may crash or hang once a client has died. Its files are all in `folder`. */
int fs_server_start(fs_server *server, int pes, const char *host, const char *folder, int wake, fs_env *env,
                    fs_error *error);

/* Admits one PE and adds to `env` how it finds the server. */
int fs_server_admit(fs_server *server, int pe, fs_env *env, fs_error *error);
