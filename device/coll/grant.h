/* A transfer within a node begins with the receiver's grant, which says where it wants the data and how much
 * it expects. It writes the next only after the data has come, so one bit tells a new grant from the last.
 *
 *   two words:  | the bit, a slot's bytes / 16, offset |  | the bit, the transfer's bytes | */
#ifndef FS_DEVICE_COLL_GRANT_H
#define FS_DEVICE_COLL_GRANT_H

#include "../launches.h"
#include "../team.h"

enum { FS_GRANT_SLOT_SHIFT = 48 };

/* The pair of a chain's stripe, on this member or on the peer. */
FS_INLINE fs_channel_pair *fs_chain_pair(const fs_chain *chain, int stripe, bool is_peers)
{
    fs_channel_pair *pair =
        &fs_here()
             ->teams[chain->team]
             .pairs[stripe * chain->near_members + (is_peers ? chain->own_near_rank : chain->near_rank)];
    return is_peers ? (fs_channel_pair *)fs_on_pe(pair, chain->local_index) : pair;
}

/* `to` is in this PE's slot. */
FS_INLINE void fs_grant(const fs_chain *chain, int stripe, const void *to, uint32_t slot_bytes,
                        uint64_t bytes)
{
    uint64_t *grant = fs_chain_pair(chain, stripe, true)->grant;
    const uint64_t bit = (uint64_t)++fs_chain_pair(chain, stripe, false)->granted << 63;
    const uint64_t offset = (uintptr_t)to - (uintptr_t)fs_here()->workspace;
    fs_publish_launch(); /* pairs with the acquire in fs_read_grant */
    fs_store(grant, bit | (uint64_t)(slot_bytes / 16) << FS_GRANT_SLOT_SHIFT | offset, 8);
    fs_store(grant + 1, bit | bytes, 8);
}

/* Returns where the peer wants the data, or NULL if its grant has not come. Otherwise the caller must count
 * the grant in `accepted`. */
FS_INLINE char *fs_read_grant(const char *call, const fs_chain *chain, int stripe, uint64_t bytes,
                              uint32_t *slot_bytes)
{
    const fs_channel_pair *pair = fs_chain_pair(chain, stripe, false);
    const uint64_t bit = (uint64_t)(pair->accepted + 1) << 63;
    const bool is_revoked = fs_are_buffers_revoked();
    const uint64_t where = fs_load(pair->grant, 8) ^ bit,
                   expected = fs_load_acquire(pair->grant + 1, 8) ^ bit;
    if (is_revoked | (bool)((where | expected) >> 63))
        return NULL;
    if (expected != bytes)
        fs_fail_with_pe(call, FS_FAULT_SIZES, bytes, expected, chain->pe);
    *slot_bytes = (uint32_t)(where >> FS_GRANT_SLOT_SHIFT) * 16;
    return fs_on_pe((const char *)fs_here()->workspace + where % ((uint64_t)1 << FS_GRANT_SLOT_SHIFT),
                    chain->local_index);
}

FS_INLINE fs_awaited fs_for_peer(const char *call, const fs_chain *chain)
{
    const fs_awaited what = {call, &fs_here()->teams[chain->team].blocks_done, FS_TEST_PEER | 4,
                             (uint64_t)chain->pe};
    return what;
}

#endif
