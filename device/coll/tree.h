/* Plans the steps of an allreduce over trees (route.h has their shape), whose latency grows with the
 * logarithm of the nodes. All of a piece's chunks go up, and then all come down:
 *
 *   up    receive from the children;  add the node's sources;  send to the parent, or to the other roots
 *   top   a root: receive from the other roots;  add, in their order;  write its own dest
 *   down  receive from the parent, or read that dest;  write the node's dests;  send to the children
 *
 * A tree of radix k has only one place in k with children. So the stripes take turns among k trees, each
 * rotated so that other nodes do that work, and every link carries the same load. With radix 2 that is the
 * double binary tree. */
#ifndef FS_DEVICE_COLL_TREE_H
#define FS_DEVICE_COLL_TREE_H

#include "geometry.h"

FS_INLINE void fs_tree_plan(fs_schedule *s, fs_step *step)
{
    const fs_geometry *g = &s->geometry;
    const unsigned shift = g->radix_shift;
    const int rotation = (s->stripe & ((1 << shift) - 1)) * g->nodes >> shift;
    const int place = fs_wrap(s->place - rotation, g->nodes);
    const bool is_root = place >> shift == 0, is_up = s->sweep == 0 && s->turn == 0, is_top = s->turn == 1;
    /* A root that sent down while its children still send up would wait for them, and they for it. */
    const bool top_goes_down = is_root && ((place + 1) << shift >= g->nodes || g->piece <= g->chunk);

    fs_step_begin(s, step, 0, is_up, s->sweep == 0);
    step->reduces = s->sweep == 0 && fs_reduces(s->request.kind);
    step->from.rotation = step->to.rotation = rotation;
    fs_tree_children(is_up ? &step->from : &step->to, place, g->nodes, shift);
    fs_tree_parents(is_up ? &step->to : &step->from, place, g->nodes, shift);
    step->reads = is_up ? FS_ALL_NEAR : FS_NOBODY;
    step->writes = is_up ? FS_NOBODY : FS_ALL_NEAR;
    if (is_top && !top_goes_down)
        step->writes = FS_OWN, step->to.count = 0;
    if (is_root && s->sweep == 1)
        step->reads = FS_OWN, step->source = step->dest, step->from.count = 0;

    if ((s->turn = is_root && is_up) || (s->at += g->chunk) < g->piece)
        return;
    s->at = 0;
    if (!(s->sweep = s->sweep == 0 && !top_goes_down))
        s->stripe += s->stripe_step;
}

#endif
