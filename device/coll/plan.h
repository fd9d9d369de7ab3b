/* Checks a collective's arguments, before anything is written, and restates them in bytes. */
#ifndef FS_DEVICE_COLL_PLAN_H
#define FS_DEVICE_COLL_PLAN_H

#include "../barrier.h"

/* Member m is sent the `bytes` at source + m * source_pitch. What member m sends lands at
 * dest + m * dest_pitch, or is combined there with the rest. A pitch of 0 means a buffer of one share. */
typedef struct fs_plan {
    fs_collective_kind kind;
    fs_type type;
    fs_reduce_op op;
    int root;
    char *dest;
    const char *source;
    size_t bytes, dest_pitch, source_pitch;
} fs_plan;

FS_INLINE bool fs_reduces(fs_collective_kind kind)
{
    return kind == FS_REDUCE || kind == FS_REDUCE_SCATTER || kind == FS_REDUCE_TO_ROOT;
}

FS_INLINE bool fs_gathers(fs_collective_kind kind)
{
    return kind == FS_FCOLLECT || kind == FS_ALLTOALL || kind == FS_GATHER;
}

FS_INLINE bool fs_scatters(fs_collective_kind kind)
{
    return kind == FS_ALLTOALL || kind == FS_REDUCE_SCATTER || kind == FS_SCATTER;
}

FS_INLINE bool fs_is_from_root(fs_collective_kind kind)
{
    return kind == FS_BROADCAST || kind == FS_SCATTER;
}

FS_INLINE bool fs_is_to_root(fs_collective_kind kind)
{
    return kind == FS_REDUCE_TO_ROOT || kind == FS_GATHER;
}

/* Whether both buffers hold one share, which the members then divide into slices. */
FS_INLINE bool fs_is_sliced(fs_collective_kind kind)
{
    return kind == FS_REDUCE || kind == FS_BROADCAST || kind == FS_REDUCE_TO_ROOT;
}

/* Whether one member has a share for another. */
FS_INLINE bool fs_has_share(fs_collective_kind kind, int root, int from, int to)
{
    return fs_is_from_root(kind) ? from == root : !fs_is_to_root(kind) || to == root;
}

/* Member `rank` of `count` works on this part of `bytes`. Parts are whole cache lines. */
FS_INLINE fs_span fs_slice(size_t bytes, int rank, int count)
{
    const size_t last = (bytes - (bytes > 0)) / 128;
    const unsigned coarse = last >> 31 ? 16 : 0; /* a GPU divides 64 bits by a call */
    const size_t each = ((size_t)((uint32_t)(last >> coarse) / (uint32_t)count + 1) << coarse) * 128;
    const size_t first = fs_min(bytes, (size_t)rank * each);
    const fs_span span = {first, fs_min(each, bytes - first)};
    return span;
}

/* A member's slice within a node. A root has none, since its link is full with the others' slices. */
FS_INLINE fs_span fs_own_slice(fs_collective_kind kind, size_t bytes, int root, int rank, int size)
{
    const bool spares_root = kind != FS_REDUCE && size > 1;
    return fs_slice(spares_root && rank == root ? 0 : bytes, rank - (spares_root && rank > root),
                    size - spares_root);
}

FS_INLINE fs_plan fs_plan_of(fs_collective r)
{
    const size_t bytes = r.count * FS_TYPE_BYTES(r.type);
    const fs_plan plan = {r.kind,
                          r.type,
                          r.op,
                          r.root,
                          (char *)r.dest,
                          (const char *)r.source,
                          bytes,
                          fs_gathers(r.kind) ? bytes : 0,
                          fs_scatters(r.kind) ? bytes : 0};
    return plan;
}

/* `bytes` of every share, from `first` on. A loop makes these rather than advancing a plan, because nvcc
 * forgets the constants in a struct that a loop changes. */
FS_INLINE fs_plan fs_plan_part(fs_plan p, size_t first, size_t bytes)
{
    /* Integer arithmetic, since a buffer that only the root uses may be NULL. */
    const fs_plan part = {p.kind,
                          p.type,
                          p.op,
                          p.root,
                          (char *)((uintptr_t)p.dest + first),
                          (const char *)((uintptr_t)p.source + first),
                          bytes,
                          p.dest_pitch,
                          p.source_pitch};
    return part;
}

FS_INLINE size_t fs_extent(const fs_local_team *local_team, size_t bytes, size_t pitch)
{
    return bytes + (size_t)(local_team->head.size - 1) * pitch;
}

FS_INLINE bool fs_overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes)
{
    return a_bytes && b_bytes &&
           ((uintptr_t)a - (uintptr_t)b < b_bytes || (uintptr_t)b - (uintptr_t)a < a_bytes);
}

FS_INLINE bool fs_in_place(const fs_local_team *local_team, fs_plan p)
{
    const size_t mine = (size_t)local_team->head.rank * p.bytes;
    if (p.kind == FS_FCOLLECT || p.kind == FS_GATHER)
        return p.source == p.dest + mine;
    if (p.kind == FS_SCATTER)
        return p.dest == p.source + mine;
    if (p.kind == FS_REDUCE_SCATTER)
        return p.dest == p.source + mine || p.dest == p.source;
    return p.dest == p.source && (p.kind != FS_ALLTOALL || local_team->head.size == 1);
}

/* Only the size and rank, for calling fs_plan_check on a team that may have far members. */
FS_INLINE fs_local_team fs_local_team_of_all(fs_rank_map rank_map)
{
    const fs_local_team local_team = {
        NULL, {rank_map.size, rank_map.rank, 0, 0, 0, 0, 0, 0, 0, 0}, NULL, 0, 0};
    return local_team;
}

/* The same, for a team that a call has entered. */
FS_INLINE fs_local_team fs_whole_team(const fs_local_team *local_team)
{
    const fs_rank_map near = {local_team->head.size, local_team->head.rank, 0, 0};
    return fs_local_team_of_all(FS_UNLIKELY(local_team->head.is_multi_node) ? local_team->team->rank_map
                                                                            : near);
}

FS_INLINE void fs_check_count(const char *call, size_t count, size_t element_bytes)
{
    if (FS_UNLIKELY(fs_bytes(count, element_bytes) >= FS_MOST_BYTES))
        fs_fail(call, FS_FAULT_COUNT, count, element_bytes);
}

FS_INLINE bool fs_plan_reads_source(const fs_local_team *local_team, fs_plan p)
{
    return !fs_is_from_root(p.kind) || p.root == local_team->head.rank;
}

FS_INLINE bool fs_plan_writes_dest(const fs_local_team *local_team, fs_plan p)
{
    return !fs_is_to_root(p.kind) || p.root == local_team->head.rank;
}

/* For the kinds before FS_COLLECT: checks everything except which memory the buffers are in. */
FS_INLINE fs_plan fs_plan_check_shape(const char *call, const fs_local_team *local_team, fs_collective r)
{
    const fs_plan p = fs_plan_of(r);
    fs_check_count(call, r.count, FS_TYPE_BYTES(r.type));
    if (FS_UNLIKELY((fs_is_from_root(r.kind) || fs_is_to_root(r.kind)) &&
                    (unsigned)r.root >= (unsigned)local_team->head.size))
        fs_fail(call, FS_FAULT_ROOT, (uint64_t)r.root, (uint64_t)local_team->head.size);
    if (FS_UNLIKELY(fs_plan_reads_source(local_team, p) && fs_plan_writes_dest(local_team, p) &&
                    fs_overlap(p.dest, fs_extent(local_team, p.bytes, p.dest_pitch), p.source,
                               fs_extent(local_team, p.bytes, p.source_pitch)) &&
                    !fs_in_place(local_team, p)))
        fs_fail(call, FS_FAULT_OVERLAP, (uintptr_t)p.dest, (uintptr_t)p.source);
    return p;
}

/* fs_plan_check_shape, and that the caller can reach the buffers. */
FS_INLINE fs_plan fs_plan_check(const char *call, const fs_local_team *local_team, fs_collective r)
{
    const fs_plan p = fs_plan_check_shape(call, local_team, r);
    if (p.bytes > 0 && fs_plan_writes_dest(local_team, p))
        fs_check_local(call, p.dest);
    if (p.bytes > 0 && fs_plan_reads_source(local_team, p))
        fs_check_local(call, p.source);
    return p;
}

/* Whether other members read this one's source. */
FS_INLINE bool fs_plan_exposes_source(const fs_local_team *local_team, fs_plan p)
{
    return fs_plan_reads_source(local_team, p) && !fs_gathers(p.kind);
}

FS_INLINE bool fs_plan_exposes_dest(const fs_local_team *local_team, fs_plan p)
{
    return fs_plan_writes_dest(local_team, p) && p.kind != FS_REDUCE_SCATTER && p.kind != FS_SCATTER;
}

/* A reduce-scatter onto the start of its own source cannot write there while member 0 reads it. It works in
 * its own share, which nobody else reads, and moves the result after the closing sync. */
FS_INLINE bool fs_defers_result(fs_collective r, int rank)
{
    return r.kind == FS_REDUCE_SCATTER && r.dest == r.source && rank > 0;
}

/* Translates the buffers that other members access in two-shot to their addresses in this PE's slot. */
FS_INLINE fs_plan fs_plan_share(const char *call, const fs_local_team *local_team, fs_plan p)
{
    char *dest = !fs_plan_exposes_dest(local_team, p)
                     ? p.dest
                     : fs_symmetric(call, p.dest, fs_extent(local_team, p.bytes, p.dest_pitch));
    const char *source = !fs_plan_exposes_source(local_team, p)
                             ? p.source
                             : fs_symmetric(call, p.source, fs_extent(local_team, p.bytes, p.source_pitch));
    const fs_plan shared = {p.kind, p.type,  p.op,         p.root,        dest,
                            source, p.bytes, p.dest_pitch, p.source_pitch};
    return shared;
}

#endif
