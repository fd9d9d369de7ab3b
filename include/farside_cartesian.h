/* A Cartesian halo: fills the ghost cells of a 3-D array from the neighbours in a grid of PEs.
 * docs/guide/halos.md is the manual.
 *
 * The ghost cells have up to 26 regions: faces, edges and corners. All the regions for one PE make one face
 * of a farside_halo_t. Start copies the boundary cells to its outboxes, and wait copies from its inboxes.
 *
 * A small halo within a node uses only the boxes, and not the halo's fences and flags. Each unit then travels
 * as a packet, which the thread that unpacks it polls:
 *
 *   two words:  | phase, 31 unused bits, low 4 bytes |  | phase, 31 unused bits, high 4 bytes |
 *
 * The phase flips with each use of a box. A PE starts round n + 2 only after all packets of n + 1, which a
 * neighbour sends once its whole grid has read those of n. */
#ifndef FS_FARSIDE_CARTESIAN_H
#define FS_FARSIDE_CARTESIAN_H

#include "farside_halo.h"

/* Which ghost cells are filled. Each includes those before it. */
typedef enum { FARSIDE_FACES = 1, FARSIDE_EDGES, FARSIDE_CORNERS } farside_reach_t;

/* Dimension 0 varies fastest, in the array and in the members' ranks. */
typedef struct {
    nvshmem_team_t team; /* NVSHMEM_TEAM_INVALID on a PE that takes no part */
    int pes[3];
    int is_periodic[3];
    farside_reach_t reach;
    size_t cells[3]; /* that this PE owns */
    size_t ghost[3]; /* more cells on each side */
    size_t cell_bytes;
} farside_cartesian_shape_t;

enum { FS_CARTESIAN_REGIONS = 26, FS_CARTESIAN_PACKET_BYTES = 16 };

/* The most units that travel as packets. A host thread has to wait for each in turn. */
enum { FS_MOST_GPU_PACKETS = 1 << 15, FS_MOST_HOST_PACKETS = 1 << 6 };

/* Sizes and offsets count units. */
typedef struct {
    size_t in_array;
    char *box; /* its place in an even round's */
    unsigned in_box, face, width, rows;
} fs_ghost_region;

typedef struct {
    unsigned ends[FS_CARTESIAN_REGIONS]; /* the units of each region and of those before it */
    fs_ghost_region regions[FS_CARTESIAN_REGIONS];
} fs_ghost_region_list;

/* Opaque. */
typedef struct {
    farside_halo_t *fs_halo;
    size_t fs_row, fs_plane, fs_pitch; /* the last as in fs_halo_state */
    unsigned fs_unit, fs_units; /* the bytes of an access, and the accesses of a round in each direction */
    unsigned fs_packets;        /* the most units of any PE; or all ones, if a neighbour of any is far */
    fs_ghost_region_list fs_sent, fs_received;
} farside_cartesian_t;

#ifndef __CUDACC_RTC__
#include "farside/cartesian_setup.h"

/* Collective over all PEs. `allocate` is nvshmem_calloc for kernels, or shmem_calloc for host code. If the
 * shapes are bad or memory is short, a PE prints why and all return NULL. */
static inline farside_cartesian_t *farside_cartesian_create(const farside_cartesian_shape_t *shape,
                                                            void *(*allocate)(size_t, size_t))
{
    return fs_cartesian_create(shape, allocate);
}

/* Collective over all PEs. The kernels that use it must have finished. */
static inline void farside_cartesian_destroy(farside_cartesian_t *halo)
{
    farside_halo_t *faces = NULL;
    if (!halo)
        return;
    fs_halo_load(&faces, &halo->fs_halo, sizeof(uint64_t));
    farside_halo_destroy(faces);
    nvshmem_free(halo);
}
#endif

/* Under nvcc the rest is for all threads of a grid. Elsewhere it is for one host thread. */
#if !defined(__CUDACC__) || !defined(NVSHMEM_HOSTLIB_ONLY)
#ifdef __CUDA_ARCH__
#define FS_CARTESIAN_RANK fs_group_rank(FS_GRID)
#define FS_CARTESIAN_THREADS fs_group_size(FS_GRID)
#define FS_CARTESIAN_BLOCKS fs_block_count()
#define FS_CARTESIAN_ARRIVE(call) fs_grid_arrive(call)
#define FS_CARTESIAN_WAIT(call, arrival) fs_grid_wait(call, arrival)
#define FS_CARTESIAN_COPY(T, to, from) (*(T *)(to) = *(const T *)(from))
#define FS_CARTESIAN_SEND(words, low, high) fs_store_pair(words, low, high)
#define FS_CARTESIAN_HAS_PACKETS(halo) ((halo)->fs_packets <= FS_MOST_GPU_PACKETS)
#else
#define FS_CARTESIAN_RANK 0U
#define FS_CARTESIAN_THREADS 1U
#define FS_CARTESIAN_BLOCKS 1U
#define FS_CARTESIAN_ARRIVE(call) 0U
#define FS_CARTESIAN_WAIT(call, arrival) (void)(arrival)
#define FS_CARTESIAN_COPY(T, to, from) memcpy(to, from, sizeof(T))
#define FS_CARTESIAN_SEND(words, low, high) (FS_HALO_STORE(words, low), FS_HALO_STORE((words) + 1, high))
#define FS_CARTESIAN_HAS_PACKETS(halo) ((halo)->fs_packets <= FS_MOST_HOST_PACKETS)
#endif

FS_HALO_CALL void fs_cartesian_copy_unit(char *to, const char *from, unsigned unit)
{
    if (unit == 8)
        FS_CARTESIAN_COPY(uint64_t, to, from);
    else if (unit == 4)
        FS_CARTESIAN_COPY(uint32_t, to, from);
    else if (unit == 2)
        FS_CARTESIAN_COPY(uint16_t, to, from);
    else
        *to = *from;
}

/* Where a unit is in the array, and in its face's box of an even round. */
typedef struct {
    char *cell, *box;
} fs_ghost_unit;

/* The threads take the units of all regions in turn, so that no thread goes through the small ones alone. No
 * load of the search waits for another. */
FS_HALO_CALL fs_ghost_unit fs_cartesian_find(const farside_cartesian_t *halo, char *array, unsigned i,
                                             int sends)
{
    const fs_ghost_region_list *list = sends ? &halo->fs_sent : &halo->fs_received;
    const size_t unit = halo->fs_unit;
    unsigned n = 0, first = 0;
    for (unsigned k = 0; k < FS_CARTESIAN_REGIONS; k++) {
        const unsigned end = list->ends[k];
        if (i >= end)
            n = k + 1, first = end;
    }
    fs_ghost_unit found = {NULL, NULL};
    if (i >= halo->fs_units)
        return found;
    const fs_ghost_region region = list->regions[n];
    const unsigned at = i - first, row = at / region.width;
    found.cell = array + unit * (region.in_array + at % region.width + row % region.rows * halo->fs_row +
                                 row / region.rows * halo->fs_plane);
    found.box = region.box + (FS_CARTESIAN_HAS_PACKETS(halo) ? (size_t)FS_CARTESIAN_PACKET_BYTES : unit) * at;
    return found;
}

/* The bit is 1 in each box's first round, since the boxes begin as zeros. */
FS_HALO_CALL uint64_t fs_cartesian_phase(uint64_t round)
{
    return (round + 1) / 2 << 63;
}

FS_HALO_CALL void fs_cartesian_send_packet(uint64_t *words, const char *cell, unsigned unit, uint64_t round)
{
    uint64_t bits = 0;
    fs_cartesian_copy_unit((char *)&bits, cell, unit);
    FS_CARTESIAN_SEND(words, fs_cartesian_phase(round) | (uint32_t)bits,
                      fs_cartesian_phase(round) | bits >> 32);
}

/* The packet has often come already, and then both its words take one trip. */
FS_HALO_CALL void fs_cartesian_take_packet(char *cell, uint64_t *words, unsigned unit, uint64_t round)
{
    const uint64_t phase = fs_cartesian_phase(round), top = (uint64_t)1 << 63;
    uint64_t low = FS_HALO_LOAD(words), high = FS_HALO_LOAD(words + 1);
    if ((low & top) != phase)
        low = nvshmem_signal_wait_until(words, phase ? NVSHMEM_CMP_GE : NVSHMEM_CMP_LT, top);
    if (unit == 8 && (high & top) != phase)
        high = nvshmem_signal_wait_until(words + 1, phase ? NVSHMEM_CMP_GE : NVSHMEM_CMP_LT, top);
    const uint64_t bits = high << 32 | (uint32_t)low;
    fs_cartesian_copy_unit(cell, (const char *)&bits, unit);
}

/* What a thread has loaded and found before it waits. */
typedef struct {
    fs_ghost_unit first;
    size_t pitch;
    unsigned unit, units;
    int has_packets;
} fs_cartesian_work;

FS_HALO_CALL fs_cartesian_work fs_cartesian_prepare(const farside_cartesian_t *halo, char *array, int sends)
{
    const fs_cartesian_work work = {fs_cartesian_find(halo, array, FS_CARTESIAN_RANK, sends), halo->fs_pitch,
                                    halo->fs_unit, halo->fs_units, FS_CARTESIAN_HAS_PACKETS(halo)};
    return work;
}

FS_HALO_CALL void fs_cartesian_copy(const farside_cartesian_t *halo, uint64_t round, char *array,
                                    fs_cartesian_work work, int sends)
{
    fs_ghost_unit next = work.first;
    for (unsigned i = FS_CARTESIAN_RANK; i < work.units;) {
        char *box = next.box + round % 2 * work.pitch;
        if (!work.has_packets)
            fs_cartesian_copy_unit(sends ? box : next.cell, sends ? next.cell : box, work.unit);
        else if (sends)
            fs_cartesian_send_packet((uint64_t *)(void *)box, next.cell, work.unit, round);
        else
            fs_cartesian_take_packet(next.cell, (uint64_t *)(void *)box, work.unit, round);
        if ((i += FS_CARTESIAN_THREADS) < work.units)
            next = fs_cartesian_find(halo, array, i, sends);
    }
}

#define FS_CARTESIAN_CHECK_ARGUMENTS(call, halo, array)                                                    \
    FS_HALO_REQUIRE(halo, call ": The halo is NULL. Check what farside_cartesian_create gave.", 0, 0),     \
        FS_HALO_REQUIRE((array) && (size_t)(array) % (halo)->fs_unit == 0,                                 \
                        call ": The array is at %#llx. Pass its first ghost cell, aligned to %lld bytes.", \
                        (size_t)(array), (halo)->fs_unit)

/* Sends the array's boundary cells, and returns the round's number. */
FS_HALO_CALL uint64_t farside_cartesian_start(const farside_cartesian_t *halo, const void *array)
{
    const uint32_t arrival = FS_CARTESIAN_ARRIVE("farside_cartesian_start");
    FS_CARTESIAN_CHECK_ARGUMENTS("farside_cartesian_start", halo, array);
    fs_halo_state *state = FS_HALO_STATE(halo->fs_halo);
    const fs_cartesian_work work = fs_cartesian_prepare(halo, (char *)(size_t)array, 1);
    FS_CARTESIAN_WAIT("farside_cartesian_start", arrival); /* a thread sends cells that others wrote */
    const uint64_t round = FS_HALO_LOAD(&state->fs_awaited) + 1;
    fs_cartesian_copy(halo, round, (char *)(size_t)array, work, 1);
    if (FS_CARTESIAN_RANK == FS_CARTESIAN_THREADS - 1) {
        FS_HALO_REQUIRE(
            state->fs_started == round - 1 || FS_HALO_HAS_FAILED(state),
            "farside_cartesian_start: Round %lld starts, but the last that was waited for is %lld. "
            "Wait for each round.",
            round + 1, round - 1);
        state->fs_started = round;
    }
    if (!work.has_packets)
        farside_halo_start(halo->fs_halo, round, FS_CARTESIAN_BLOCKS);
    return round;
}

/* Returns when any thread can read the array's ghost cells. */
FS_HALO_CALL void farside_cartesian_wait(const farside_cartesian_t *halo, uint64_t round, void *array)
{
    FS_CARTESIAN_CHECK_ARGUMENTS("farside_cartesian_wait", halo, array);
    fs_halo_state *state = FS_HALO_STATE(halo->fs_halo);
    const fs_cartesian_work work = fs_cartesian_prepare(halo, (char *)array, 0);
    const int is_last = FS_CARTESIAN_RANK == FS_CARTESIAN_THREADS - 1;
    FS_HALO_REQUIRE(
        (round > 0 && (!is_last || state->fs_started == round)) || FS_HALO_HAS_FAILED(state),
        "farside_cartesian_wait: The round is %lld, but the last that was started is %lld. Pass what "
        "farside_cartesian_start gave.",
        round, state->fs_started);
    if (!work.has_packets)
        farside_halo_wait(halo->fs_halo, round);
    fs_cartesian_copy(halo, round, (char *)array, work, 0);
    FS_CARTESIAN_WAIT("farside_cartesian_wait", FS_CARTESIAN_ARRIVE("farside_cartesian_wait"));
    if (is_last) /* now that all threads have read the round before */
        FS_HALO_STORE(&state->fs_awaited, round);
}
#endif

#endif
