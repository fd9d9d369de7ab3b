/* Plans the steps of the ring, for large collectives between nodes. There is a ring on each rail, so all of
 * a node's NICs carry a part. Each place owns a block, which goes around in chunks. With n places:
 *
 *   step 0           read the node's sources;            send       \
 *   steps to n - 2   receive;  add the node's sources;   send        | a reduce-scatter
 *   step n - 1       receive;  add them;  write dests;   send       /  \
 *   steps to 2n - 3  receive;  write dests;              send           | an all-gather
 *   step 2n - 2      receive;  write dests                             /
 *
 * An allreduce is both. A broadcast is an all-gather, and a reduction to a root a reduce-scatter, of the
 * root's block alone. Each element's result is computed once, so all members get the same bits. */
#ifndef FS_DEVICE_COLL_RING_H
#define FS_DEVICE_COLL_RING_H

#include "geometry.h"

FS_INLINE void fs_ring_plan(fs_schedule *s, fs_step *step)
{
    const fs_collective_kind kind = s->request.kind;
    const int places = s->geometry.nodes, middle = places - 1;
    const bool reduces = fs_reduces(kind), spreads = kind != FS_REDUCE_SCATTER && kind != FS_REDUCE_TO_ROOT;
    const bool is_rooted = kind == FS_BROADCAST || kind == FS_REDUCE_TO_ROOT;
    const int first = reduces ? 0 : middle, last = spreads ? 2 * middle : middle;
    const int index = first + (is_rooted ? fs_wrap(s->place - reduces - s->root_place, places) : s->index);
    const int block = fs_wrap(s->place - 1 - fs_wrap(index, places), places);

    fs_step_begin(s, step, is_rooted ? 0 : block, index < middle, index <= middle);
    step->reduces = reduces && index <= middle;
    step->reads = index > middle ? FS_NOBODY : reduces ? FS_ALL_NEAR : is_rooted ? FS_NEAR_ROOT : FS_OWN;
    step->writes = index < middle ? FS_NOBODY : spreads ? FS_ALL_NEAR : is_rooted ? FS_NEAR_ROOT : FS_OWN;
    if (step->reads == FS_OWN)
        step->source = s->source + step->offset;
    if (step->writes == FS_OWN)
        step->dest = s->dest + step->offset;
    step->from.first = fs_wrap(s->place - 1, places), step->from.count = index > first;
    step->to.first = fs_wrap(s->place + 1, places), step->to.count = index < last;
    step->from.rotation = step->to.rotation = 0;

    if (!is_rooted && index < last) {
        s->index++;
        return;
    }
    s->index = 0;
    if ((s->at += s->geometry.chunk) >= s->geometry.piece)
        s->at = 0, s->stripe += s->stripe_step;
}

#endif
