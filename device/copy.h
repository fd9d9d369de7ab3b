/* Copies bytes with all the threads of a group, at any length and alignment. Speed comes from loads in
 * flight: each thread issues several of 16 bytes before it stores the first. */
#ifndef FS_DEVICE_COPY_H
#define FS_DEVICE_COPY_H

#include "platform.h"

/* Which side of a copy another PE can observe. The other side gets plain accesses. A channel's slot is
 * written by a peer, but lies in this PE's memory. */
typedef enum fs_sides { FS_TO_PEER = 1, FS_FROM_PEER = 2, FS_FROM_SLOT = 4 | FS_FROM_PEER } fs_sides;

/* Plain accesses of 1, 2, 4, 8 or 16 bytes to memory of any type. */
#if defined(__CUDACC__)
#define FS_PLAIN(T, at) (*(T *)(at))
#elif !defined(FS_PLAIN) /* a test platform defines its own */
typedef uint8_t fs_any_uint8_t;
typedef uint16_t __attribute__((may_alias, aligned(1))) fs_any_uint16_t;
typedef uint32_t __attribute__((may_alias, aligned(1))) fs_any_uint32_t;
typedef uint64_t __attribute__((may_alias, aligned(1))) fs_any_uint64_t;
typedef fs_vector __attribute__((aligned(1))) fs_any_fs_vector;
#define FS_PLAIN(T, at) (*(fs_any_##T *)(at))
#endif

FS_INLINE uint64_t fs_load_plain(const void *at, unsigned bytes)
{
    return bytes == 8   ? FS_PLAIN(uint64_t, at)
           : bytes == 4 ? FS_PLAIN(uint32_t, at)
           : bytes == 2 ? FS_PLAIN(uint16_t, at)
                        : FS_PLAIN(uint8_t, at);
}

FS_INLINE void fs_store_plain(void *at, uint64_t value, unsigned bytes)
{
    if (bytes == 8)
        FS_PLAIN(uint64_t, at) = value;
    else if (bytes == 4)
        FS_PLAIN(uint32_t, at) = (uint32_t)value;
    else if (bytes == 2)
        FS_PLAIN(uint16_t, at) = (uint16_t)value;
    else
        FS_PLAIN(uint8_t, at) = (uint8_t)value;
}

#ifndef __CUDACC__
#define fs_load_plain_vector(at) FS_PLAIN(fs_vector, at)
#endif

FS_INLINE fs_vector fs_read(fs_sides sides, const char *at, unsigned bytes)
{
    if (bytes == 16)
        return sides & FS_FROM_PEER ? fs_load_vector(at) : fs_load_plain_vector(at);
    const uint64_t bits = sides & FS_FROM_PEER ? fs_load(at, bytes) : fs_load_plain(at, bytes);
    const fs_vector v = {{(uint32_t)bits, (uint32_t)(bits >> 32), 0, 0}};
    return v;
}

FS_INLINE void fs_write(fs_sides sides, char *at, fs_vector v, unsigned bytes)
{
    const uint64_t bits = (uint64_t)v.word[1] << 32 | v.word[0];
    if (bytes == 16 && sides & FS_TO_PEER)
        fs_store_vector(at, v);
    else if (bytes == 16)
        FS_PLAIN(fs_vector, at) = v;
    else if (sides & FS_TO_PEER)
        fs_store(at, bits, bytes);
    else
        fs_store_plain(at, bits, bytes);
}

/* The widest access, up to `most`, that divides all the addresses and lengths or-ed into `bits`. */
FS_INLINE unsigned fs_unit(uintptr_t bits, unsigned most)
{
    const unsigned low = (unsigned)bits | most;
    return low & (0 - low);
}

/* One access, in a branch for each width, so that a narrow one waits for no other's registers. */
FS_INLINE void fs_copy_unit(fs_sides sides, char *dest, const char *source, unsigned unit)
{
    if (unit == 16)
        fs_write(sides, dest, fs_read(sides, source, 16), 16);
    else if (unit == 8)
        fs_write(sides, dest, fs_read(sides, source, 8), 8);
    else
        fs_write(sides, dest, fs_read(sides, source, 4), 4);
}

/* Each thread makes one access at a time, as wide as the alignment allows, up to `widest`. */
FS_INLINE void fs_copy_simple(fs_sides sides, char *dest, const char *source, size_t bytes, unsigned widest,
                              unsigned rank, unsigned threads)
{
    const unsigned unit = fs_unit((uintptr_t)dest | (uintptr_t)source | bytes, widest);
    FS_NO_UNROLL
    for (size_t at = (size_t)rank * unit; at < bytes; at += (size_t)threads * unit)
        fs_write(sides, dest + at, fs_read(sides, source + at, unit), unit);
}

/* A few bytes. An aligned element is never torn, since programs put flags and wait on them. */
FS_INLINE void fs_copy_short(fs_sides sides, char *dest, const char *source, unsigned bytes, unsigned rank,
                             unsigned threads)
{
    fs_copy_simple(sides, dest, source, bytes, 8, rank, threads);
}

/* How many vectors a thread has in registers at once. Four keep a copy within 32 registers. */
#ifndef FS_COPY_HELD
#define FS_COPY_HELD 4
#endif

/* The threads whose accesses coalesce. */
#ifdef FS_NATIVE_COPY
enum { FS_WARP_LANES = 1 };
#else
enum { FS_WARP_LANES = 32 };
#endif

/* Clamps what is left to 32 bits, which is enough to tell which of a thread's next few accesses are in
 * range. */
FS_INLINE unsigned fs_room(int64_t left)
{
    return fs_opaque32(left > INT32_MAX ? (unsigned)INT32_MAX : (unsigned)left);
}

/* A step among threads fits 32 bits, and a wider product would take two registers.
 * NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result) */

/* Whole vectors, which the threads take in rotation, up to four at a time. */
FS_INLINE void fs_copy_vectors(fs_sides sides, char *dest, const char *source, size_t bytes, unsigned depth,
                               unsigned rank, unsigned threads)
{
    enum { FS_DEPTH = 4 };
    const unsigned step = threads * 16;
    uintptr_t to = (uintptr_t)dest + rank * 16, from = (uintptr_t)source + rank * 16;
    FS_NO_UNROLL
    for (int64_t left = (int64_t)bytes - rank * 16; left > 0; left -= depth * step) {
        const unsigned room = fs_room(left);
        fs_vector v[FS_DEPTH] = {{{0}}};
        FS_UNROLL
        for (unsigned i = 0; i < FS_DEPTH; i++) {
            if (i >= depth)
                break;
            if (i * step < room)
                v[i] = fs_read(sides, (const char *)from, 16);
            from += step;
        }
        FS_UNROLL
        for (unsigned i = 0; i < FS_DEPTH; i++) {
            if (i >= depth)
                break;
            if (i * step < room)
                fs_write(sides, (char *)to, v[i], 16);
            to += step;
        }
    }
}

/* Most of a long copy goes in chunks. A chunk is FS_CHUNK_DEPTH vectors for each lane of a warp, or for a
 * lone thread. The vectors lie a constant step apart, which needs no address registers.
 *
 * Only FS_COPY_HELD of them fit in registers. For the rest, one word of each 32-byte sector is loaded early
 * ("touched"). That brings the sector into the L1 cache, which a GPU's prefetch does not, so a chunk waits
 * for memory once. Loads from a peer bypass the cache. */
enum { FS_CHUNK_DEPTH = 8 };

/* Without FS_HIDDEN_ZERO, ptxas would drop the touching loads. */
#ifdef __CUDACC__
#define fs_touch(at) ((uint32_t)fs_load_plain(at, 4))
#else
#define FS_HIDDEN_ZERO 0U
#define fs_touch(at) ((void)(at), 0U)
#endif

/* Returns 0, computed from the touched words and the last word copied, so that nothing waits for them
 * earlier. */
FS_INLINE uint32_t fs_copy_chunk(fs_sides sides, char *to, const char *from, unsigned lanes)
{
    const size_t step = (size_t)lanes * 16;
    const char *sector = from + ((uint32_t)(uintptr_t)from & 16) * lanes; /* odd lanes take the next step's */
    uint32_t touched = 0, last = 0;
    FS_UNROLL
    for (size_t i = FS_COPY_HELD; i < FS_CHUNK_DEPTH; i += 2)
        touched |= sides == FS_TO_PEER ? fs_touch(sector + i * step) : 0;
    FS_UNROLL
    for (size_t first = 0; first < FS_CHUNK_DEPTH; first += FS_COPY_HELD) {
        fs_vector v[FS_COPY_HELD];
        FS_UNROLL
        for (size_t i = 0; i < FS_COPY_HELD; i++)
            v[i] = fs_read(sides, from + (first + i) * step, 16);
        FS_UNROLL
        for (size_t i = 0; i < FS_COPY_HELD; i++)
            fs_write(sides, to + (first + i) * step, v[i], 16);
        last = v[FS_COPY_HELD - 1].word[0];
    }
    return sides == FS_TO_PEER && FS_COPY_HELD < FS_CHUNK_DEPTH ? (touched | last) & FS_HIDDEN_ZERO : 0;
}

/* Out-of-line functions come in a pair, one for each direction. */
#define FS_FOR_BOTH_SIDES(X, ...) X(to_peer, FS_TO_PEER, __VA_ARGS__) X(from_peer, FS_FROM_PEER, __VA_ARGS__)
#define FS_BY_SIDES(sides, stem, ...) \
    ((sides) == FS_TO_PEER ? stem##_to_peer(__VA_ARGS__) : stem##_from_peer(__VA_ARGS__))

/* Whole vectors. What fills no chunk goes to the last threads, which have the fewest chunks. */
FS_INLINE void fs_copy_aligned(fs_sides sides, char *dest, const char *source, size_t bytes, unsigned lanes,
                               unsigned rank, unsigned threads)
{
    const unsigned chunk = lanes * 16 * FS_CHUNK_DEPTH;
    const unsigned chunks = threads < lanes ? 0 : (unsigned)fs_min(bytes / chunk, INT32_MAX);
    const size_t whole = (size_t)chunks * chunk;
    if (chunks == 0) {
        fs_copy_vectors(sides, dest, source, bytes, 4, rank, threads);
        return;
    }
    if (whole < bytes) /* two at a time, since what the chunks need is in registers too */
        fs_copy_vectors(sides, dest + whole, source + whole, bytes - whole, 2, threads - 1 - rank, threads);
    const unsigned warp = fs_opaque32(rank) / lanes, warps = fs_opaque32(threads) / lanes;
    const size_t start = (size_t)warp * chunk + rank % lanes * 16;
    if (warp >= warps)
        return;
    uintptr_t to = (uintptr_t)dest + start, from = (uintptr_t)source + start;
    FS_NO_UNROLL
    for (int left = (int)(chunks - warp); left > 0; left -= (int)warps) {
        left -= (int)fs_copy_chunk(sides, (char *)to, (const char *)from, lanes);
        const size_t step = (size_t)fs_opaque32(warps) * chunk;
        to += step, from += step;
    }
}

/* These are leaf functions, and an aligned copy calls them directly. With -rdc each function in between would
 * save its registers in local memory, which can be as many bytes as a thread copies. */
#define FS_ALIGNED_COPIES(name, sides, ...)                                                              \
    FS_OUTLINE void fs_thread_vectors_##name(char *dest, const char *source, size_t bytes)               \
    {                                                                                                    \
        fs_copy_aligned(sides, dest, source, bytes, 1, 0, 1);                                            \
    }                                                                                                    \
    FS_OUTLINE void fs_group_vectors_##name(char *dest, const char *source, size_t bytes, unsigned rank, \
                                            unsigned threads)                                            \
    {                                                                                                    \
        fs_copy_aligned(sides, dest, source, bytes, FS_WARP_LANES, rank, threads);                       \
    }
FS_FOR_BOTH_SIDES(FS_ALIGNED_COPIES, )

/* The 16 bytes that begin `skew` bytes into `low`. Selects rather than indexes, to stay in registers. */
FS_INLINE fs_vector fs_realign(fs_vector low, fs_vector high, unsigned skew)
{
    uint32_t w[8] = {low.word[0],  low.word[1],  low.word[2],  low.word[3],
                     high.word[0], high.word[1], high.word[2], high.word[3]};
    fs_vector v;
    FS_UNROLL
    for (unsigned i = 0; i < 6; i++)
        w[i] = skew & 8 ? w[i + 2] : w[i];
    FS_UNROLL
    for (unsigned i = 0; i < 5; i++)
        w[i] = skew & 4 ? w[i + 1] : w[i];
    FS_UNROLL
    for (unsigned i = 0; i < 4; i++)
        v.word[i] = (uint32_t)(((uint64_t)w[i + 1] << 32 | w[i]) >> (skew % 4 * 8));
    return v;
}

/* For a source that is `skew` bytes past alignment. It reads the aligned vectors around it. */
FS_INLINE void fs_copy_skewed(fs_sides sides, char *dest, const char *source, size_t bytes, unsigned skew,
                              unsigned rank, unsigned threads)
{
    enum { FS_DEPTH = FS_COPY_HELD / 4 + 1 };
    const unsigned step = threads * 16;
    uintptr_t to = (uintptr_t)dest + rank * 16, from = (uintptr_t)source - skew + rank * 16;
    FS_NO_UNROLL
    for (int64_t left = (int64_t)bytes - rank * 16; left > 0; left -= FS_DEPTH * step) {
        const unsigned room = fs_room(left);
        fs_vector low[FS_DEPTH] = {{{0}}}, high[FS_DEPTH] = {{{0}}};
        FS_UNROLL
        for (unsigned i = 0; i < FS_DEPTH; i++, from += step)
            if (i * step < room) {
                low[i] = fs_read(sides, (const char *)from, 16);
                high[i] = fs_read(sides, (const char *)from + 16, 16);
            }
        FS_UNROLL
        for (unsigned i = 0; i < FS_DEPTH; i++, to += step)
            if (i * step < room)
                fs_write(sides, (char *)to, fs_realign(low[i], high[i], skew), 16);
    }
}

/* Stores a vector at any address, in at most five pieces, which tear no aligned element. */
FS_INLINE void fs_write_unaligned(char *at, fs_vector v)
{
    const unsigned lead = (unsigned)(0 - (uintptr_t)at) % 4;
    if ((uintptr_t)at % 8 == 0) {
        fs_store_plain(at, fs_to_bits(v.word, 8), 8), fs_store_plain(at + 8, fs_to_bits(v.word + 2, 8), 8);
        return;
    }
    if (lead & 1)
        fs_store_plain(at, v.word[0], 1);
    if (lead & 2)
        fs_store_plain(at + lead % 2, v.word[0] >> lead % 2 * 8, 2);
    FS_UNROLL
    for (unsigned i = 0; i < 3; i++)
        fs_store_plain(at + lead + i * 4, ((uint64_t)v.word[i + 1] << 32 | v.word[i]) >> lead * 8, 4);
    if (lead == 0)
        fs_store_plain(at + 12, v.word[3], 4);
    if (lead == 1 || lead == 2)
        fs_store_plain(at + 12 + lead, v.word[3] >> lead * 8, 2);
    if (lead & 1)
        fs_store_plain(at + 15, v.word[3] >> 24, 1);
}

/* For an aligned source in a peer's memory, each byte of which should cross the link only once. */
FS_INLINE void fs_copy_to_unaligned(char *dest, const char *source, size_t bytes, unsigned rank,
                                    unsigned threads)
{
    enum { FS_DEPTH = FS_COPY_HELD / 2 };
    const unsigned step = threads * 16;
    uintptr_t to = (uintptr_t)dest + rank * 16, from = (uintptr_t)source + rank * 16;
    FS_NO_UNROLL
    for (int64_t left = (int64_t)bytes - rank * 16; left > 0; left -= FS_DEPTH * step) {
        const unsigned room = fs_room(left);
        fs_vector v[FS_DEPTH] = {{{0}}};
        FS_UNROLL
        for (unsigned i = 0; i < FS_DEPTH; i++, from += step)
            if (i * step < room)
                v[i] = fs_load_vector((const char *)from);
        FS_NO_UNROLL
        for (unsigned done = 0; done < FS_DEPTH * step && done < room; done += step, to += step) {
            fs_write_unaligned((char *)to, v[0]);
            FS_UNROLL
            for (unsigned i = 1; i < FS_DEPTH; i++)
                v[i - 1] = v[i];
        }
    }
}

/* NOLINTEND(bugprone-implicit-widening-of-multiplication-result) */

FS_INLINE void fs_copy_any(fs_sides sides, char *dest, const char *source, size_t bytes, bool alone,
                           unsigned rank, unsigned threads)
{
    const unsigned skew = (unsigned)((uintptr_t)source - (uintptr_t)dest) % 16;
    const bool aligns_source = sides == FS_FROM_PEER;
    const unsigned beyond = aligns_source ? 0 : skew; /* a realigned body reads beyond both its ends */
    unsigned head = (unsigned)(0 - (uintptr_t)(aligns_source ? source : dest)) % 16;
    if (head < beyond)
        head += 16;
    if (bytes < (beyond ? 48 : 16))
        head = (unsigned)bytes;
    const size_t body = head == bytes ? 0 : (bytes - head - (16 - beyond) % 16) & ~(size_t)15;
    /* The body starts with a block's first warps, so other warps take the ends meanwhile. */
    if (body < bytes) {
        const unsigned middle = threads / 2;
        fs_copy_short(sides, dest, source, head, threads - 1 - rank, threads);
        fs_copy_short(sides, dest + head + body, source + head + body, (unsigned)(bytes - head - body),
                      rank < middle ? rank + threads - middle : rank - middle, threads);
    }
    if (skew && aligns_source)
        fs_copy_to_unaligned(dest + head, source + head, body, rank, threads);
    else if (skew)
        fs_copy_skewed(sides, dest + head, source + head, body, skew, rank, threads);
    else if (alone)
        FS_BY_SIDES(sides, fs_thread_vectors, dest + head, source + head, body);
    else
        FS_BY_SIDES(sides, fs_group_vectors, dest + head, source + head, body, rank, threads);
}

/* `count` elements of `element_bytes` bytes. The steps are in bytes. */
FS_INLINE void fs_copy_elements(fs_sides sides, char *dest, const char *source, ptrdiff_t dest_step,
                                ptrdiff_t source_step, size_t count, unsigned element_bytes, unsigned rank,
                                unsigned threads)
{
    enum { FS_DEPTH = 3 };
    /* The sized calls take void pointers, which need not be aligned to their elements. */
    const unsigned unit = fs_unit((uintptr_t)dest | (uintptr_t)source | element_bytes, 8);
    uintptr_t to = (uintptr_t)dest + rank * (size_t)dest_step,
              from = (uintptr_t)source + rank * (size_t)source_step;
    const size_t to_step = threads * (size_t)dest_step, from_step = threads * (size_t)source_step;
    FS_NO_UNROLL
    for (int64_t left = (int64_t)(count - rank); left > 0; left -= (int64_t)threads * FS_DEPTH) {
        const unsigned room = fs_room(left);
        FS_NO_UNROLL
        for (unsigned part = 0; part < element_bytes; part += unit) {
            fs_vector v[FS_DEPTH] = {{{0}}};
            uintptr_t at = from + part;
            FS_UNROLL
            for (unsigned i = 0; i < FS_DEPTH; i++, at = (uintptr_t)fs_opaque((char *)(at + from_step)))
                if (i * threads < room)
                    v[i] = fs_read(sides, (const char *)at, unit);
            at = to + part;
            FS_UNROLL
            for (unsigned i = 0; i < FS_DEPTH; i++, at = (uintptr_t)fs_opaque((char *)(at + to_step)))
                if (i * threads < room)
                    fs_write(sides, (char *)at, v[i], unit);
        }
        to += FS_DEPTH * to_step, from += FS_DEPTH * from_step;
    }
}

/* Out of line, so that a kernel holds each once however many calls it makes. */
#define FS_COPIES(name, sides, ...)                                                                         \
    FS_OUTLINE void fs_thread_copy_##name(char *dest, const char *source, size_t bytes)                     \
    {                                                                                                       \
        fs_copy_any(sides, dest, source, bytes, true, 0, 1);                                                \
    }                                                                                                       \
    FS_OUTLINE void fs_group_copy_##name(char *dest, const char *source, size_t bytes, unsigned rank,       \
                                         unsigned threads)                                                  \
    {                                                                                                       \
        fs_copy_any(sides, dest, source, bytes, false, rank, threads);                                      \
    }                                                                                                       \
    FS_OUTLINE void fs_strided_copy_##name(char *dest, const char *source, ptrdiff_t dest_step,             \
                                           ptrdiff_t source_step, size_t count, unsigned element_bytes,     \
                                           unsigned rank, unsigned threads)                                 \
    {                                                                                                       \
        fs_copy_elements(sides, dest, source, dest_step, source_step, count, element_bytes, rank, threads); \
    }
FS_FOR_BOTH_SIDES(FS_COPIES, )

/* Does not synchronise the group. */
FS_INLINE void fs_copy(fs_scope scope, fs_sides sides, void *dest, const void *source, size_t bytes)
{
    char *to = (char *)dest;
    const char *from = (const char *)source;
    const unsigned rank = fs_group_rank(scope), threads = fs_group_size(scope);
#ifdef FS_NATIVE_COPY
    if (bytes > 8) {
        memmove(to, from, bytes);
        return;
    }
#endif
    /* One access per thread is fastest for small, latency-bound messages. A lone thread may make more, as
     * long as they come from one sector of its cache. */
    const unsigned unit = fs_unit((uintptr_t)to | (uintptr_t)from | bytes, 16);
    const bool repeats = scope == FS_THREAD && sides == FS_TO_PEER;
    if (unit >= 4 && bytes <= (repeats ? 32 : threads * unit)) {
        FS_NO_UNROLL
        for (unsigned at = rank * unit; at < (unsigned)bytes; at += unit) {
            fs_copy_unit(sides, to + at, from + at, unit);
            if (!repeats)
                break;
        }
    } else if (unit == 16 && scope == FS_THREAD) {
        FS_BY_SIDES(sides, fs_thread_vectors, to, from, bytes);
    } else if (unit == 16) {
        FS_BY_SIDES(sides, fs_group_vectors, to, from, bytes, rank, threads);
    } else if (scope == FS_THREAD) {
        FS_BY_SIDES(sides, fs_thread_copy, to, from, bytes);
    } else {
        FS_BY_SIDES(sides, fs_group_copy, to, from, bytes, rank, threads);
    }
}

/* Does not synchronise the group. */
FS_INLINE void fs_copy_strided(fs_scope scope, fs_sides sides, fs_strided_request r)
{
    const ptrdiff_t dest_step = (ptrdiff_t)((size_t)r.dest_stride * r.element_bytes);
    const ptrdiff_t source_step = (ptrdiff_t)((size_t)r.source_stride * r.element_bytes);
    FS_BY_SIDES(sides, fs_strided_copy, (char *)r.dest, (const char *)r.source, dest_step, source_step,
                r.count, r.element_bytes, fs_group_rank(scope), fs_group_size(scope));
}

#endif
