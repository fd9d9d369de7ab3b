/* Judges the PE's long waits, once a round. There are two matters for which it calls the roll:
 *
 *   late      a wait has outlasted FARSIDE_TIMEOUT or _WARN_AFTER, or the user has asked: who is missing?
 *   hopeless  some PE has exited: are all that remain waiting, so that none can end another's wait?
 *
 * Many PEs come to the same question at once. Each hushes the others as it asks them, and of two callers the
 * higher gives way. */
#include "host/watchdog/hang_detector.h"
#include "device/team.h"
#include "host/core/locality.h"
#include "host/core/log.h"
#include "host/core/platform.h"
#include "host/watchdog/failure.h"
#include "host/watchdog/long_waits.h"
#include "host/watchdog/sequence_check.h"
#include "host/watchdog/status_query.h"
#include "host/watchdog/watchdog.h"

enum {
    /* Waits and exits of this age overlapped in time, however stale the records and however spread the
       answers. */
    HOPELESS_ROUNDS = 7,
    QUICK_ROUNDS = 3, /* the most that those answers may be spread */
    REPEAT_ROUNDS = 4,
    HUSH_ROUNDS = 15,
    MOST_NAMES = 8
};

static const char watching[] = "watching the job";

typedef struct inquiry {
    fs_status_query *roll;
    uint32_t called, suppressed; /* rounds, or 0 */
} inquiry;

static struct {
    inquiry inquiries[FS_HANG_KINDS];
    fs_long_wait late;
    bool is_fatal;
    bool has_warned_of_exit;
    bool has_heard_of_lateness; /* from this PE or another */
    uint32_t idle_rounds;       /* since the program's data was last on its way */
    uint32_t silent_since;      /* a round, or 0: some PE has not answered those at exit */
    uint32_t asked;             /* the round of the user's last signal */
} vigil;

static bool is_after(uint32_t round, uint32_t other)
{
    return (int32_t)(round - other) > 0;
}

static bool is_recent(uint32_t round, uint32_t rounds)
{
    return round && fs_tick - round < rounds;
}

/* Each round lets eight times as many PEs of a large job call the roll, in case none has yet. */
static uint32_t stagger(void)
{
    uint32_t rounds = 0;
    for (uint32_t lot = (uint32_t)fs_host_view.pe * 0x9e3779b1U % (uint32_t)fs_host_view.n_pes;
         fs_host_view.networked && lot >= 8; lot /= 8)
        rounds++;
    return rounds;
}

static void end_inquiry(inquiry *q)
{
    fs_query_free(q->roll);
    q->roll = NULL;
}

static void heed_hush(fs_hang_kind matter)
{
    inquiry *q = &vigil.inquiries[matter];
    const uint32_t by = atomic_exchange(&fs_rt.control_block->suppressed_by[matter], 0);
    if (!by || (q->roll && (int)by - 1 > fs_host_view.pe))
        return;
    q->suppressed = fs_tick;
    vigil.has_heard_of_lateness |= matter == FS_LATE;
    end_inquiry(q);
}

/* A wait's first round is only partly its own. */
static bool has_outlasted(const fs_long_wait *wait, uint64_t ms, uint32_t more_rounds)
{
    return ms && fs_age_of(wait) > (ms + FS_TICK_MS - 1) / FS_TICK_MS + more_rounds;
}

/* Adds a sentence for the members in this state. Returns the first of them, or -1. */
static int name_members(const fs_status_query *roll, int team, fs_state state, const char *heading,
                        fs_error *text)
{
    const fs_team *slot = &fs_host_view.teams[team];
    int count = 0, first = -1;
    for (int rank = 0; rank < slot->rank_map.size; rank++) {
        const int pe = fs_rank_map_pe(slot->rank_map, team, rank);
        if (pe == fs_host_view.pe || fs_query_result(roll, pe).state != state)
            continue;
        if (count++ == 0)
            first = pe;
        if (count <= MOST_NAMES)
            fs_error_append(text, "%s%s", count == 1 ? heading : ", ", fs_pe_name(pe).text);
    }
    if (count > MOST_NAMES)
        fs_error_append(text, " and %d more", count - MOST_NAMES);
    if (count > 0)
        fs_error_append(text, ".");
    return first;
}

static bool some_pe_may_work(const fs_status_query *roll)
{
    for (int pe = 0; pe < fs_host_view.n_pes; pe++) {
        const fs_state state = fs_query_result(roll, pe).state;
        if (state == FS_RUNNING || state == FS_PERHAPS_WAITING)
            return true;
    }
    return false;
}

/* A wait for a value may be long in a healthy job, so while some PE is at work only the first is reported. */
static void report_late(const fs_status_query *roll)
{
    static const struct {
        fs_state state;
        const char *heading;
    } absences[] = {{FS_SILENT, " Not answering, as if stopped: "},
                    {FS_LEFT, " Exited: "},
                    {FS_RUNNING, " Not arrived: "},
                    {FS_PERHAPS_WAITING, " Not arrived, and polling or waiting on some thread: "},
                    {FS_WAITING, " Not arrived, and in another wait: "},
                    {FS_UNHEARD, " Not asked, since that was up to a PE that does not answer: "}};
    const fs_long_wait *wait = &vigil.late;
    fs_error text;
    int culprit = -1;
    const bool is_collective = wait->team >= 0; /* whose members are known */
    const bool is_stalled = !is_collective && !some_pe_may_work(roll);
    if (!wait->is_collective && !is_stalled && !vigil.is_fatal && vigil.has_heard_of_lateness)
        return;
    vigil.has_heard_of_lateness = true;
    fs_waits_describe(wait, &text);
    /* Any other wait may be for anyone, so only the PEs that cannot end it are news. */
    for (size_t i = 0; i < (is_collective ? sizeof absences / sizeof *absences : 2); i++) {
        const int first = name_members(roll, is_collective ? wait->team : FS_TEAM_WORLD, absences[i].state,
                                       absences[i].heading, &text);
        culprit = culprit < 0 ? first : culprit;
    }
    if (culprit < 0 && is_collective)
        fs_error_append(
            &text,
            " All members wait in this team: some may be in a call on host memory, and others on the GPU.");
    if (culprit < 0 && is_stalled)
        fs_error_append(&text, " Every PE is waiting.");
    if (wait->is_on_gpu && fs_rt.gpu.loads_lazily)
        fs_error_append(&text, " If it waits for a kernel's first launch, set CUDA_MODULE_LOADING=EAGER.");
    if (vigil.is_fatal)
        fs_fatal_late(wait->call, culprit < 0 ? wait->pe : culprit,
                      "FARSIDE_TIMEOUT has run out. Was waiting%s", text.text);
    fs_log(FS_LOG_WARN, wait->call, "Warning: has been waiting%s It goes on waiting%s.", text.text,
           fs_rt.settings.timeout_ms ? "" : "; FARSIDE_TIMEOUT would end the job");
}

static bool is_collective_and_heard(const fs_long_wait *wait)
{
    return wait->is_collective && fs_tick - wait->round <= 1;
}

/* The thread that conducts a kernel's collective waits with no team, and could not name who is missing. */
static bool kernel_says_more(const fs_long_wait *wait, const fs_long_wait *waits, int count)
{
    while (wait->team < 0 && count-- > 0)
        if (waits[count].is_on_gpu && waits[count].team >= 0)
            return true;
    return false;
}

static bool still_waits(const fs_long_wait *waits, int count)
{
    while (count-- > 0)
        if (waits[count].first == vigil.late.first && waits[count].team == vigil.late.team)
            return true;
    return false;
}

static void inquire(const fs_long_wait *wait, bool is_fatal)
{
    inquiry *q = &vigil.inquiries[FS_LATE];
    if (q->roll)
        return;
    vigil.late = *wait, vigil.is_fatal = is_fatal;
    q->roll = fs_query_start(wait->team, FS_LATE), q->called = fs_tick;
}

static void judge_lateness(const fs_long_wait *waits, int count)
{
    inquiry *q = &vigil.inquiries[FS_LATE];
    const fs_settings *s = &fs_rt.settings;
    const uint32_t told = is_after(q->suppressed, q->called) ? q->suppressed : q->called, delay = stagger();
    bool collective_is_due = false;
    if (q->roll && fs_query_is_over(q->roll)) {
        if (vigil.is_fatal || still_waits(waits, count))
            report_late(q->roll);
        end_inquiry(q);
    }
    for (const fs_long_wait *wait = waits; wait < waits + count; wait++) {
        if (!is_collective_and_heard(wait) || kernel_says_more(wait, waits, count))
            continue;
        const bool is_fatal =
            has_outlasted(wait, s->timeout_ms, delay) && !is_recent(q->suppressed, HUSH_ROUNDS);
        const bool warns = has_outlasted(wait, s->warning_ms, delay) && is_after(wait->first, told);
        const bool answers = is_after(vigil.asked, told) && is_after(fs_tick, vigil.asked + delay) &&
                             is_recent(vigil.asked, HUSH_ROUNDS);
        collective_is_due |= s->timeout_ms && fs_age_of(wait) + QUICK_ROUNDS > s->timeout_ms / FS_TICK_MS;
        if (is_fatal || warns || answers)
            inquire(wait, is_fatal);
    }
    /* A collective's report says more, and the program's own wait more than the network's. */
    for (const fs_long_wait *wait = waits; wait < waits + count && !collective_is_due; wait++) {
        const uint32_t its_delay = delay + (wait->owner || wait->is_on_gpu ? 0 : QUICK_ROUNDS);
        const bool is_fatal = !wait->is_test && has_outlasted(wait, s->timeout_ms, its_delay) &&
                              !is_recent(q->suppressed, HUSH_ROUNDS);
        /* A wait that began just before the last roll call was too young to show in it. */
        const bool warns = has_outlasted(wait, s->warning_ms, its_delay + QUICK_ROUNDS) &&
                           (!told || is_after(wait->first + QUICK_ROUNDS, told));
        if (!wait->is_collective && (is_fatal || warns))
            inquire(wait, is_fatal);
    }
}

/* Within a node no member gets through a collective before all have come. sequence_check.c has the host's
 * case. */
static void judge_kernels_collective(const fs_long_wait *wait)
{
    const fs_team *team = &fs_host_view.teams[wait->team];
    for (int rank = 0; rank < team->head.size && !team->head.spans; rank++) {
        const fs_peer_status status = fs_query_of_near(team->members[rank], wait->team);
        if (status.state == FS_LEFT && status.age > FS_FRESH_TICKS + 2)
            fs_sequence_blame_exit(wait->call, fs_pe_of_local_index(team->members[rank]));
    }
}

static bool has_lasted(uint32_t rounds, uint64_t ms)
{
    return ms && rounds > ms / FS_TICK_MS;
}

/* For what may be no fault at all: it takes the time-out to end the job, and warns once. */
static void doubt(uint32_t rounds, int culprit, const char *text)
{
    if (has_lasted(rounds, fs_rt.settings.timeout_ms))
        fs_fatal_late(watching, culprit, "FARSIDE_TIMEOUT has run out. %s", text);
    if (has_lasted(rounds, fs_rt.settings.warning_ms) && !vigil.has_warned_of_exit) {
        fs_log(FS_LOG_WARN, watching, "Warning: %s", text);
        vigil.has_warned_of_exit = true;
    }
}

static void judge_silence(const fs_status_query *roll)
{
    fs_error text = {"Some PEs have exited."};
    const int culprit =
        name_members(roll, FS_TEAM_WORLD, FS_SILENT, " Not answering, as if stopped: ", &text);
    vigil.silent_since = culprit < 0 ? 0 : vigil.silent_since ? vigil.silent_since : fs_tick;
    if (culprit >= 0)
        doubt(fs_tick - vigil.silent_since, culprit, text.text);
}

/* `spread` is the rounds that the answers took beyond the usual. */
static void judge_world(const fs_status_query *roll, uint32_t spread)
{
    fs_error text;
    uint32_t youngest = UINT32_MAX;
    bool some_wait = false, is_sure = true;
    for (int pe = 0; pe < fs_host_view.n_pes; pe++) {
        const fs_peer_status status = fs_query_result(roll, pe);
        youngest = status.age < youngest ? status.age : youngest;
        some_wait |= status.state != FS_LEFT, is_sure &= status.state != FS_PERHAPS_WAITING;
    }
    if (!some_wait || youngest < HOPELESS_ROUNDS + spread)
        return;
    fs_error_format(&text, "All the PEs that remain are waiting, and so %s for ever. Exited: ",
                    is_sure ? "would" : "may");
    int culprit = name_members(roll, FS_TEAM_WORLD, FS_LEFT, "", &text);
    if (fs_rt.control_block->left_at) {
        fs_error_append(&text, culprit < 0 ? "%s." : " Also %s.", fs_pe_name(fs_host_view.pe).text);
        culprit = fs_host_view.pe;
    }
    fs_error_append(&text, " Find why, or have all PEs call finalize.");
    if (is_sure)
        fs_fatal_stuck(watching, culprit, "%s", text.text);
    doubt(youngest, culprit, text.text);
}

static void judge_hope(const fs_long_wait *waits, int count)
{
    inquiry *q = &vigil.inquiries[FS_DEADLOCKED];
    if (!fs_rt.node->some_have_left)
        return;
    for (int i = 0; i < count; i++)
        if (waits[i].team >= 0 && waits[i].is_on_gpu)
            judge_kernels_collective(&waits[i]);
    if (q->roll && fs_query_is_over(q->roll)) {
        judge_silence(q->roll);
        judge_world(q->roll, fs_tick - q->called > QUICK_ROUNDS ? fs_tick - q->called - QUICK_ROUNDS : 0);
        end_inquiry(q);
    }
    if (!q->roll && fs_query_of_near(fs_host_view.pe, FS_TEAM_WORLD).age >= HOPELESS_ROUNDS + stagger() &&
        !fs_rt.control_block->has_torn_down && !is_recent(q->called, REPEAT_ROUNDS) &&
        !is_recent(q->suppressed, 2 * REPEAT_ROUNDS))
        q->roll = fs_query_start(-1, FS_DEADLOCKED), q->called = fs_tick;
}

void fs_hang_check(bool is_asked)
{
    fs_long_wait waits[FS_MOST_WAITS];
    fs_waits_read_kernels(fs_tick - 1);
    vigil.idle_rounds = fs_host_view.networked && fs_waits_watch_network() ? 0 : vigil.idle_rounds + 1;
    /* A PE that waits at exit for the others is not late. */
    const int count = fs_rt.control_block->left_at ? 0 : fs_waits_list(waits, FS_FRESH_TICKS);
    fs_query_publish(waits, count, vigil.idle_rounds);
    fs_query_answer();
    heed_hush(FS_LATE), heed_hush(FS_DEADLOCKED);
    if (is_asked && fs_waits_report("Has been waiting", FS_FRESH_TICKS, "") == 0)
        fs_log(FS_LOG_WARN, "SIGUSR2", "This PE is in no wait of Farside's.");
    if (is_asked)
        vigil.asked = fs_tick;
    judge_lateness(waits, count);
    judge_hope(waits, count);
}

void fs_hang_close(void)
{
    fs_query_close();
    fs_waits_forget();
    memset(&vigil, 0, sizeof vigil);
}
