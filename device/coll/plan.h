/* Checks a collective's arguments, before anything is written, and restates them in bytes. */
#ifndef FS_DEVICE_COLL_PLAN_H
#define FS_DEVICE_COLL_PLAN_H

#include "../team.h"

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
    return kind == FS_REDUCE || kind == FS_REDUCE_SCATTER;
}

FS_INLINE bool fs_gathers(fs_collective_kind kind)
{
    return kind == FS_FCOLLECT || kind == FS_ALLTOALL;
}

FS_INLINE bool fs_scatters(fs_collective_kind kind)
{
    return kind == FS_ALLTOALL || kind == FS_REDUCE_SCATTER;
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
    /* Integer arithmetic, since only a broadcast's root needs a source. */
    const fs_plan part = {p.kind, p.type,         p.op,
                          p.root, p.dest + first, (const char *)((uintptr_t)p.source + first),
                          bytes,  p.dest_pitch,   p.source_pitch};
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
    if (p.kind == FS_FCOLLECT)
        return p.source == p.dest + mine;
    if (p.kind == FS_REDUCE_SCATTER)
        return p.dest == p.source + mine || p.dest == p.source;
    return p.dest == p.source && (p.kind != FS_ALLTOALL || local_team->head.size == 1);
}

/* Only the size and rank, for calling fs_plan_check on a team that may have far members. */
FS_INLINE fs_local_team fs_local_team_of_all(fs_rank_map rank_map)
{
    const fs_local_team local_team = {NULL, {rank_map.size, rank_map.rank, 0, 0, 0, 0, 0, 0, 0}, NULL, 0, 0};
    return local_team;
}

FS_INLINE void fs_check_count(const char *call, size_t count, size_t element_bytes)
{
    if (FS_UNLIKELY(fs_bytes(count, element_bytes) >= FS_MOST_BYTES))
        fs_fail(call, FS_FAULT_COUNT, count, element_bytes);
}

FS_INLINE bool fs_plan_reads_source(const fs_local_team *local_team, fs_plan p)
{
    return p.kind != FS_BROADCAST || p.root == local_team->head.rank;
}

/* For the kinds before FS_COLLECT: checks everything except which memory the buffers are in. */
FS_INLINE fs_plan fs_plan_check_shape(const char *call, const fs_local_team *local_team, fs_collective r)
{
    const fs_plan p = fs_plan_of(r);
    fs_check_count(call, r.count, FS_TYPE_BYTES(r.type));
    if (FS_UNLIKELY(r.kind == FS_BROADCAST && (unsigned)r.root >= (unsigned)local_team->head.size))
        fs_fail(call, FS_FAULT_ROOT, (uint64_t)r.root, (uint64_t)local_team->head.size);
    if (FS_UNLIKELY(fs_plan_reads_source(local_team, p) &&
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
    if (p.bytes > 0)
        fs_check_local(call, p.dest);
    if (p.bytes > 0 && fs_plan_reads_source(local_team, p))
        fs_check_local(call, p.source);
    return p;
}

/* Whether other members read this one's source. */
FS_INLINE bool fs_plan_exposes_source(const fs_local_team *local_team, fs_plan p)
{
    return p.kind == FS_BROADCAST ? p.root == local_team->head.rank : !fs_gathers(p.kind);
}

/* Translates the buffers that other members access in two-shot to their addresses in this PE's slot. */
FS_INLINE fs_plan fs_plan_share(const char *call, const fs_local_team *local_team, fs_plan p)
{
    char *dest = p.kind == FS_REDUCE_SCATTER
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
