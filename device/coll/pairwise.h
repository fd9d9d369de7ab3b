/* Plans the steps of the collectives in which members send each other different shares, between nodes. In
 * round d each member sends to the rank d after it, and receives from the rank d before it, a chunk of each
 * in turn. Small shares are all sent first, since they need no grant. A near member's share is copied
 * straight between the buffers, if those are symmetric. */
#ifndef FS_DEVICE_COLL_PAIRWISE_H
#define FS_DEVICE_COLL_PAIRWISE_H

#include "geometry.h"

FS_INLINE size_t fs_row_bytes(fs_collective r)
{
    return r.kind == FS_ALLTOALLV ? r.row_bytes : FS_TYPE_BYTES(r.type);
}

/* The bytes that this stripe moves of the share for a member, or from one: its offset in this member's
 * buffer, as if that had no strides, and its size. Where counts vary, `offsets` has each sender's first row
 * in dest. */
FS_INLINE fs_span fs_pairwise_share(const fs_schedule *s, bool sends, int member)
{
    const fs_collective_kind kind = s->request.kind;
    const fs_team *team = s->team;
    if (kind == FS_COLLECT || kind == FS_ALLTOALLV) {
        const size_t row = fs_row_bytes(s->request);
        const fs_span share = {(sends ? team->sent[member].first : team->far.offsets[member]) * row,
                               (sends ? team->sent : team->received)[member].count * row};
        return share;
    }
    const size_t within = fs_min(s->bytes, (size_t)(s->stripe >> s->geometry.peer_shift) * s->geometry.piece);
    const bool has_pitch = kind == FS_ALLTOALLS || (sends ? fs_scatters(kind) : fs_gathers(kind));
    const bool exists =
        fs_has_share(kind, s->request.root, sends ? s->place : member, sends ? member : s->place);
    const fs_span share = {(has_pitch ? (size_t)member * s->bytes : 0) + within,
                           exists ? fs_min(s->bytes - within, s->geometry.piece) : 0};
    return share;
}

/* Turns a step with a near member into a copy. An alltoallv pulls, and the others push. `step` has this
 * member's side. Returns false if the copy is another step's or another member's to make. */
FS_INLINE bool fs_pairwise_copy(const fs_schedule *s, fs_step *step, bool sends, int member, int local_index,
                                size_t at)
{
    const fs_collective *r = &s->request;
    if (s->access == FS_BY_CHANNELS || sends == (r->kind == FS_ALLTOALLV))
        return false;
    if (r->kind == FS_ALLTOALLV) {
        step->source = fs_on_pe(s->source + s->team->received[member].first * r->row_bytes + at, local_index);
    } else {
        const size_t first = fs_pairwise_share(s, false, s->place).first + at;
        step->dest = fs_on_pe(s->dest + first * (size_t)r->dest_stride, local_index);
    }
    step->reads = step->writes = FS_OWN;
    step->from.count = step->to.count = 0;
    return true;
}

/* Moves planning on, from a send to a receive, and from there to the next chunk, round or stripe. */
FS_INLINE void fs_pairwise_advance(fs_schedule *s, bool sends_first, size_t longer)
{
    if (!sends_first && ((s->turn ^= 1) || (s->at += s->geometry.chunk) < longer))
        return;
    s->at = 0;
    if ((s->index += 1 << s->geometry.peer_shift) < s->geometry.nodes)
        return;
    s->index = 0;
    if (!sends_first || !(s->turn ^= 1))
        s->stripe += s->stripe_step;
}

/* Leaves `step->exists` false for a step that has nothing to do. */
FS_INLINE void fs_pairwise_plan(fs_schedule *s, fs_step *step)
{
    const fs_collective *r = &s->request;
    const int members = s->geometry.nodes;
    const int round = s->index + (s->stripe & ((1 << s->geometry.peer_shift) - 1));
    const bool sends = s->turn == 0, has_counts = r->kind == FS_COLLECT || r->kind == FS_ALLTOALLV;
    const bool sends_first = !has_counts && s->geometry.piece <= FS_EAGER_BYTES;
    const size_t at = s->at;
    if (round >= members) {
        fs_pairwise_advance(s, sends_first, 0);
        return;
    }
    const int to = fs_wrap(s->place + round, members),
              member = sends ? to : fs_wrap(s->place - round, members);
    const fs_span share = fs_pairwise_share(s, sends, member);
    const size_t longer = !has_counts ? s->geometry.piece : fs_pairwise_share(s, true, to).count;
    const int local_index = fs_local_index(
        fs_here(), fs_rank_map_pe(s->team->rank_map, (int)(s->team - fs_here()->teams), member));
    const bool is_copy = s->access == FS_BY_NETWORK ? round == 0 : local_index >= 0;

    step->bytes = (uint32_t)fs_min(share.count - fs_min(share.count, at), s->geometry.chunk);
    step->source = (const char *)((uintptr_t)s->source + (share.first + at) * (size_t)r->source_stride);
    step->dest = (char *)((uintptr_t)s->dest + (share.first + at) * (size_t)r->dest_stride);
    step->reads = sends ? FS_OWN : FS_NOBODY, step->writes = sends ? FS_NOBODY : FS_OWN;
    step->reduces = step->gives_partial = false;
    const fs_peers peer = {member,
                           1,
                           0,
                           step->bytes,
                           (uint8_t)s->stripe,
                           (uint8_t)(at == 0 && step->bytes <= FS_EAGER_BYTES ? FS_SLOT_EAGER : 0)};
    step->from = step->to = peer;
    (sends ? &step->from : &step->to)->count = 0;
    step->exists = step->bytes > 0 && (!is_copy || fs_pairwise_copy(s, step, sends, member, local_index, at));
    fs_pairwise_advance(s, sends_first, longer > share.count ? longer : share.count);
}

#endif
