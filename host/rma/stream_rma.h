/* Point-to-point calls that the GPU carries out: those on a stream, and host calls that touch GPU memory,
 * which go to a stream of the runtime's own. */
#ifndef FS_HOST_RMA_STREAM_RMA_H
#define FS_HOST_RMA_STREAM_RMA_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

/* Whether a non-blocking host transfer may be unfinished. */
static inline bool fs_gpu_in_flight(void)
{
    return FS_UNLIKELY(fs_rt.gpu.completed != fs_rt.gpu.issued);
}

/* The grid size for `items`, at least 1 and capped. */
unsigned fs_stream_blocks(size_t items, size_t per_block);
/* Checks a symmetric range, and returns this process's address for `pe`'s copy, or NULL if that PE is far. */
char *fs_stream_translate(fs_call by, const void *address, size_t bytes, int pe);
void fs_stream_copy(fs_call by, void *dest, const void *source, size_t bytes, bool blocking);
void fs_stream_transfer(fs_call by, bool put, const void *symmetric, const void *local, size_t bytes, int pe,
                        bool blocking);
void fs_stream_p(fs_call by, void *dest, uint64_t value, unsigned bytes, int pe);
void fs_stream_strided(fs_call by, fs_strided_request r, bool put, int pe);
void fs_stream_put_signal(fs_call by, void *dest, const void *source, size_t bytes, uint64_t *signal,
                          uint64_t value, int op, int pe, bool blocking);
uint64_t fs_stream_atomic(fs_call by, const void *dest, fs_atomic_request r, int pe);
void fs_stream_wait(fs_call by, fs_wait_request r);
void fs_stream_quiet(fs_call by);

#pragma GCC visibility pop

#endif
