/* Checks that the faces of a halo fit together, and lays out its boxes. Programs include farside_halo.h,
 * never this. The memory may be a GPU's, so the host reaches it by calls to its own PE. */
#ifndef FS_HALO_SETUP_H
#define FS_HALO_SETUP_H

#include <stdio.h>
#include <string.h>

enum { FS_HALO_ALIGNMENT = 128, FS_HALO_MISMATCH = FARSIDE_HALO_MOST_FACES, FS_HALO_NEEDS };

/* Symmetric scratch memory for set-up. `needs` has each face's bytes, and then whether a face does not match
 * its neighbour. */
typedef struct {
    uint64_t needs[FS_HALO_NEEDS], greatest_needs[FS_HALO_NEEDS];
    farside_halo_face_t faces[FARSIDE_HALO_MOST_FACES], fetched;
} fs_halo_scratch;

/* Prints why the halo cannot be created, and evaluates to 1. */
#define FS_HALO_REFUSE(format, ...) \
    (fprintf(stderr, "farside: PE %d: farside_halo_create: " format "\n", nvshmem_my_pe(), __VA_ARGS__), 1)

/* These go word by word, since NVSHMEM does not promise a put or get with a buffer on the host's stack. */
static inline void fs_halo_store(void *symmetric, const void *from, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(uint64_t); i++) {
        uint64_t word;
        memcpy(&word, (const char *)from + i * sizeof word, sizeof word);
        nvshmem_uint64_p((uint64_t *)symmetric + i, word, nvshmem_my_pe());
    }
}

static inline void fs_halo_load(void *to, const void *symmetric, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(uint64_t); i++) {
        const uint64_t word = nvshmem_uint64_g((const uint64_t *)symmetric + i, nvshmem_my_pe());
        memcpy((char *)to + i * sizeof word, &word, sizeof word);
    }
}

static inline int fs_halo_check_alone(const farside_halo_face_t *faces, int count)
{
    if (count < 0 || count > FARSIDE_HALO_MOST_FACES)
        return FS_HALO_REFUSE("There are %d faces. Pass from 0 to %d.", count, FARSIDE_HALO_MOST_FACES);
    if (count > 0 && !faces)
        return FS_HALO_REFUSE("The list of %d faces is NULL.", count);
    for (int i = 0; i < count; i++) {
        if (faces[i].pe < FARSIDE_HALO_NOBODY || faces[i].pe >= nvshmem_n_pes())
            return FS_HALO_REFUSE("Face %d names PE %d. Pass a PE from 0 to %d, or FARSIDE_HALO_NOBODY.", i,
                                  faces[i].pe, nvshmem_n_pes() - 1);
        if (faces[i].pe != FARSIDE_HALO_NOBODY && (unsigned)faces[i].face >= FARSIDE_HALO_MOST_FACES)
            return FS_HALO_REFUSE("Face %d names face %d of PE %d, which does not exist.", i, faces[i].face,
                                  faces[i].pe);
        if (faces[i].bytes >> 48)
            return FS_HALO_REFUSE("Face %d has %zu bytes, which no memory holds.", i, faces[i].bytes);
    }
    return 0;
}

static inline int fs_halo_check_fit(fs_halo_scratch *scratch, farside_halo_face_t mine, int face)
{
    farside_halo_face_t theirs;
    if (mine.pe == FARSIDE_HALO_NOBODY)
        return 0;
    nvshmem_getmem(&scratch->fetched, &scratch->faces[mine.face], sizeof theirs, mine.pe);
    fs_halo_load(&theirs, &scratch->fetched, sizeof theirs);
    if (theirs.pe == FARSIDE_HALO_NOBODY)
        return FS_HALO_REFUSE(
            "Face %d meets face %d of PE %d, but that has no neighbour. Two faces must name "
            "each other.",
            face, mine.face, mine.pe);
    if (theirs.pe != nvshmem_my_pe() || theirs.face != face)
        return FS_HALO_REFUSE(
            "Face %d meets face %d of PE %d, but that meets face %d of PE %d. Two faces must "
            "name each other.",
            face, mine.face, mine.pe, theirs.face, theirs.pe);
    if (theirs.bytes != mine.bytes)
        return FS_HALO_REFUSE(
            "Face %d has %zu bytes, and face %d of PE %d, which it meets, has %zu. Give both "
            "the larger size.",
            face, mine.bytes, mine.face, mine.pe, theirs.bytes);
    return 0;
}

/* Gives the greatest of all PEs' needs, since a symmetric block has one layout. */
static inline void fs_halo_agree(fs_halo_scratch *scratch, const farside_halo_face_t *faces, int count,
                                 uint64_t needs[FS_HALO_NEEDS])
{
    const farside_halo_face_t none = {FARSIDE_HALO_NOBODY, 0, 0};
    farside_halo_face_t all[FARSIDE_HALO_MOST_FACES];
    int mismatch = fs_halo_check_alone(faces, count);
    for (int i = 0; i < FARSIDE_HALO_MOST_FACES; i++) {
        all[i] = faces && i < count && count <= FARSIDE_HALO_MOST_FACES ? faces[i] : none;
        needs[i] = all[i].bytes;
    }
    fs_halo_store(scratch->faces, all, sizeof all);
    nvshmem_barrier_all();
    for (int i = 0; i < count && !mismatch; i++)
        mismatch = fs_halo_check_fit(scratch, all[i], i);
    needs[FS_HALO_MISMATCH] = (uint64_t)mismatch;
    fs_halo_store(scratch->needs, needs, sizeof scratch->needs);
    nvshmem_quiet();
    nvshmem_uint64_max_reduce(NVSHMEM_TEAM_WORLD, scratch->greatest_needs, scratch->needs, FS_HALO_NEEDS);
    fs_halo_load(needs, scratch->greatest_needs, sizeof scratch->needs);
}

static inline size_t fs_halo_round_up(size_t bytes)
{
    return (bytes + FS_HALO_ALIGNMENT - 1) / FS_HALO_ALIGNMENT * FS_HALO_ALIGNMENT;
}

/* The block is | fs_halo_state | the even rounds' boxes | the odd rounds' |, each face's inbox before its
 * outbox. */
static inline void fs_halo_lay_out(fs_halo_state *plan, fs_halo_state *halo, const farside_halo_face_t *faces,
                                   int count, const uint64_t *needs)
{
    char *box = (char *)halo + fs_halo_round_up(sizeof *halo);
    for (int i = 0; i < FARSIDE_HALO_MOST_FACES; i++) {
        plan->fs_inboxes[i] = box;
        plan->fs_outboxes[i] = box + fs_halo_round_up(needs[i]);
        box += 2 * fs_halo_round_up(needs[i]);
        plan->fs_flags[1 + i] = i < count && faces[i].pe != FARSIDE_HALO_NOBODY ? 0 : UINT64_MAX;
    }
    for (int i = 0; i < count; i++) {
        plan->fs_routes[i].pe = faces[i].pe;
        if (faces[i].pe == FARSIDE_HALO_NOBODY)
            continue;
        char *mapped = (char *)nvshmem_ptr(halo, faces[i].pe);
        plan->fs_routes[i].face = (unsigned char)faces[i].face;
        plan->fs_routes[i].is_far = !mapped;
        plan->fs_bytes[i] = faces[i].bytes;
        if (mapped)
            plan->fs_outboxes[i] = mapped + (plan->fs_inboxes[faces[i].face] - (char *)halo);
    }
}

static inline void *fs_halo_allocate(void *(*allocate)(size_t, size_t), size_t bytes)
{
    void *block = allocate(1, bytes);
    if (!block && nvshmem_my_pe() == 0)
        (void)FS_HALO_REFUSE("There is no room for %zu bytes in the symmetric heap.", bytes);
    if ((size_t)block % FS_HALO_STATE_ALIGNMENT == 0)
        return block;
    (void)FS_HALO_REFUSE(
        "The allocator gave %p, which is not aligned to %d bytes. Pass nvshmem_calloc or shmem_calloc.",
        block, FS_HALO_STATE_ALIGNMENT);
    return NULL;
}

static inline farside_halo_t *fs_halo_create(const farside_halo_face_t *faces, int count,
                                             void *(*allocate)(size_t, size_t))
{
    uint64_t needs[FS_HALO_NEEDS];
    if (!allocate) {
        (void)FS_HALO_REFUSE("The allocator is NULL. Pass %s.", "nvshmem_calloc or shmem_calloc");
        return NULL;
    }
    fs_halo_scratch *scratch = (fs_halo_scratch *)fs_halo_allocate(allocate, sizeof *scratch);
    if (!scratch)
        return NULL;
    fs_halo_agree(scratch, faces, count, needs);
    nvshmem_free(scratch);
    if (needs[FS_HALO_MISMATCH])
        return NULL;

    fs_halo_state plan;
    memset(&plan, 0, sizeof plan);
    plan.fs_pe = nvshmem_my_pe();
    for (int i = 0; i < FARSIDE_HALO_MOST_FACES; i++)
        plan.fs_pitch += 2 * fs_halo_round_up(needs[i]);
    fs_halo_state *halo =
        (fs_halo_state *)fs_halo_allocate(allocate, fs_halo_round_up(sizeof plan) + 2 * plan.fs_pitch);
    if (!halo)
        return NULL;
    fs_halo_lay_out(&plan, halo, faces, count, needs);
    fs_halo_store(halo, &plan, sizeof plan);
    nvshmem_barrier_all(); /* or those stores could undo a neighbour's first flag */
    return (farside_halo_t *)(void *)((char *)halo + count);
}

/* A round that lacks blocks at the end was never sent. */
static inline void fs_halo_check_finished(const fs_halo_state *halo)
{
    const uint64_t sent = nvshmem_uint64_g(&halo->fs_flags[0], nvshmem_my_pe());
    const unsigned started = nvshmem_uint_g(&halo->fs_tickets, nvshmem_my_pe()) - FS_HALO_TICKET_AFTER(sent);
    /* In the error state every get gives 0, and that may have begun between those two. */
    if (started == 0 || nvshmem_uint64_g(&halo->fs_flags[0], nvshmem_my_pe()) != sent)
        return;
    fprintf(
        stderr,
        "farside: PE %d: farside_halo_destroy: Only %u blocks have started round %llu, which was never sent. "
        "Pass as `blocks` the number of blocks that start a round.\n",
        nvshmem_my_pe(), started, (unsigned long long)sent + 1);
    nvshmem_global_exit(1);
}

#endif
