/* A halo exchange: describe the faces once, then fill, start and wait in a kernel. docs/guide/halos.md is the
 * manual. It is made of NVSHMEM's public calls alone, so a program that uses it builds against either
 * library.
 *
 *   each block, in round n          the last block to start             the neighbour
 *   writes the outboxes, which  ->  puts those of far faces, and   ->   waits until each face's flag and its
 *   are a near PE's own inboxes     sets the flags to n                 own flag are n, then reads
 *
 * Odd and even rounds have boxes of their own, and nothing is acknowledged. A PE writes round n + 2 only
 * after its neighbour's flag for n + 1, which is set once all the neighbour's blocks have finished with n.
 *
 * Each block takes a ticket from a counter. Each round has its own range of tickets, so a surplus block
 * gets one that is out of range, even after the round has been sent. */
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

/* Opaque. The pointer's low bits hold the number of faces, so that a face is checked without a load, which
 * every other load of a round would have to wait for. */
typedef struct fs_halo_handle farside_halo_t;
#define FS_HALO_STATE_ALIGNMENT 64
#define FS_HALO_FACES(halo) ((int)((size_t)(halo) % FS_HALO_STATE_ALIGNMENT))
#define FS_HALO_STATE(halo) ((fs_halo_state *)(void *)((char *)(halo)-FS_HALO_FACES(halo)))

typedef struct __attribute__((aligned(8))) {
    int pe;
    unsigned char face, is_far;
} fs_halo_route;

/* The boxes follow it in the same symmetric block. */
typedef struct {
    /* The last round that all blocks have started, and then the last that each face has received. A face
     * with no neighbour has received them all. */
    uint64_t fs_flags[1 + FARSIDE_HALO_MOST_FACES];
    uint64_t fs_awaited;    /* the last round that a block has waited for */
    uint64_t fs_last_start; /* the low halves of the last round started, and of its launch's id */
    uint64_t fs_started;    /* the last round that farside_cartesian_start has begun */
    unsigned fs_tickets;
    char fs_padding[92]; /* keeps what follows, which never changes, off the lines that are polled */
    size_t fs_pitch;     /* from an even round's box to an odd round's */
    int fs_pe;
    fs_halo_route fs_routes[FARSIDE_HALO_MOST_FACES];
    char *fs_outboxes[FARSIDE_HALO_MOST_FACES], *fs_inboxes[FARSIDE_HALO_MOST_FACES];
    size_t fs_bytes[FARSIDE_HALO_MOST_FACES];
} fs_halo_state;

/* The first ticket after a round. The step is over 2^31, and its small multiples are far from 0. */
#define FS_HALO_TICKET_AFTER(round) ((unsigned)(round)*0x9e3779b9U)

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
    if (!halo)
        return;
    fs_halo_check_finished(FS_HALO_STATE(halo));
    nvshmem_free(FS_HALO_STATE(halo));
}
#endif

/* Under nvcc the rest is for kernels. Elsewhere it is for host threads, each of which counts as a block. */
#if !defined(__CUDACC__) || !defined(NVSHMEM_HOSTLIB_ONLY)
#ifdef __CUDACC__
#define FS_HALO_CALL static __device__ __forceinline__
#define FS_HALO_RANK (int)(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z))
#define FS_HALO_SIZE (int)(blockDim.x * blockDim.y * blockDim.z)
#define FS_HALO_SYNC() __syncthreads()
#define FS_HALO_LANES (FS_HALO_SIZE < 32 ? FS_HALO_SIZE : 32)
#define FS_HALO_REJOIN() __syncwarp(~0U >> (32 - FS_HALO_LANES))
#define FS_HALO_ON_ANY_LANE(value) __any_sync(~0U >> (32 - FS_HALO_LANES), value)
#define FS_HALO_TICKET(counter) fs_halo_ticket(counter)
#define FS_HALO_COLD static __device__ __noinline__ __attribute__((noreturn, unused))
#define FS_HALO_GRID ((uint64_t)gridDim.x * (gridDim.y * gridDim.z))
#define FS_HALO_LOAD(word) (*(const volatile uint64_t *)(word))
#define FS_HALO_STORE(word, value) (*(word) = (value))
#define FS_HALO_PRINT printf
#define FS_HALO_IS_FIRST(flag) (atomicExch_system(flag, 1U) == 0)
#define FS_HALO_HAS_FAILED(state) 0

/* A ticket passes only between a kernel's blocks, like a grid sync, so it has the GPU's scope. It releases
 * this block's work and acquires that of the blocks before. The one system fence after the last ticket is
 * cumulative: it covers what the others released. */
FS_HALO_CALL unsigned fs_halo_ticket(unsigned *counter)
{
    unsigned ticket;
    asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], 1;" : "=r"(ticket) : "l"(counter) : "memory");
    return ticket;
}

FS_HALO_CALL unsigned fs_halo_launch_id(void)
{
    uint64_t id;
    asm("mov.u64 %0, %%gridid;" : "=l"(id));
    return (unsigned)id;
}
#else
#define FS_HALO_CALL static inline
#define FS_HALO_RANK 0
#define FS_HALO_SIZE 1
#define FS_HALO_SYNC() (void)0
#define FS_HALO_LANES 1
#define FS_HALO_REJOIN() (void)0
#define FS_HALO_ON_ANY_LANE(value) (value)
#define FS_HALO_TICKET(counter) __atomic_fetch_add(counter, 1U, __ATOMIC_ACQ_REL)
#define FS_HALO_COLD static __attribute__((cold, noinline, noreturn, unused))
#define FS_HALO_GRID ((uint64_t)INT32_MAX)
#define FS_HALO_LOAD(word) __atomic_load_n(word, __ATOMIC_RELAXED)
#define FS_HALO_STORE(word, value) __atomic_store_n(word, value, __ATOMIC_RELAXED)
#define FS_HALO_PRINT(...) fprintf(stderr, __VA_ARGS__)
#define FS_HALO_IS_FIRST(flag) ((void)(flag), 1) /* a thread that skipped the print could exit too soon */
/* In Farside's error state every test is false. Signals and waits do nothing there, so the counts go wrong.
 */
#define FS_HALO_HAS_FAILED(state) (!nvshmem_uint64_test((state)->fs_flags, NVSHMEM_CMP_GE, 0))

FS_HALO_CALL unsigned fs_halo_launch_id(void)
{
    return 0;
}
#endif

/* Prints the mistake, once for a kernel's many threads, and ends the job. The format takes the PE and up to
 * two numbers. */
FS_HALO_COLD void fs_halo_fail(const char *format, long long first, long long second)
{
    static unsigned has_printed;
    if (FS_HALO_IS_FIRST(&has_printed))
        FS_HALO_PRINT(format, nvshmem_my_pe(), first, second);
    for (;;)
        nvshmem_global_exit(1);
}

#define FS_HALO_REQUIRE(condition, text, first, second) \
    (__builtin_expect(!!(condition), 1)                 \
         ? (void)0                                      \
         : fs_halo_fail("farside: PE %d: " text "\n", (long long)(first), (long long)(second)))
#define FS_HALO_REQUIRE_FACE(call, halo, face)                                                             \
    FS_HALO_REQUIRE((unsigned)(face) < (unsigned)FS_HALO_FACES(halo),                                      \
                    call ": Face %lld is out of range. This PE has %lld faces, which count from 0.", face, \
                    FS_HALO_FACES(halo))

/* The round that this block starts next. It is kept in memory, so that a CUDA graph can be replayed. */
FS_HALO_CALL uint64_t farside_halo_round(const farside_halo_t *halo)
{
    return FS_HALO_STATE(halo)->fs_flags[0] + 1;
}

/* Where to write a face, before the round is started. */
FS_HALO_CALL void *farside_halo_outbox(const farside_halo_t *halo, uint64_t round, int face)
{
    const fs_halo_state *state = FS_HALO_STATE(halo);
    FS_HALO_REQUIRE_FACE("farside_halo_outbox", halo, face);
    return state->fs_outboxes[face] + round % 2 * state->fs_pitch;
}

/* What the neighbour wrote. It lasts from the wait until this block starts the next round. */
FS_HALO_CALL const void *farside_halo_inbox(const farside_halo_t *halo, uint64_t round, int face)
{
    const fs_halo_state *state = FS_HALO_STATE(halo);
    FS_HALO_REQUIRE_FACE("farside_halo_inbox", halo, face);
    return state->fs_inboxes[face] + round % 2 * state->fs_pitch;
}

/* For the first warp, whose lanes share the faces. Each has loaded the route of its first. */
FS_HALO_CALL void fs_halo_send(farside_halo_t *halo, uint64_t round, fs_halo_route first, int own_pe)
{
    fs_halo_state *state = FS_HALO_STATE(halo);
    nvshmem_fence(); /* releases every block's writes to the acquire loads of the waits */
    for (int face = FS_HALO_RANK; face < FS_HALO_FACES(halo); face += FS_HALO_LANES) {
        const fs_halo_route route = face == FS_HALO_RANK ? first : state->fs_routes[face];
        const int pe = route.pe, theirs = route.face;
        if (route.is_far)
            nvshmem_putmem_signal_nbi(state->fs_inboxes[theirs] + round % 2 * state->fs_pitch,
                                      state->fs_outboxes[face] + round % 2 * state->fs_pitch,
                                      state->fs_bytes[face], &state->fs_flags[1 + theirs], round,
                                      NVSHMEM_SIGNAL_SET, pe);
        else if (pe != FARSIDE_HALO_NOBODY)
            nvshmemx_signal_op(&state->fs_flags[1 + theirs], round, NVSHMEM_SIGNAL_SET, pe);
    }
    if (FS_HALO_RANK == 0)
        nvshmemx_signal_op(&state->fs_flags[0], round, NVSHMEM_SIGNAL_SET, own_pe);
}

/* Counts a block's arrival, and returns whether it is the last. */
FS_HALO_CALL int fs_halo_arrive(farside_halo_t *halo, uint64_t round, unsigned blocks)
{
    fs_halo_state *state = FS_HALO_STATE(halo);
    FS_HALO_REQUIRE(
        blocks >= 1 && blocks <= FS_HALO_GRID,
        "farside_halo_start: `blocks` is %lld, but from 1 to %lld can start a round here. Pass the "
        "number of blocks that call it.",
        blocks, FS_HALO_GRID);
    const uint64_t awaited = FS_HALO_LOAD(&state->fs_awaited); /* the fence below hides its latency */
    const unsigned ticket =
        FS_HALO_GRID == 1 ? 0 : FS_HALO_TICKET(&state->fs_tickets) - FS_HALO_TICKET_AFTER(round - 1);
    FS_HALO_REQUIRE(
        ticket < blocks || FS_HALO_HAS_FAILED(state),
        "farside_halo_start: `blocks` is %lld, but more have started round %lld, or it is not the "
        "current round. Pass the number of blocks that call it, and what farside_halo_round gave.",
        blocks, round);
    FS_HALO_REQUIRE(
        awaited == round - 1 || FS_HALO_HAS_FAILED(state),
        "farside_halo_start: Round %lld starts, but the last that was waited for is %lld. Wait for "
        "each round, and pass as `blocks` the number of blocks that start it.",
        round, awaited);
    if (ticket == 0)
        FS_HALO_STORE(&state->fs_last_start, round << 32 | fs_halo_launch_id());
    return ticket == blocks - 1;
}

/* All threads of `blocks` blocks of one kernel call this once a round. The last to arrive sends the faces. */
FS_HALO_CALL void farside_halo_start(farside_halo_t *halo, uint64_t round, unsigned blocks)
{
    FS_HALO_SYNC();
    if (FS_HALO_RANK >= FS_HALO_LANES)
        return;
    const fs_halo_route first =
        FS_HALO_STATE(halo)->fs_routes[FS_HALO_RANK]; /* the ticket hides these loads */
    const int own_pe = FS_HALO_STATE(halo)->fs_pe;
    const int is_last = FS_HALO_RANK == 0 && fs_halo_arrive(halo, round, blocks);
    if (is_last)
        FS_HALO_STORE(&FS_HALO_STATE(halo)->fs_tickets, FS_HALO_TICKET_AFTER(round));
    FS_HALO_REJOIN(); /* passes what the ticket has acquired on to the other lanes' fences */
    if (FS_HALO_ON_ANY_LANE(is_last))
        fs_halo_send(halo, round, first, own_pe);
    FS_HALO_REJOIN();
}

/* A kernel that waits for `farside_halo_round(halo) - 1` would get the round before, and its old faces, if
 * the kernel before it has left a round short of blocks. */
FS_HALO_CALL void fs_halo_check_last_start(const farside_halo_t *halo, uint64_t round)
{
    const uint64_t last_start = FS_HALO_LOAD(&FS_HALO_STATE(halo)->fs_last_start);
    FS_HALO_REQUIRE(
        (unsigned)(last_start >> 32) != (unsigned)round + 1 || (unsigned)last_start == fs_halo_launch_id(),
        "farside_halo_wait: This waits for round %lld, but an earlier kernel has started round %lld, "
        "perhaps with fewer blocks than its `blocks`. Pass the number of blocks that start a round.",
        round, round + 1);
}

/* All threads of the same blocks call this next. Waiting for this PE's own blocks too keeps a quick one from
 * taking a ticket of the next round. */
FS_HALO_CALL void farside_halo_wait(farside_halo_t *halo, uint64_t round)
{
    fs_halo_state *state = FS_HALO_STATE(halo);
    if (FS_HALO_RANK == FS_HALO_SIZE - 1) /* which polls no flag, in a block of two warps or more */
        fs_halo_check_last_start(halo, round);
    /* A thread polls its first flag even if that is unused: checking would take as long as the flag's one-way
     * latency. */
    for (int i = FS_HALO_RANK;
         i <= FARSIDE_HALO_MOST_FACES && (i == FS_HALO_RANK || i <= FS_HALO_FACES(halo)); i += FS_HALO_SIZE)
        nvshmem_signal_wait_until(&state->fs_flags[i], NVSHMEM_CMP_GE, round);
    FS_HALO_SYNC();
    if (FS_HALO_RANK == 0)
        FS_HALO_STORE(&state->fs_awaited, round);
}
#endif

#endif
