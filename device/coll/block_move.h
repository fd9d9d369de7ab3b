/* The moves and copies of the library's own kernels. They have the registers for many loads a thread, and
 * learn the type only when they run. Each function is for a whole block, and none synchronises it. */
#ifndef FS_DEVICE_COLL_BLOCK_MOVE_H
#define FS_DEVICE_COLL_BLOCK_MOVE_H

#include "move.h"

/* Where it is a constant, so are the distances between a thread's accesses. */
#ifndef FS_MOVE_GROUP
#define FS_MOVE_GROUP fs_group_size(FS_BLOCK)
#endif

/* In a function that is not inlined, nvcc would reach the block's state by slower, generic loads. */
#if defined(FS_LIBRARY_KERNELS) && defined(__CUDA_ARCH__)
#define FS_IS_SHARED(pointer) FS_ASSUME(__isShared(pointer))
#else
#define FS_IS_SHARED(pointer) ((void)0)
#endif

/* A bit for each of the FS_COPY_LANES threads that copy a piece together. */
FS_INLINE uint32_t fs_lanes_ballot(bool holds)
{
    return FS_COPY_LANES == 1 ? holds : fs_warp_ballot(holds);
}

/* With few inputs, a thread takes several units of each. */
FS_INLINE void fs_block_move_as(fs_arithmetic a, const fs_move *m, bool is_common, bool is_copy)
{
    const unsigned rank = fs_group_rank(FS_BLOCK), threads = FS_MOVE_GROUP, widest = fs_widest_unit(a);
    const fs_unrolling one = {FS_MOST_LOADS, 1, true, false, true, false},
                       two = {FS_MOST_LOADS / 2, 2, true, false, true, false},
                       four = {FS_MOST_LOADS / 4, 4, true, false, true, false},
                       many = {is_common ? FS_MOST_LOADS / 8U : 1U, 8, false, !is_common, true, false};
    const bool differ =
        fs_lanes_ballot(fs_move_differences(m, (int)(rank % FS_COPY_LANES), FS_COPY_LANES) % 16);
    const fs_move_split split =
        fs_move_split_of(a, m, NULL, differ ? fs_move_differences(m, 0, 1) : 0, widest, true);
    const size_t end = split.head + split.body;
    fs_move_edges(a, many, m, NULL, split, rank, threads);
    if (is_copy && m->input_count == 1)
        fs_move_units(a, one, m, NULL, split.head, end, widest, rank, threads);
    else if (is_common && m->input_count <= 2)
        fs_move_units(a, two, m, NULL, split.head, end, widest, rank, threads);
    else if (is_common && m->input_count <= 4)
        fs_move_units(a, four, m, NULL, split.head, end, widest, rank, threads);
    else
        fs_move_units(a, many, m, NULL, split.head, end, widest, rank, threads);
}

#define FS_BLOCK_SUM(name, element)                                                    \
    FS_OUTLINE void fs_block_sum_##name(const fs_arithmetic *a, const fs_move *m)      \
    {                                                                                  \
        FS_IS_SHARED(a), FS_IS_SHARED(m);                                              \
        const fs_arithmetic known = {element, FS_SUM, 0, a->scales, a->scale_step, 0}; \
        fs_block_move_as(known, m, true, false);                                       \
    }
FS_COMMON_SUMS(FS_BLOCK_SUM)

FS_OUTLINE void fs_block_reduce(const fs_arithmetic *a, const fs_move *m)
{
    FS_IS_SHARED(a), FS_IS_SHARED(m);
    fs_block_move_as(*a, m, false, false);
}

FS_OUTLINE void fs_block_move_bytes(const fs_move *m)
{
    FS_IS_SHARED(m);
    fs_block_move_as(fs_bytewise(), m, false, true);
}

FS_INLINE void fs_block_move(const fs_arithmetic *a, const fs_move *m)
{
    const fs_type summed = a->op == FS_SUM && !a->widening ? a->type : 0;
#define FS_IF_SUM(name, element) else if (summed == (element)) fs_block_sum_##name(a, m);
    if (!m->reduces)
        fs_block_move_bytes(m);
    FS_COMMON_SUMS(FS_IF_SUM)
    else fs_block_reduce(a, m);
#undef FS_IF_SUM
}

typedef struct fs_listed_copy {
    char *dest;
    const char *source;
    size_t bytes;
    fs_sides sides; /* FS_TO_PEER, FS_FROM_PEER or FS_FROM_SLOT */
} fs_listed_copy;

enum { FS_LISTED_PIECE = FS_COPY_LANES * 16 * FS_MOST_LOADS };

/* What is not whole aligned vectors: a misaligned copy, or the last bytes of another. */
FS_OUTLINE void fs_copy_odd(const fs_listed_copy *list, int count)
{
    const unsigned rank = fs_group_rank(FS_BLOCK), lane = rank % FS_COPY_LANES;
    size_t at = (size_t)(rank / FS_COPY_LANES) * FS_LISTED_PIECE;
    FS_NO_UNROLL
    for (const fs_listed_copy *copy = list; copy < list + count; copy++) {
        const size_t bytes =
            ((uintptr_t)copy->dest | (uintptr_t)copy->source) % 16 ? copy->bytes : copy->bytes % 16;
        FS_NO_UNROLL
        for (; at < bytes; at += (size_t)(FS_MOVE_GROUP / FS_COPY_LANES) * FS_LISTED_PIECE) {
            const size_t first = copy->bytes - bytes + at, length = fs_min(bytes - at, FS_LISTED_PIECE);
            if (copy->sides == FS_TO_PEER)
                fs_copy_any(FS_TO_PEER, copy->dest + first, copy->source + first, length, FS_COPY_LANES == 1,
                            lane, FS_COPY_LANES);
            else if (copy->sides == FS_FROM_PEER)
                fs_copy_any(FS_FROM_PEER, copy->dest + first, copy->source + first, length,
                            FS_COPY_LANES == 1, lane, FS_COPY_LANES);
            else
                fs_copy_any(FS_FROM_SLOT, copy->dest + first, copy->source + first, length,
                            FS_COPY_LANES == 1, lane, FS_COPY_LANES);
        }
        at -= (bytes + FS_LISTED_PIECE - 1) / FS_LISTED_PIECE * FS_LISTED_PIECE;
    }
}

enum { FS_HALF_LOADS = FS_MOST_LOADS / 2, FS_HALF_PIECE = FS_LISTED_PIECE / 2 };

/* `left` is what the piece has from this thread's first vector on, and may be negative. */
FS_INLINE void fs_load_half(fs_vector *v, const char *source, int left)
{
    FS_UNROLL
    for (int i = 0; i < FS_HALF_LOADS; i++)
        if (i * FS_COPY_LANES * 16 < left)
            v[i] = fs_load_vector(source + (size_t)i * FS_COPY_LANES * 16);
}

FS_INLINE void fs_store_half(char *dest, const fs_vector *v, int left)
{
    FS_UNROLL
    for (int i = 0; i < FS_HALF_LOADS; i++)
        if (i * FS_COPY_LANES * 16 < left)
            fs_store_vector(dest + (size_t)i * FS_COPY_LANES * 16, v[i]);
}

/* A block's warps take the pieces of the copies in turn, so that small copies run side by side. A warp loads
 * half of its next piece as soon as it has stored half of the last, which keeps its stores going meanwhile.
 * Its lanes look at a copy each, since one thread takes 0.1 us to pass over even an empty one. */
FS_OUTLINE void fs_copy_list(const fs_listed_copy *list, int count)
{
    const unsigned rank = fs_group_rank(FS_BLOCK), lane = rank % FS_COPY_LANES, first = lane * 16;
    size_t at = (size_t)(rank / FS_COPY_LANES) * FS_LISTED_PIECE; /* this warp's next piece */
    fs_vector v[FS_MOST_LOADS] = {{{0}}};
    char *dest = NULL; /* of the piece in `v` */
    int held = 0;
    bool has_odd = false;
    FS_IS_SHARED(list);
    FS_NO_UNROLL
    for (int base = 0; base < count; base += FS_COPY_LANES) {
        const fs_listed_copy own = list[fs_min((size_t)base + lane, (size_t)count - 1)];
        const bool exists = base + (int)lane < count && own.bytes > 0,
                   is_aligned = ((uintptr_t)own.dest | (uintptr_t)own.source) % 16 == 0;
        has_odd |= fs_lanes_ballot(exists && (!is_aligned || own.bytes % 16)) != 0;
        FS_NO_UNROLL
        for (uint32_t todo = fs_lanes_ballot(exists && is_aligned); todo; todo &= todo - 1) {
            const fs_listed_copy *copy = list + base + fs_log2(todo & (0 - todo));
            const size_t bytes = copy->bytes;
            FS_NO_UNROLL
            for (; at < bytes; at += (size_t)(FS_MOVE_GROUP / FS_COPY_LANES) * FS_LISTED_PIECE) {
                const int left = (int)(fs_min(bytes - at, FS_LISTED_PIECE) & ~(size_t)15) - (int)first;
                const char *source = fs_opaque(copy->source + at + first);
                fs_store_half(dest, v, held);
                fs_load_half(v, source, left);
                if (held > FS_HALF_PIECE)
                    fs_store_half(dest + FS_HALF_PIECE, v + FS_HALF_LOADS, held - FS_HALF_PIECE);
                fs_load_half(v + FS_HALF_LOADS, source + FS_HALF_PIECE, left - FS_HALF_PIECE);
                dest = copy->dest + at + first, held = left;
            }
            at -= (bytes + FS_LISTED_PIECE - 1) / FS_LISTED_PIECE * FS_LISTED_PIECE;
        }
    }
    fs_store_half(dest, v, held);
    if (held > FS_HALF_PIECE)
        fs_store_half(dest + FS_HALF_PIECE, v + FS_HALF_LOADS, held - FS_HALF_PIECE);
    if (FS_UNLIKELY(has_odd))
        fs_copy_odd(list, count);
}

#endif
