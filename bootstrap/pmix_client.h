/* This process's connection to its launcher's PMIx server.
 *
 * The server has one thread, which blocks on a client that stops in the middle of its handshake. So every
 * call that waits for the server runs as an async call, under the same time-out as a wait for a PE. */
#ifndef FS_BOOTSTRAP_PMIX_CLIENT_H
#define FS_BOOTSTRAP_PMIX_CLIENT_H

#include "util/deadline.h"

#include <pmix.h>
#include <stdatomic.h>

typedef struct fs_pmix_calls {
    pmix_status_t (*Init)(pmix_proc_t *, pmix_info_t *, size_t);
    pmix_status_t (*Finalize)(const pmix_info_t *, size_t);
    pmix_status_t (*Put)(pmix_scope_t, const char *, pmix_value_t *);
    pmix_status_t (*Commit)(void);
    pmix_status_t (*Fence_nb)(const pmix_proc_t *, size_t, const pmix_info_t *, size_t, pmix_op_cbfunc_t,
                              void *);
    pmix_status_t (*Get_nb)(const pmix_proc_t *, const char *, const pmix_info_t *, size_t,
                            pmix_value_cbfunc_t, void *);
    pmix_status_t (*Get)(const pmix_proc_t *, const char *, const pmix_info_t *, size_t, pmix_value_t **);
    const char *(*Error_string)(pmix_status_t);
} fs_pmix_calls;

typedef struct fs_pmix_client {
    fs_pmix_calls call;
    pmix_proc_t me;
    uint32_t size;
    char *neighbours;     /* the ranks of this node, with commas between; or NULL */
    bool is_reconnecting; /* this process has had another connection, and has not exchanged on this one */
    bool has_given_up;    /* it stopped waiting for a call, which may still be running */
    atomic_bool exchanging;
} fs_pmix_client;

extern fs_pmix_client fs_pmix;

/* Connects, unless this process is already connected. */
int fs_pmix_connect(fs_deadline *timeouts, fs_error *error);
void fs_pmix_disconnect(void);

/* Runs `body` as an async call. On failure `body` may still be running, and PMIx is not used again. */
int fs_pmix_run(void (*body)(void), fs_deadline *timeouts, fs_error *error);

/* A get waits for the server, so call it only from an async call. fs_pmix_free frees its value. */
pmix_status_t fs_pmix_get(pmix_rank_t rank, const char *key, bool at_once, pmix_value_t **value);
void fs_pmix_free(pmix_value_t *value);

#endif
