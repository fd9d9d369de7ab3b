/* The host's calls on far PEs, which go to the net without a ring. */
#ifndef FS_HOST_REMOTE_REMOTE_RMA_H
#define FS_HOST_REMOTE_REMOTE_RMA_H

#include "host/core/state.h"
#include "transports/engine/net.h"

#pragma GCC visibility push(hidden)

/* Beside the fs_far_* calls of host/core/platform.h. A note's tag is made of these, a team and
 * a stamp. */
enum {
    FS_TAG_KERNELS = 1 << 16,
    FS_TAG_CREDIT = 1 << 17,
    FS_TAG_EXIT = 1 << 18,
    FS_TAG_JOIN = 1 << 19,
    FS_TAG_QUESTION = 1 << 20,
    FS_TAG_ANSWER = 1 << 21
};
void fs_far_send(const char *call, int pe, uint64_t tag, const void *data, size_t bytes);
void fs_far_reply(int pe, uint64_t tag, const void *data, size_t bytes); /* for a service: it never waits */
bool fs_far_is_busy(void);                    /* with the host's non-blocking calls */
void fs_far_push(void);                       /* sends the puts that wait for company */
void fs_far_complete(const char *call);       /* a quiet of what has been submitted */
void fs_far_follow_kernels(const char *call); /* waits until all that they have asked for is submitted */
fs_tagged_message *fs_far_await(const char *call, int pe, uint32_t tag);
void fs_far_serve(const fs_tagged_message *note);
void fs_far_close(void);    /* after the net: frees the ops that it never finished */
void fs_far_teardown(void); /* at exit without finalize: serves the other PEs until they exit too */

#pragma GCC visibility pop

#endif
