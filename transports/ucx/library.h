/* Loads UCX, and keeps it away from the program's signal handlers and output. */
#pragma once

#include "util/error.h"

#include <stdarg.h>
#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>

/* clang-format off */
#define FS_UCP_FUNCTIONS(X)                                                                                   \
    X(cleanup) X(config_modify) X(config_read) X(config_release) X(context_print_info) X(context_query)       \
    X(ep_close_nbx) X(ep_create) X(ep_flush_nbx) X(ep_rkey_unpack) X(get_nbx) X(init_version) X(mem_map)      \
    X(mem_unmap) X(put_nbx) X(request_cancel) X(request_free) X(rkey_buffer_release) X(rkey_destroy)          \
    X(rkey_pack) X(tag_recv_nbx) X(tag_send_nbx) X(worker_arm) X(worker_create) X(worker_destroy)             \
    X(worker_get_address) X(worker_get_efd) X(worker_progress) X(worker_release_address)
#define FS_UCS_FUNCTIONS(X) X(log_pop_handler) X(log_push_handler) X(status_string)
/* clang-format on */

typedef struct fs_ucp_functions {
#define FS_UCP_FIELD(name) __typeof__(ucp_##name) *name;
    FS_UCP_FUNCTIONS(FS_UCP_FIELD)
#define FS_UCS_FIELD(name) __typeof__(ucs_##name) *name;
    FS_UCS_FUNCTIONS(FS_UCS_FIELD)
} fs_ucp_functions;

extern fs_ucp_functions fs_ucp;

/* Fills fs_ucp. Each success is paired with a release. The library stays loaded: it may have patched libc. */
int fs_ucx_library_acquire(fs_error *error);
void fs_ucx_library_release(void);

/* Between these two, this thread's warnings and errors from UCX are kept, and are printed only if
 * UCX_LOG_LEVEL is set. Those of other users of UCX, such as MPI, are left alone. */
void fs_ucx_mute(void);
void fs_ucx_unmute(void);

/* A phrase for `status`, with UCX's log since it was last muted. Valid until this thread's next call. */
const char *fs_ucx_explain(ucs_status_t status);
