/* Calls the roll: finds out what each of some PEs is doing. A near PE's watcher keeps that in its notices.
 * Far PEs are asked, down a tree so that nobody speaks to more than FAN of them, and their proxies answer.
 *
 *   caller:     cut the PEs into FAN slices;  ask the first of each;  take what has come by the deadline
 *   the asked:  do the same within its slice, with an earlier deadline;  answer */
#include "host/watchdog/status_query.h"
#include "host/core/platform.h"
#include "host/remote/remote_rma.h"
#include "host/watchdog/failure.h"
#include "host/watchdog/long_waits.h"
#include "host/watchdog/watchdog.h"
#include "transports/engine/net.h"
#include "util/clock.h"

#include <stdlib.h>

enum { FAN = 32, ROUNDS_A_LEVEL = 7, SILENT_MS = 600 };

#define QUESTION (FS_SERVICE_TAG | FS_TAG_QUESTION)
#define ANSWER (FS_SERVICE_TAG | FS_TAG_ANSWER)

typedef struct question {
    int32_t id, first; /* the asker's roll, and the slice's place in it */
    int32_t start, step, count;
    int32_t team, caller;
    uint32_t matter;
} question;

struct fs_status_query {
    struct fs_status_query *next;
    int id, asker; /* which is -1 for the caller's own */
    int unanswered;
    uint32_t deadline;
    question question;
    struct {
        int32_t id, first;
    } answer; /* is this and all that follows */
    fs_peer_status standings[];
};

static const char calling[] = "calling the roll";

static struct {
    pthread_mutex_t lock;
    fs_status_query *open;
    int made;
} census = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* A PE whose data is still on its way has not been waiting for longer than that has ceased. */
void fs_query_publish(const fs_long_wait *waits, int count, uint32_t idle_rounds)
{
    fs_control_block *mine = fs_rt.control_block;
    uint64_t teams[FS_TEAM_WORDS] = {0};
    uint32_t oldest = 0;
    bool is_sure = false;
    for (const fs_long_wait *wait = waits; count-- > 0; wait++) {
        if (wait->team >= 0)
            teams[wait->team / 64] |= (uint64_t)1 << wait->team % 64;
        const bool is_sure_too = !wait->is_test && !wait->may_be_helped;
        if ((wait->is_collective || wait->test || wait->is_test) &&
            (is_sure_too != is_sure ? is_sure_too : fs_age_of(wait) > oldest))
            oldest = fs_age_of(wait), is_sure = is_sure_too;
    }
    mine->surely_waits = is_sure;
    for (int word = 0; word < FS_TEAM_WORDS; word++)
        mine->waits_in[word] = teams[word];
    mine->oldest_wait = oldest < idle_rounds ? oldest : idle_rounds;
    mine->beat = fs_clock_ns();
}

void fs_query_mark_left(fs_control_block *theirs)
{
    uint64_t never = 0;
    atomic_compare_exchange_strong(&theirs->left_at, &never, fs_clock_ns());
    fs_rt.node->some_have_left = true;
}

fs_peer_status fs_query_of_near(int alias, int team)
{
    const fs_control_block *theirs = fs_control_block_of(alias);
    const uint64_t left_at = theirs->left_at, beat = theirs->beat, now = fs_clock_ns();
    const uint32_t age = theirs->oldest_wait;
    if (left_at)
        return (fs_peer_status){FS_LEFT, (uint32_t)((now - left_at) / 1000000 / FS_TICK_MS)};
    if (now - beat > SILENT_MS * UINT64_C(1000000))
        return (fs_peer_status){FS_SILENT, 0};
    return (fs_peer_status){team >= 0 && theirs->waits_in[team / 64] >> team % 64 & 1 ? FS_WAITING_IN_TEAM
                            : !age                                                    ? FS_RUNNING
                            : theirs->surely_waits                                    ? FS_WAITING
                                                                                      : FS_PERHAPS_WAITING,
                            age};
}

/* Of several callers, the lowest is remembered. */
static void hush(int alias, const question *q, fs_peer_status status)
{
    _Atomic uint32_t *by = &fs_control_block_of(alias)->suppressed_by[q->matter];
    const uint32_t caller = (uint32_t)q->caller + 1;
    if ((q->team >= 0 && status.state != FS_WAITING_IN_TEAM) ||
        (alias == fs_host_view.pe && q->caller == alias))
        return;
    for (uint32_t seen = *by; (!seen || caller < seen) && !atomic_compare_exchange_weak(by, &seen, caller);)
        continue;
}

static fs_status_query *make_roll(question q, int asker)
{
    fs_status_query *roll = fs_allocate(calling, 1, sizeof *roll + (size_t)q.count * sizeof *roll->standings);
    *roll = (fs_status_query){.asker = asker,
                              .unanswered = 1,
                              .deadline = fs_tick + ROUNDS_A_LEVEL,
                              .question = q,
                              .answer = {q.id, q.first}};
    for (int rest = q.count; rest > FAN; rest = (rest + FAN - 1) / FAN)
        roll->deadline += ROUNDS_A_LEVEL;
    for (int i = 0; i < q.count; i++) {
        const int alias = fs_local_index(&fs_host_view, q.start + i * q.step);
        if (alias >= 0)
            hush(alias, &q, roll->standings[i] = fs_query_of_near(alias, q.team));
    }
    return roll;
}

/* A slice, from its first far PE on. Its count is 0 if there is none. */
static question slice_of(const fs_status_query *roll, int first, int size)
{
    question q = roll->question;
    const int end = first + size < q.count ? first + size : q.count;
    while (first < end && roll->standings[first].state != FS_UNHEARD)
        first++;
    q.first = first, q.start += first * q.step, q.count = end - first;
    return q;
}

static bool is_over(const fs_status_query *roll)
{
    return roll->unanswered == 0 || (int32_t)(fs_tick - roll->deadline) > 0;
}

void fs_query_answer(void)
{
    for (;;) {
        pthread_mutex_lock(&census.lock);
        fs_status_query **link = &census.open;
        while (*link && ((*link)->asker < 0 || !is_over(*link)))
            link = &(*link)->next;
        fs_status_query *roll = *link;
        if (roll)
            *link = roll->next;
        pthread_mutex_unlock(&census.lock);
        if (!roll)
            return;
        fs_hold(roll);
        fs_far_reply(roll->asker, ANSWER, &roll->answer,
                     sizeof roll->answer + (size_t)roll->question.count * sizeof *roll->standings);
        fs_free_held(roll);
    }
}

static fs_status_query *call_roll(question q, int asker)
{
    fs_status_query *roll = make_roll(q, asker);
    question slices[FAN];
    int count = 0;
    for (int size = (q.count + FAN - 1) / FAN, first = 0; first < q.count; first += size)
        if ((slices[count] = slice_of(roll, first, size)).count > 0)
            roll->standings[slices[count++].first].state = FS_SILENT;
    pthread_mutex_lock(&census.lock);
    const int id = roll->id = ++census.made;
    roll->unanswered = count;
    roll->next = census.open, census.open = roll;
    pthread_mutex_unlock(&census.lock);
    for (int i = 0; i < count; i++) {
        slices[i].id = id;
        fs_far_reply(slices[i].start, QUESTION, &slices[i], sizeof slices[i]);
    }
    return roll;
}

fs_status_query *fs_query_start(int team, fs_hang_kind matter)
{
    fs_rank_map rank_map = team < 0 ? (fs_rank_map){0} : fs_host_view.teams[team].rank_map;
    if (rank_map.step == 0) /* also for a team with a list, which the others may not have */
        rank_map = (fs_rank_map){.size = fs_host_view.n_pes, .step = 1};
    return call_roll(
        (question){0, 0, rank_map.start, rank_map.step, rank_map.size, team, fs_host_view.pe, matter}, -1);
}

bool fs_query_is_over(const fs_status_query *roll)
{
    pthread_mutex_lock(&census.lock);
    const bool over = is_over(roll);
    pthread_mutex_unlock(&census.lock);
    return over;
}

fs_peer_status fs_query_result(const fs_status_query *roll, int pe)
{
    const int index = (pe - roll->question.start) / roll->question.step;
    pthread_mutex_lock(&census.lock);
    const fs_peer_status status =
        index >= 0 && index < roll->question.count ? roll->standings[index] : (fs_peer_status){FS_UNHEARD, 0};
    pthread_mutex_unlock(&census.lock);
    return status;
}

void fs_query_free(fs_status_query *roll)
{
    pthread_mutex_lock(&census.lock);
    for (fs_status_query **link = &census.open; *link; link = &(*link)->next)
        if (*link == roll) {
            *link = roll->next;
            break;
        }
    pthread_mutex_unlock(&census.lock);
    free(roll);
}

static bool makes_sense(const question *q)
{
    const int64_t last = q->start + ((int64_t)q->count - 1) * q->step;
    return q->start == fs_host_view.pe && q->count > 0 && q->step != 0 && last >= 0 &&
           last < fs_host_view.n_pes && q->team < FS_MOST_TEAMS && q->matter < FS_HANG_KINDS;
}

/* One that comes too late finds no roll. */
static void take_answer(const fs_tagged_message *note)
{
    int32_t head[2];
    memcpy(head, note->data, sizeof head);
    const size_t count = (note->bytes - sizeof head) / sizeof(fs_peer_status);
    pthread_mutex_lock(&census.lock);
    for (fs_status_query *roll = census.open; roll; roll = roll->next)
        if (roll->id == head[0] && head[1] >= 0 && (size_t)head[1] + count <= (size_t)roll->question.count) {
            memcpy(roll->standings + head[1], note->data + sizeof head, count * sizeof(fs_peer_status));
            roll->unanswered--;
        }
    pthread_mutex_unlock(&census.lock);
}

void fs_query_serve(const fs_tagged_message *note)
{
    const question *q = (const question *)note->data;
    if (note->tag == ANSWER && note->bytes > 2 * sizeof(int32_t))
        take_answer(note);
    else if (note->tag == QUESTION && note->bytes == sizeof *q && makes_sense(q))
        call_roll(*q, note->from);
    else
        fs_fatal(calling, "PE %d sent a note that makes no sense, which was refused.", note->from);
    fs_query_answer();
}

void fs_query_close(void)
{
    while (census.open)
        fs_query_free(census.open);
}
