/* The two-shot algorithm (`direct` to users), for large collectives. Between two syncs, each member moves its
 * part straight between the users' buffers.
 *
 *   reduce          member r reads slice r of every source, and writes the result to every dest:
 *                   a reduce-scatter and an all-gather in one pass
 *   broadcast       the same, reading the root's source alone; or, if the two buffers are aligned
 *                   differently, each member reads it whole
 *   reduce-scatter  member r reads share r of every source, and writes its own dest
 *   the others      member r writes its share of every dest
 *
 * Nothing here waits or synchronises, so a whole grid can share the work. */
#ifndef FS_DEVICE_COLL_TWO_SHOT_H
#define FS_DEVICE_COLL_TWO_SHOT_H

#include "plan.h"
#include "reduce_op.h"

/* Combines the sources of members [first, end) and stores the result on every member, or on this one. */
typedef struct fs_reduction {
    fs_type type; /* 0 to copy */
    fs_reduce_op op;
    char *dest;
    const char *source;
    int first, end;
    bool from_members; /* or the source is a local buffer */
    bool to_members;
    bool is_chore; /* of a collective across nodes */
} fs_reduction;

enum { FS_REDUCE_DEPTH = FS_COPY_HELD < 8 ? 3 : 4 }; /* the most vectors in a pass */

/* One pass of a thread's loop: up to `depth` units, `step` bytes apart. */
typedef struct fs_thread_pass {
    char *to;
    const char *from;
    unsigned room, depth, step, unit;
} fs_thread_pass;

/* A step among threads fits 32 bits, and a wider product would take two registers.
 * NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result) */

FS_INLINE void fs_reduce_read(const fs_local_team *local_team, fs_reduction f, fs_thread_pass pass,
                              int member, fs_vector *v)
{
    const char *from = fs_opaque(f.from_members ? fs_on_member(local_team, pass.from, member) : pass.from);
    FS_UNROLL
    for (unsigned i = 0; i < FS_REDUCE_DEPTH; i++)
        if (i < pass.depth && i * pass.step < pass.room)
            v[i] = fs_read(f.from_members ? FS_FROM_PEER : FS_TO_PEER, from + i * pass.step, pass.unit);
}

FS_INLINE void fs_reduce_pass(const fs_local_team *local_team, fs_reduction f, fs_thread_pass pass)
{
    fs_vector v[FS_REDUCE_DEPTH] = {{{0}}};
    fs_reduce_read(local_team, f, pass, f.first, v);
    if (f.type) {
        fs_partial result[FS_REDUCE_DEPTH];
        FS_UNROLL
        for (size_t i = 0; i < FS_REDUCE_DEPTH; i++)
            result[i] = fs_widen(f.type, v[i]);
        FS_NO_UNROLL
        for (int m = f.first + 1; m < f.end; m++) { /* in rank order, as in LL */
            fs_vector next[FS_REDUCE_DEPTH] = {{{0}}};
            fs_reduce_read(local_team, f, pass, m, next);
            FS_UNROLL
            for (size_t i = 0; i < FS_REDUCE_DEPTH; i++)
                if (i < pass.depth)
                    fs_combine(f.type, f.op, &result[i], next[i]);
        }
        FS_UNROLL
        for (size_t i = 0; i < FS_REDUCE_DEPTH; i++)
            v[i] = fs_narrow(f.type, result[i]);
    }
    /* Each member starts with a different target, so that they do not all queue on one link. */
    FS_NO_UNROLL
    for (int n = f.to_members ? local_team->head.size : 1, m = local_team->head.rank; n > 0; n--) {
        char *to = fs_opaque(f.to_members ? fs_on_member(local_team, pass.to, m) : pass.to);
        FS_UNROLL
        for (unsigned i = 0; i < FS_REDUCE_DEPTH; i++)
            if (i < pass.depth && i * pass.step < pass.room)
                fs_write(f.to_members ? FS_TO_PEER : FS_FROM_PEER, to + i * pass.step, v[i], pass.unit);
        m = m + 1 == local_team->head.size ? 0 : m + 1;
    }
}

FS_INLINE void fs_reduce_range(fs_scope scope, const fs_local_team *local_team, fs_reduction f, size_t bytes)
{
    const unsigned element = f.type ? FS_TYPE_BYTES(f.type) : 1, threads = fs_group_size(scope);
    const unsigned rank = fs_group_rank(scope);
    /* These take more registers for each vector. */
    const bool is_tight = f.is_chore || (f.type && (FS_TYPE_BYTES(f.type) < 4 || f.op == FS_PROD));
    const unsigned depth = is_tight ? 2 : FS_REDUCE_DEPTH;
    size_t head = (0 - (uintptr_t)f.dest) % 16;
    if (((uintptr_t)f.dest ^ (uintptr_t)f.source) % 16 || head % element || head > bytes)
        head = bytes;
    const size_t body = (bytes - head) & ~(size_t)15;
    FS_NO_UNROLL
    for (size_t at = (size_t)rank * element; at < bytes - body; at += (size_t)threads * element) {
        const size_t offset = at < head ? at : at + body;
        const fs_thread_pass edge = {f.dest + offset, f.source + offset, 1, 1, 0, element};
        fs_reduce_pass(local_team, f, edge);
    }
    uintptr_t to = (uintptr_t)f.dest + head + rank * 16, from = (uintptr_t)f.source + head + rank * 16;
    FS_NO_UNROLL
    for (int64_t left = (int64_t)body - rank * 16; left > 0; left -= depth * threads * 16) {
        const fs_thread_pass pass = {(char *)to, (const char *)from, fs_room(left), depth, threads * 16, 16};
        fs_reduce_pass(local_team, f, pass);
        to += depth * threads * 16, from += depth * threads * 16;
    }
}

/* NOLINTEND(bugprone-implicit-widening-of-multiplication-result) */

/* Whether one read of a source can serve many stores. A host's memcpy is faster anyway. */
FS_INLINE bool fs_reads_once(const char *dest, const char *source)
{
#ifdef FS_NATIVE_COPY
    (void)dest, (void)source;
    return false;
#else
    return ((uintptr_t)dest ^ (uintptr_t)source) % 16 == 0;
#endif
}

/* Copies a local buffer to the same place on every member. */
FS_INLINE void fs_copy_to_all(fs_scope scope, fs_local_team *local_team, char *dest, const char *source,
                              size_t bytes)
{
    if (fs_reads_once(dest, source)) {
        const fs_reduction f = {0, FS_SUM, dest, source, 0, 1, false, true, false};
        fs_reduce_range(scope, local_team, f, bytes);
        return;
    }
    FS_NO_UNROLL
    for (int n = 0; n < local_team->head.size; n++, fs_local_team_reload(local_team))
        fs_copy(scope, FS_TO_PEER, fs_on_member(local_team, dest, fs_member_after(local_team, n)), source,
                bytes);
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

/* A reduce-scatter onto the start of its own source cannot write there while member 0 reads it. It works in
 * its own share, which nobody else reads, and fs_two_shot_finish moves the result after the closing sync. */
FS_INLINE bool fs_two_shot_defers(const fs_local_team *local_team, fs_collective r)
{
    return r.kind == FS_REDUCE_SCATTER && r.dest == r.source && local_team->head.rank > 0;
}

FS_INLINE void fs_two_shot_finish(fs_scope scope, const fs_local_team *local_team, fs_plan p)
{
    fs_copy(scope, FS_FROM_PEER, p.dest, p.source + (size_t)local_team->head.rank * p.source_pitch, p.bytes);
}

FS_INLINE void fs_two_shot_move(fs_scope scope, fs_local_team *local_team, fs_collective_kind kind, fs_plan p,
                                bool deferred)
{
    const int rank = local_team->head.rank, size = local_team->head.size;
    if (kind == FS_REDUCE_SCATTER) {
        const char *share = p.source + (size_t)rank * p.source_pitch;
        const fs_reduction f = {p.type, p.op, deferred ? (char *)share : p.dest, share, 0, size, true,
                                false,  false};
        fs_reduce_range(scope, local_team, f, p.bytes);
    } else if (kind == FS_REDUCE) {
        const fs_span mine = fs_slice(p.bytes, rank, size);
        const fs_reduction f = {p.type, p.op, p.dest + mine.first, p.source + mine.first, 0, size, true,
                                true,   false};
        fs_reduce_range(scope, local_team, f, mine.count);
    } else if (kind == FS_BROADCAST && fs_reads_once(p.dest, p.source)) {
        const fs_span mine = fs_slice(p.bytes, rank, size);
        const fs_reduction f = {
            0, FS_SUM, p.dest + mine.first, p.source + mine.first, p.root, p.root + 1, true, true, false};
        fs_reduce_range(scope, local_team, f, mine.count);
    } else if (kind == FS_BROADCAST) {
        if (rank != p.root || p.dest != p.source)
            fs_copy(scope, FS_FROM_PEER, p.dest, fs_on_member(local_team, p.source, p.root), p.bytes);
    } else if (kind == FS_FCOLLECT) {
        fs_copy_to_all(scope, local_team, p.dest + (size_t)rank * p.dest_pitch, p.source, p.bytes);
    } else {
        char *mine = p.dest + (size_t)rank * p.dest_pitch;
        FS_NO_UNROLL
        for (int n = 0; n < local_team->head.size; n++, fs_local_team_reload(local_team)) {
            const int m = fs_member_after(local_team, n);
            fs_copy(scope, FS_TO_PEER, fs_on_member(local_team, mine, m),
                    p.source + (size_t)m * p.source_pitch, p.bytes);
        }
    }
}

#endif
