/* A reduction among the first members of a team's nodes: up a tree of radix 8, whose top level tells each
 * other and so saves a flight, and down again.
 *
 * Every collective across nodes begins with it, if only with no data, and each note ends with the sender's
 * stamp. So members meet here whatever calls they are in, and nothing comes down unless all agree. */
#include "host/coll/conduct.h"
#include "host/coll/disagreement.h"
#include "host/watchdog/failure.h"

#include <stdlib.h>

enum { RADIX = 8 };

static int leader(const fs_conductor *c, int64_t group)
{
    return fs_hierarchy_rank(&c->hierarchy, (int)group, 0);
}

static void send_window(const fs_conductor *c, int64_t group, size_t bytes)
{
    memcpy(c->window + bytes, &c->signature, sizeof c->signature);
    fs_conduct_send(c, leader(c, group), c->window, bytes + sizeof c->signature);
}

/* At the top all hear from all, so the first node `speaks` for them. The caller frees the note. */
static fs_tagged_message *receive(const fs_conductor *c, int64_t group, bool speaks)
{
    fs_tagged_message *note = fs_conduct_receive(c, leader(c, group));
    fs_signature theirs;
    fs_error error;
    memcpy(&theirs, note->data + note->bytes - sizeof theirs, sizeof theirs);
    if (memcmp(&theirs, &c->signature, sizeof theirs) == 0)
        return note;
    fs_disagreement_explain(c->team, &c->signature, note->from, &theirs, &error);
    free(note);
    fs_fatal_deferring(c->call, speaks, &error);
}

static void combine(fs_type type, fs_reduce_op op, char *result, fs_tagged_message *note, size_t bytes)
{
    fs_combine_into(type, op, result, note->data, bytes);
    free(note);
}

/* Every `step`th node takes part, and combines all their windows in their order. */
static void confer_at_top(const fs_conductor *c, int64_t step, fs_type type, fs_reduce_op op, size_t bytes)
{
    const int64_t groups = c->hierarchy.groups, mine = c->hierarchy.mine;
    for (int64_t group = 0; group < groups; group += step)
        if (group != mine)
            send_window(c, group, bytes);
    if (mine > 0) {
        fs_tagged_message *first = fs_hold(receive(c, 0, false));
        for (int64_t group = step; group < mine; group += step)
            combine(type, op, first->data, receive(c, group, false), bytes);
        fs_combine_into(type, op, first->data, c->window, bytes);
        memcpy(c->window, first->data, bytes);
        fs_free_held(first);
    }
    for (int64_t group = mine + step; group < groups; group += step)
        combine(type, op, c->window, receive(c, group, mine == 0), bytes);
}

void fs_tree_reduce(const fs_conductor *c, fs_type type, fs_reduce_op op, size_t bytes)
{
    const int64_t groups = c->hierarchy.groups, mine = c->hierarchy.mine;
    int64_t step = 1;
    for (; step * RADIX < groups && mine % (step * RADIX) == 0; step *= RADIX)
        for (int64_t child = mine + step; child < mine + step * RADIX && child < groups; child += step)
            combine(type, op, c->window, receive(c, child, true), bytes);
    if (step * RADIX < groups) {
        const int64_t parent = mine - mine % (step * RADIX);
        send_window(c, parent, bytes);
        fs_conduct_receive_into(c, leader(c, parent), c->window, bytes);
    } else {
        confer_at_top(c, step, type, op, bytes);
    }
    while ((step /= RADIX) > 0)
        for (int64_t child = mine + step; child < mine + step * RADIX && child < groups; child += step)
            fs_conduct_send(c, leader(c, child), c->window, bytes);
}
