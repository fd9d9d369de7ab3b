/* Builds a call signature: what all members of a collective must agree on. agreement.h compares
 * signatures. */
#ifndef FS_DEVICE_SIGNATURE_H
#define FS_DEVICE_SIGNATURE_H

#include "address.h"

/* The kinds that follow those of fs_collective_kind. The last two are the host's. */
enum {
    FS_SIGNATURE_SYNC = FS_COLLECTIVE_KINDS,
    FS_SIGNATURE_BARRIER,
    FS_SIGNATURE_HEAP,
    FS_SIGNATURE_FINALIZE
};

/* Tells apart collectives of one kind that use different protocols. All forms of one call share a family. */
typedef enum fs_family { FS_ON_SYMMETRIC, FS_ON_ANY, FS_ON_ACTIVE_SET, FS_FOR_RUNTIME } fs_family;

/* Bit positions in `what`. The detail is a root, an alltoalls' stride in dest, or an fs_heap_action. */
enum { FS_SIGNATURE_FAMILY = 4, FS_SIGNATURE_TYPE = 6, FS_SIGNATURE_OP = 17, FS_SIGNATURE_DETAIL = 21 };

/* From the heap's start, and so the same on all PEs if the address is symmetric. */
FS_INLINE uint64_t fs_symmetric_offset(fs_collective_kind kind, const void *address)
{
#ifdef __CUDACC__ /* where these kinds have been checked already */
    if (kind < FS_COLLECT)
        return fs_heap_offset(fs_here(), address);
#else
    (void)kind;
#endif
    return fs_in_own_slot(fs_here(), address) ? fs_heap_offset(fs_here(), address)
                                              : fs_offset_outside_heap(address);
}

FS_INLINE bool fs_shares_dest(fs_collective_kind kind)
{
    return kind != FS_REDUCE_SCATTER && kind != FS_ALLTOALLV;
}

FS_INLINE bool fs_shares_source(fs_collective_kind kind)
{
    return kind == FS_REDUCE || !fs_shares_dest(kind);
}

FS_INLINE fs_signature fs_signature_of(fs_collective_kind kind, fs_family family, fs_collective r)
{
    const uint64_t detail = kind == FS_ALLTOALLS ? (uint64_t)r.dest_stride : (uint64_t)r.root;
    const uint64_t count = kind == FS_COLLECT ? 0 : kind == FS_ALLTOALLV ? r.row_bytes : r.count;
    const uint32_t fields = (uint32_t)kind | (uint32_t)family << FS_SIGNATURE_FAMILY |
                            r.type << FS_SIGNATURE_TYPE | (uint32_t)r.op << FS_SIGNATURE_OP;
    const bool has_offsets = family == FS_ON_SYMMETRIC && (count > 0 || kind == FS_COLLECT);
    const fs_signature signature = {
        fields | detail << FS_SIGNATURE_DETAIL, count,
        has_offsets && fs_shares_dest(kind) ? fs_symmetric_offset(kind, r.dest) : 0,
        has_offsets && fs_shares_source(kind) ? fs_symmetric_offset(kind, r.source) : 0};
    return signature;
}

FS_INLINE fs_signature fs_signature_of_barrier(fs_family family, bool complete)
{
    const fs_signature signature = {(uint32_t)(complete ? FS_SIGNATURE_BARRIER : FS_SIGNATURE_SYNC) |
                                        (uint32_t)family << FS_SIGNATURE_FAMILY,
                                    0, 0, 0};
    return signature;
}

FS_INLINE uint64_t fs_signature_mix(fs_signature s)
{
    return (s.what + 1) * 0xd1b54a32d192ed03U + s.count * 0x9e3779b97f4a7c15U + s.dest * 0xc2b2ae3d27d4eb4fU +
           s.source * 0xbf58476d1ce4e5b9U;
}

/* A multiply-shift hash. */
FS_INLINE uint32_t fs_signature_hash(fs_signature s)
{
    return (uint32_t)(fs_signature_mix(s) >> 32);
}

#endif
