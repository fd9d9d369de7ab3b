/* Finds a team's far members, and exchanges messages with them through a port. One thread does this for its
 * group. The functions are out of line, and keep their state in the fs_schedule.
 *
 * A ring or a tree joins places. Usually a place is a node, where the member with this one's local rank takes
 * part. Such a set of members is a rail. */
#ifndef FS_DEVICE_ROUTE_H
#define FS_DEVICE_ROUTE_H

#include "channel.h"
#include "team.h"

FS_INLINE int fs_wrap(int place, int places)
{
    return place < 0 ? place + places : place < places ? place : place - places;
}

FS_INLINE int fs_rank_at_position(const fs_hierarchy *hierarchy, int position)
{
    return hierarchy->ranks ? hierarchy->ranks[position] : position;
}

FS_INLINE int fs_first_position(const fs_hierarchy *hierarchy, int node)
{
    return hierarchy->starts ? hierarchy->starts[node] : node * hierarchy->widest;
}

/* The rank of the member at a place, on a rail. */
FS_INLINE int fs_route_rank(const fs_schedule *s, int place, int rail)
{
    const fs_hierarchy *hierarchy = &s->team->far.hierarchy;
    if (s->by_rank)
        return place;
    return fs_rank_at_position(hierarchy,
                               s->by_position ? place : fs_first_position(hierarchy, place) + rail);
}

/* A tree of radix k has k roots, places 0 to k - 1, which exchange with each other in place of a parent. That
 * saves a message step. The children of place p are the k places from k * (p + 1) on. */
FS_INLINE void fs_tree_children(fs_peers *peers, int place, int places, unsigned radix_shift)
{
    const int first = (place + 1) << radix_shift, rest = places - first;
    peers->first = first, peers->count = rest < 0 ? 0 : (int)fs_min((size_t)rest, 1U << radix_shift);
}

FS_INLINE void fs_tree_parents(fs_peers *peers, int place, int places, unsigned radix_shift)
{
    const int parent = (place >> radix_shift) - 1;
    peers->first = parent < 0 ? 0 : parent;
    peers->count = parent < 0 ? (int)fs_min((size_t)places, 1U << radix_shift) : 1;
}

/* This member's index among the peers, which is at least their count if it is not one of them. */
FS_INLINE unsigned fs_route_own_index(const fs_schedule *s, const fs_peers *peers)
{
    return (unsigned)(fs_wrap(s->place - peers->rotation, s->geometry.nodes) - peers->first);
}

/* The messages that share a slot lie this far apart. */
FS_INLINE uint32_t fs_message_pitch(const fs_peers *peers)
{
    return (peers->bytes + 15) & ~15U;
}

/* Begins with the leaders' rail. `check` is the call signature's. */
FS_INLINE void fs_route_open(fs_schedule *s, const char *call, fs_team *team, uint64_t check)
{
    s->call = call, s->team = team, s->check = check;
    s->rail = 0, s->by_position = s->by_rank = false;
}

FS_INLINE void fs_route_use_port(fs_schedule *s, const fs_port *port)
{
    s->port = *port, s->offered = fs_port_ends(port)->in.position;
}

/* Tells the proxy which call this member is in. It compares that with the call of a far member that has
 * waited long for this one (host/coll/far_agreement.c). */
FS_INLINE void fs_route_record(const fs_schedule *s)
{
    const fs_team *team = s->team;
    const fs_signature signature = team->signature;
    fs_call_record *record = team->far.record;
    fs_store_pair(&record->signature.what, signature.what, signature.count);
    fs_store_pair(&record->signature.dest, signature.dest, signature.source);
    fs_store(&record->posted, (uint64_t)fs_head_of(team).calls_ended << 32 | s->check >> 32, 8);
}

/* Sends the outgoing slot to the peers if `direction` is FS_SLOT_SEND, which must follow a fence if the slot
 * holds data. If it is 0, offers the next incoming slot for their messages. */
FS_OUTLINE void fs_route_post(fs_schedule *s, const fs_peers *peers, unsigned direction)
{
    if (peers->count == 0 || fs_has_failed())
        return;
    const unsigned own = fs_route_own_index(s, peers);
    unsigned left = (unsigned)peers->count - (own < (unsigned)peers->count);
    uint32_t ticket = fs_far_reserve(left);
    const uint32_t position = direction ? fs_port_ends(&s->port)->out.position++ : s->offered++;
    uint64_t address = fs_port_address(&s->port, direction, position, peers->bytes);
    FS_NO_UNROLL
    for (unsigned i = own == 0; left > 0; i += 1U + (i + 1 == own)) {
        const int handle = (int)(s->team - fs_here()->teams);
        const int place = fs_wrap(peers->first + (int)i + peers->rotation, s->geometry.nodes);
        const fs_slot_request r = {
            address,
            s->check,
            fs_rank_map_pe(s->team->rank_map, handle, fs_route_rank(s, place, s->rail)),
            peers->bytes,
            (uint32_t)handle | (uint32_t)peers->stripe << FS_TAG_STRIPE_SHIFT,
            s->port.id,
            direction | peers->flags | (--left == 0 ? FS_SLOT_LAST : 0)};
        fs_far_post(ticket++, r);
        address += direction ? 0 : fs_message_pitch(peers);
    }
}

enum { FS_FOR_DATA = 1, FS_FOR_ROOM = 2, FS_FOR_ALL_SENT = 4 };

/* Waits for the port. With FS_FOR_DATA it takes the incoming slot, which stays the group's until the next but
 * one is offered. */
FS_OUTLINE void fs_route_await(fs_schedule *s, unsigned wanted)
{
    fs_channel_ends *ends = fs_port_ends(&s->port);
    for (unsigned polls = 0, is_retry = false; !fs_has_failed(); is_retry = true) {
        if ((!(wanted & FS_FOR_DATA) || fs_channel_has_data(ends->in)) &&
            (!(wanted & FS_FOR_ROOM) || fs_channel_has_room(ends->out)) &&
            (!(wanted & FS_FOR_ALL_SENT) || ends->out.seen == ends->out.position))
            break;
        if (is_retry)
            fs_pause(&polls, fs_for_team(s->call, s->team));
        const uint64_t counts = fs_port_poll(&s->port);
        ends->out.seen = (uint32_t)counts, ends->in.seen = (uint32_t)(counts >> 32);
    }
    ends->in.position += wanted & FS_FOR_DATA;
}

/* One thread's barrier among the near members, as in team.h. In the first of a call they compare their
 * arguments. It comes in two halves, which saves registers. */
FS_INLINE fs_local_team fs_route_near(const fs_schedule *s, bool is_first)
{
    const fs_local_team near = {s->team, fs_head_of(s->team), s->call,
                                is_first ? (uint32_t)(s->check >> 32) : 0, 0};
    return near;
}

FS_OUTLINE void fs_route_arrive(const fs_schedule *s, bool is_first)
{
    const fs_local_team near = fs_route_near(s, is_first);
    if (near.head.size == 1 || fs_has_failed())
        return;
    fs_release(FS_THREAD, false);
    fs_arrive(FS_THREAD, &near, near.team->arrived, near.team->head.sync_epoch = near.head.sync_epoch + 1);
}

FS_OUTLINE void fs_route_await_near(const fs_schedule *s, bool is_first)
{
    unsigned polls = 0;
    FS_NO_UNROLL
    for (int m = 0; !fs_has_failed();) {
        const fs_local_team near = fs_route_near((const fs_schedule *)fs_opaque(s), is_first);
        if (m == near.head.size)
            return;
        if (m == near.head.rank ||
            fs_has_arrived(fs_load_acquire(near.team->arrived + m, 8), near.head.sync_epoch, near.hash))
            m++;
        else
            fs_local_team_pause(&polls, &near);
    }
}

FS_INLINE void fs_route_sync_near(const fs_schedule *s, bool is_first)
{
    fs_route_arrive(s, is_first);
    fs_route_await_near(s, is_first);
}

#endif
