/* A halo exchange: describe the faces once, then fill, start and wait in a kernel. docs/halo.md is the
 * manual. It is made of NVSHMEM's public calls alone, so a program that uses it builds against either
 * library.
 *
 *   each block, in round n          the last block to start             the neighbour
 *   writes the outboxes, which  ->  puts those of far faces, and   ->   waits until each face's flag and its
 *   are a near PE's own inboxes     sets the flags to n                 own flag are n, then reads
 *
 * Odd and even rounds have boxes of their own, and nothing is acknowledged. A PE writes round n + 2 only
 * after its neighbour's flag for n + 1, which that set when all its blocks had finished with n. */
#ifndef FS_FARSIDE_HALO_H
#define FS_FARSIDE_HALO_H

#include <nvshmem.h>
#include <nvshmemx.h>

#define FARSIDE_HALO_MOST_FACES 32
#define FARSIDE_HALO_NOBODY (-1)

typedef struct {
    int pe;       /* the neighbour, which may be this PE; or FARSIDE_HALO_NOBODY */
    int face;     /* the neighbour's face that meets this one */
    size_t bytes; /* sent each way in a round */
} farside_halo_face_t;

/* Its members are private. The boxes follow it in the same symmetric block. */
typedef struct {
    /* The last round that all blocks have started, and then the last that each face has received. A face
     * with no neighbour has received them all. */
    uint64_t fs_flags[1 + FARSIDE_HALO_MOST_FACES];
    unsigned fs_tickets;
    char fs_apart[116]; /* keeps what follows, which never changes, off the lines that are polled */
    size_t fs_pitch;    /* from an even round's box to an odd round's */
    int fs_count, fs_pe;
    struct {
        int pe;
        unsigned char face, is_far;
    } fs_routes[FARSIDE_HALO_MOST_FACES];
    char *fs_outboxes[FARSIDE_HALO_MOST_FACES], *fs_inboxes[FARSIDE_HALO_MOST_FACES];
    size_t fs_bytes[FARSIDE_HALO_MOST_FACES];
} farside_halo_t;

#ifndef __CUDACC_RTC__
#include "farside/halo_setup.h"

/* Collective. `allocate` is nvshmem_calloc for kernels, or shmem_calloc for host code. If the faces do not
 * fit together or memory is short, a PE prints why and all return NULL. */
static inline farside_halo_t *farside_halo_create(const farside_halo_face_t *faces, int count,
                                                  void *(*allocate)(size_t, size_t))
{
    return fs_halo_create(faces, count, allocate);
}

/* Collective. The kernels that use it must have finished. */
static inline void farside_halo_destroy(farside_halo_t *halo)
{
    nvshmem_free(halo);
}
#endif

/* Under nvcc the rest is for kernels. Elsewhere it is for host threads, each of which counts as a block. */
#if !defined(__CUDACC__) || !defined(NVSHMEM_HOSTLIB_ONLY)
#ifdef __CUDACC__
#define FS_HALO_CALL static __device__ __forceinline__
#define FS_HALO_RANK (int)(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z))
#define FS_HALO_SIZE (int)(blockDim.x * blockDim.y * blockDim.z)
#define FS_HALO_SYNC() __syncthreads()
#define FS_HALO_REJOIN() __syncwarp()
/* A ticket passes only between a kernel's blocks, like a grid sync, so it has the GPU's scope. The one system
 * fence after the last ticket is cumulative: it covers what the others released. */
#define FS_HALO_TICKET(counter) (__threadfence(), atomicAdd(counter, 1U))
#define FS_HALO_ACQUIRE() __threadfence()
#else
#define FS_HALO_CALL static inline
#define FS_HALO_RANK 0
#define FS_HALO_SIZE 1
#define FS_HALO_SYNC() (void)0
#define FS_HALO_REJOIN() (void)0
#define FS_HALO_TICKET(counter) __atomic_fetch_add(counter, 1U, __ATOMIC_ACQ_REL)
#define FS_HALO_ACQUIRE() (void)0
#endif

/* The round that this block starts next. It is kept in memory, so that a CUDA graph can be replayed. */
FS_HALO_CALL uint64_t farside_halo_round(const farside_halo_t *halo)
{
    return halo->fs_flags[0] + 1;
}

/* Where to write a face, before the round is started. */
FS_HALO_CALL void *farside_halo_outbox(const farside_halo_t *halo, uint64_t round, int face)
{
    return halo->fs_outboxes[face] + round % 2 * halo->fs_pitch;
}

/* What the neighbour wrote. It lasts from the wait until this block starts the next round. */
FS_HALO_CALL const void *farside_halo_inbox(const farside_halo_t *halo, uint64_t round, int face)
{
    return halo->fs_inboxes[face] + round % 2 * halo->fs_pitch;
}

FS_HALO_CALL void fs_halo_send(farside_halo_t *halo, uint64_t round)
{
    nvshmem_fence(); /* every block's writes, to the acquire loads of the waits */
    for (int face = 0; face < halo->fs_count; face++) {
        const int pe = halo->fs_routes[face].pe, theirs = halo->fs_routes[face].face;
        if (halo->fs_routes[face].is_far)
            nvshmem_putmem_signal_nbi(halo->fs_inboxes[theirs] + round % 2 * halo->fs_pitch,
                                      farside_halo_outbox(halo, round, face), halo->fs_bytes[face],
                                      &halo->fs_flags[1 + theirs], round, NVSHMEM_SIGNAL_SET, pe);
        else if (pe != FARSIDE_HALO_NOBODY)
            nvshmemx_signal_op(&halo->fs_flags[1 + theirs], round, NVSHMEM_SIGNAL_SET, pe);
    }
    nvshmemx_signal_op(&halo->fs_flags[0], round, NVSHMEM_SIGNAL_SET, halo->fs_pe);
}

/* All threads of `blocks` blocks of one kernel call this once a round. The last to come sends the faces. */
FS_HALO_CALL void farside_halo_start(farside_halo_t *halo, uint64_t round, unsigned blocks)
{
    FS_HALO_SYNC();
    if (FS_HALO_RANK == 0 && (blocks == 1 || FS_HALO_TICKET(&halo->fs_tickets) == blocks - 1)) {
        if (blocks > 1)
            FS_HALO_ACQUIRE(); /* the writes and reads that the other blocks' tickets released */
        halo->fs_tickets = 0;
        fs_halo_send(halo, round);
    }
    FS_HALO_REJOIN();
}

/* All threads of the same blocks call this next. Waiting for this PE's own blocks too keeps a quick one from
 * taking a ticket of the next round. */
FS_HALO_CALL void farside_halo_wait(farside_halo_t *halo, uint64_t round)
{
    /* To ask whether a thread's first flag is in use would take as long as the flag's flight. */
    for (int i = FS_HALO_RANK; i <= FARSIDE_HALO_MOST_FACES && (i == FS_HALO_RANK || i <= halo->fs_count);
         i += FS_HALO_SIZE)
        nvshmem_signal_wait_until(&halo->fs_flags[i], NVSHMEM_CMP_GE, round);
    FS_HALO_SYNC();
}
#endif

#endif
