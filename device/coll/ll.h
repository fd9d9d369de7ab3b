/* The LL algorithm (`packets` to users), for small collectives. The flag travels in the same word as the
 * data, so it takes one message step and no fence.
 *
 *   a packet:  | half of the signature's hash, 2 bytes | epoch, 2 bytes | data, 4 bytes |
 *   a pair:    two packets, which carry 8 bytes
 *   a lane:    the part of a buffer that one member writes
 *   member r:  write my pairs to packets[epoch % 2][lane r] of every member, myself included;
 *              poll all lanes of my own buffer until they show this epoch
 *
 * Two buffers are enough because every member receives from every other in every round: nobody can send round
 * e + 2 until all have sent e + 1, and so have finished reading e. In a broadcast the other members send one
 * empty pair for that reason, which is the credit that keeps the root from running ahead. */
#ifndef FS_DEVICE_COLL_LL_H
#define FS_DEVICE_COLL_LL_H

#include "plan.h"
#include "reduce_op.h"

/* Lanes interleave in tiles of one cache line, so that the same pair of consecutive lanes is a constant
 * apart. */
enum { FS_LL_TILE = 4 };

FS_INLINE fs_vector *fs_pair_at(const fs_local_team *local_team, uint32_t epoch, int lane, unsigned pair)
{
    const unsigned tile = pair / FS_LL_TILE * (unsigned)local_team->head.size + (unsigned)lane;
    return &local_team->team->packets[epoch % 2][tile * FS_LL_TILE + pair % FS_LL_TILE];
}

/* The flag of a pair's first or second packet. */
FS_INLINE uint32_t fs_packet_flag(const fs_local_team *local_team, uint32_t epoch, int half)
{
    return (half ? local_team->hash & 0xffff0000 : local_team->hash << 16) | (epoch & 0xffff);
}

/* The next 8 bytes of a local buffer, or the `left` that remain. */
FS_INLINE uint64_t fs_pack(const char *at, unsigned left)
{
    uint64_t bits = 0;
    if (FS_LIKELY(left >= 8 && (uintptr_t)at % 8 == 0))
        return fs_load_plain(at, 8);
    if (left == 4 && (uintptr_t)at % 4 == 0)
        return fs_load_plain(at, 4);
    FS_NO_UNROLL
    for (unsigned i = 0; i < left && i < 8; i++)
        bits |= fs_load_plain(at + i, 1) << (8 * i);
    return bits;
}

FS_INLINE void fs_unpack(char *at, uint64_t bits, unsigned left)
{
    if (FS_LIKELY(left >= 8 && (uintptr_t)at % 8 == 0)) {
        fs_store_plain(at, bits, 8);
        return;
    }
    FS_NO_UNROLL
    for (unsigned i = 0; i < left && i < 8; i++)
        fs_store_plain(at + i, bits >> (8 * i), 1);
}

/* A group's threads form rows, as wide as the message, that take the members in turn. */
typedef struct fs_rows {
    unsigned column, width;
    int row, count;
} fs_rows;

FS_INLINE fs_rows fs_rows_of(fs_scope scope, unsigned pairs)
{
    const unsigned rank = fs_group_rank(scope), threads = fs_group_size(scope);
    const unsigned shift = fs_log2(2 * pairs - 1 < threads ? 2 * pairs - 1 : threads);
    const fs_rows rows = {rank & ((1U << shift) - 1), 1U << shift, (int)(rank >> shift),
                          (int)(threads >> shift)};
    return rows;
}

FS_INLINE void fs_ll_send(fs_rows rows, const fs_local_team *local_team, fs_plan p, unsigned bytes,
                          uint32_t epoch)
{
    const bool credit_only = p.kind == FS_BROADCAST && local_team->head.rank != p.root;
    const unsigned pairs = credit_only ? 1 : (bytes + 7) / 8;
    if (rows.row >= rows.count || rows.row >= local_team->head.size)
        return;
    FS_NO_UNROLL
    for (unsigned i = rows.column; i < pairs; i += rows.width) {
        const char *from = p.source + (credit_only ? 0 : (size_t)i * 8);
        uint64_t bits = credit_only || fs_scatters(p.kind) ? 0 : fs_pack(from, bytes - i * 8);
        FS_NO_UNROLL
        for (int m = rows.row; m < local_team->head.size; m += rows.count) {
            if (fs_scatters(p.kind))
                bits = fs_pack(from + (size_t)m * p.source_pitch, bytes - i * 8);
            fs_store_pair(
                fs_on_member(local_team, fs_pair_at(local_team, epoch, local_team->head.rank, i), m),
                (uint64_t)fs_packet_flag(local_team, epoch, 0) << 32 | (uint32_t)bits,
                (uint64_t)fs_packet_flag(local_team, epoch, 1) << 32 | bits >> 32);
        }
    }
}

enum { FS_LL_BATCH = 4 };

/* Polls one pair in each of up to FS_LL_BATCH lanes, with all the loads in flight at once. */
FS_INLINE void fs_ll_await(const fs_local_team *local_team, const fs_vector *pair, int lanes, uint32_t epoch,
                           uint64_t *bits)
{
    for (unsigned polls = 0;; fs_local_team_pause(&polls, local_team)) {
        const uint32_t first = fs_packet_flag(local_team, fs_opaque32(epoch), 0),
                       second = fs_packet_flag(local_team, fs_opaque32(epoch), 1);
        uint64_t low[FS_LL_BATCH], high[FS_LL_BATCH];
        const char *at = fs_opaque(pair);
        uint32_t stale = 0;
        FS_UNROLL
        for (int i = 0; i < FS_LL_BATCH; i++) {
            low[i] = (uint64_t)first << 32, high[i] = (uint64_t)second << 32;
            if (i < lanes)
                fs_load_pair(at + (size_t)i * FS_LL_TILE * sizeof *pair, &low[i], &high[i]);
        }
        FS_UNROLL
        for (int i = 0; i < FS_LL_BATCH; i++) {
            stale |= ((uint32_t)(low[i] >> 32) ^ first) | ((uint32_t)(high[i] >> 32) ^ second);
            bits[i] = high[i] << 32 | (uint32_t)low[i];
        }
        if (!stale || fs_has_failed())
            return;
    }
}

/* For the kinds that only move data. No lane depends on another, so the rows poll them side by side. */
FS_INLINE void fs_ll_deliver(fs_rows rows, const fs_local_team *local_team, fs_plan p, unsigned bytes,
                             uint32_t epoch)
{
    const int size = local_team->head.size, batch = rows.count >= size ? 1 : FS_LL_BATCH;
    FS_NO_UNROLL
    for (unsigned at = rows.column * 8; at < bytes && rows.row < rows.count; at += rows.width * 8) {
        const bool root_only = p.kind == FS_BROADCAST && at > 0;
        const int end = root_only ? p.root + 1 : size;
        FS_NO_UNROLL
        for (int first = (root_only ? p.root : 0) + rows.row * batch; first < end;
             first += rows.count * batch) {
            const int lanes = end - first < batch ? end - first : batch;
            uint64_t bits[FS_LL_BATCH];
            fs_ll_await(local_team, fs_pair_at(local_team, epoch, first, at / 8), lanes, epoch, bits);
            FS_UNROLL
            for (int i = 0; i < FS_LL_BATCH; i++)
                if (i < lanes && (p.kind != FS_BROADCAST || first + i == p.root))
                    fs_unpack(p.dest + (size_t)(first + i) * p.dest_pitch + at, bits[i], bytes - at);
        }
    }
}

FS_INLINE void fs_ll_reduce(fs_scope scope, const fs_local_team *local_team, fs_plan p, unsigned bytes,
                            uint32_t epoch)
{
    FS_NO_UNROLL
    for (unsigned at = fs_group_rank(scope) * 8; at < bytes; at += fs_group_size(scope) * 8) {
        fs_partial result = {{0}};
        FS_NO_UNROLL
        for (int first = 0; first < local_team->head.size; first += FS_LL_BATCH) {
            uint64_t bits[FS_LL_BATCH];
            fs_ll_await(local_team, fs_pair_at(local_team, epoch, first, at / 8),
                        local_team->head.size - first, epoch, bits);
            FS_UNROLL
            for (int i = 0; i < FS_LL_BATCH; i++) {
                const fs_vector v = {{(uint32_t)bits[i], (uint32_t)(bits[i] >> 32), 0, 0}};
                if (first + i >= local_team->head.size)
                    break;
                if (first + i == 0)
                    result = fs_widen(p.type, v);
                else
                    fs_combine(p.type, p.op, &result, v); /* in rank order, so all get the same bits */
            }
        }
        const fs_vector v = fs_narrow(p.type, result);
        fs_unpack(p.dest + at, (uint64_t)v.word[1] << 32 | v.word[0], bytes - at);
    }
}

/* A call that ends here or later sets the epoch back to 0. A long call may pass it, and wrap: from its third
 * round on it reads only pairs that it has written two rounds before. */
enum { FS_LAST_LL_EPOCH = 0xfff0 };

/* Before the epoch wraps: a pair that was last written 2^16 rounds ago must not look new. The first sync
 * ends all reading; the second keeps the next round from landing before the buffers are clear. */
FS_OUTLINE void fs_ll_rewind(const char *call, fs_scope scope, fs_team *team)
{
    fs_group_sync(scope); /* every thread has read the old epoch */
    FS_NO_UNROLL
    for (unsigned pass = 0; fs_group_rank(scope) == 0 && pass < 2; pass++) {
        FS_NO_UNROLL
        for (unsigned i = 0; pass == 1 && i < 2 * FS_LL_PAIRS; i++)
            fs_store_pair(&team->packets[i / FS_LL_PAIRS][i % FS_LL_PAIRS], 0, 0);
        fs_local_team local_team = {team, team->head, call, 0, 0};
        fs_local_team_sync(FS_THREAD, &local_team);
        team->head.ll_epoch = 0;
    }
    fs_group_sync(scope);
}

/* Takes any length, in as many rounds as it needs, and buffers that may be anywhere. */
FS_INLINE void fs_ll(fs_scope scope, fs_local_team *local_team, fs_plan p)
{
    FS_NO_UNROLL
    for (size_t done = 0; done < p.bytes && !fs_has_failed(); fs_local_team_reload(local_team)) {
        const unsigned most = local_team->head.lane_pairs / FS_LL_TILE * FS_LL_TILE * 8;
        const unsigned bytes = (unsigned)fs_min(p.bytes - done, most);
        const fs_plan part = fs_plan_part(p, done, bytes);
        const uint32_t epoch = ++local_team->head.ll_epoch;
        const fs_rows rows = fs_rows_of(scope, (bytes + 7) / 8);
        fs_ll_send(rows, local_team, part, bytes, epoch);
        fs_group_sync(scope); /* the source may be the destination, and every thread has read the old epoch */
        if (fs_group_rank(scope) == 0)
            local_team->team->head.ll_epoch = epoch;
        if (fs_reduces(p.kind))
            fs_ll_reduce(scope, local_team, part, bytes, epoch);
        else
            fs_ll_deliver(rows, local_team, part, bytes, epoch);
        fs_group_sync(scope); /* my next pair tells its reader that all my threads are done with this round */
        if ((done += bytes) == p.bytes)
            break; /* without the reload, which would miss the cache */
    }
    if (FS_UNLIKELY(local_team->head.ll_epoch >= FS_LAST_LL_EPOCH)) {
        fs_ll_rewind(local_team->call, scope, local_team->team);
        fs_local_team_reload(local_team);
    }
}

#endif
