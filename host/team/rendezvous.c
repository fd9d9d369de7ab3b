/* Brings together the members of a team that has no parent, in a job with far PEs. Each sends its bid to one
 * PE that all can name, whose proxy answers them once it has all the bids. That PE need not be a member. */
#include "host/team/rendezvous.h"
#include "host/core/platform.h"
#include "host/remote/remote_rma.h"
#include "host/team/split.h"
#include "host/team/teams.h"
#include "host/watchdog/failure.h"
#include "transports/engine/net.h"

#include <stdlib.h>

typedef struct bid {
    uint64_t id;
    int32_t size, index;
    uint64_t free_teams[FS_TEAM_WORDS];
} bid;

/* The answer is this from `free_teams` on. */
typedef struct gathering {
    struct gathering *next;
    uint64_t id;
    int size, count, first;
    uint64_t free_teams[FS_TEAM_WORDS];
    int32_t members[];
} gathering;

static const char serving[] = "making a team";
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gathering *unfinished;

static size_t answer_bytes(int size)
{
    return sizeof(gathering) - offsetof(gathering, free_teams) + (size_t)size * sizeof(int32_t);
}

void fs_rendezvous_join(const char *call, int host, uint64_t id, int size, int index, int *members,
                        uint64_t *mask)
{
    bid mine = {id, size, index, {0}};
    if (answer_bytes(size) > FS_TAGGED_BYTES)
        fs_fatal(call, "A team of %d PEs is too large to make this way. Split one from the world.", size);
    fs_teams_free_slots(mine.free_teams);
    fs_far_send(call, host, FS_SERVICE_TAG | FS_TAG_JOIN, &mine, sizeof mine);
    /* The host answers even while it lingers at exit, so there is no call to probe it. */
    fs_tagged_message *answer = fs_far_await(call, host, FS_TAG_JOIN | FS_TAG_EXIT);
    if (answer->bytes != answer_bytes(size))
        fs_fatal(call, "PE %d answered for a team of another size.", host);
    memcpy(mask, answer->data, sizeof mine.free_teams);
    memcpy(members, answer->data + sizeof mine.free_teams, (size_t)size * sizeof *members);
    free(answer);
}

static gathering *begin(const bid *first, int pe)
{
    gathering *g = fs_allocate(serving, 1, sizeof *g + (size_t)first->size * sizeof *g->members);
    *g = (gathering){.id = first->id, .size = first->size, .first = pe};
    memset(g->free_teams, 0xff, answer_bytes(g->size)); /* which makes each member -1 too */
    return g;
}

void fs_rendezvous_serve(const fs_tagged_message *note)
{
    const bid *b = (const bid *)note->data;
    if (note->bytes != sizeof *b || b->size > fs_host_view.n_pes || b->index < 0 || b->index >= b->size)
        fs_fatal(serving, "PE %d sent a bid that makes no sense, which was refused.", note->from);
    fs_lock(&lock);
    gathering **link = &unfinished;
    while (*link && (*link)->id != b->id)
        link = &(*link)->next;
    gathering *g = *link ? *link : (*link = begin(b, note->from));
    fs_teams_enrol(serving, g->members, g->size, g->first, (fs_joiner){note->from, b->size, b->index});
    for (int word = 0; word < FS_TEAM_WORDS; word++)
        g->free_teams[word] &= b->free_teams[word];
    const bool is_whole = ++g->count == g->size;
    if (is_whole)
        *link = g->next;
    fs_unlock(&lock);
    if (!is_whole)
        return;
    fs_hold(g);
    for (int i = 0; i < g->size; i++)
        fs_far_reply(g->members[i], FS_TAG_JOIN | FS_TAG_EXIT, g->free_teams, answer_bytes(g->size));
    fs_free_held(g);
}

void fs_rendezvous_close(void)
{
    for (gathering *next; unfinished; unfinished = next) {
        next = unfinished->next;
        free(unfinished);
    }
}
