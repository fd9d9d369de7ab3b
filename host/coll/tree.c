/* An allreduce among a team's node leaders: up a tree of radix 8, and down again. The nodes at the top level
 * exchange directly with each other, which saves a message step.
 *
 * Every multi-node collective begins with it, if only with no data, and each message on the way up ends with
 * the sender's call signature. So members reach this point even if they are in different calls, and nothing
 * is sent down unless all agree. */
#include "host/coll/conduct.h"
#include "host/coll/hierarchy.h"
#include "host/core/disagreement.h"
#include "host/core/failure.h"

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

/* Receives from a node's leader and checks its signature. `reports` says whether this PE reports a mismatch:
 * at the top every node sees it, so only the first does. The caller frees the message, which is NULL if the
 * job has failed. */
static fs_tagged_message *receive(const fs_conductor *c, int64_t group, bool reports)
{
    fs_tagged_message *message = fs_conduct_receive(c, leader(c, group));
    fs_signature theirs;
    fs_error error;
    if (!message)
        return NULL;
    memcpy(&theirs, message->data + message->bytes - sizeof theirs, sizeof theirs);
    if (memcmp(&theirs, &c->signature, sizeof theirs) == 0)
        return message;
    fs_disagreement_explain(c->job, c->team, &c->signature, message->from, &theirs, &error);
    free(message);
    fs_fatal_deferring(c->job, c->call, reports, &error);
    return NULL;
}

static void combine(fs_type type, fs_reduce_op op, char *result, fs_tagged_message *message, size_t bytes)
{
    if (message)
        fs_combine_into(type, op, result, message->data, bytes);
    free(message);
}

/* Every `step`th node takes part. Each reduces all their windows, in node order. */
static void exchange_at_top(const fs_conductor *c, int64_t step, fs_type type, fs_reduce_op op, size_t bytes)
{
    const int64_t groups = c->hierarchy.groups, mine = c->hierarchy.mine;
    for (int64_t group = 0; group < groups; group += step)
        if (group != mine)
            send_window(c, group, bytes);
    if (mine > 0) {
        fs_tagged_message *first = receive(c, 0, false);
        if (!first)
            return;
        for (int64_t group = step; group < mine; group += step)
            combine(type, op, first->data, receive(c, group, false), bytes);
        fs_combine_into(type, op, first->data, c->window, bytes);
        memcpy(c->window, first->data, bytes);
        free(first);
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
        exchange_at_top(c, step, type, op, bytes);
    }
    while ((step /= RADIX) > 0)
        for (int64_t child = mine + step; child < mine + step * RADIX && child < groups; child += step)
            fs_conduct_send(c, leader(c, child), c->window, bytes);
}
