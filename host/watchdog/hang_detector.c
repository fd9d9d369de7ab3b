/* Checks this PE's long waits for a hang, once per tick. Two kinds of hang start a status query:
 *
 *   late        a wait has outlasted FARSIDE_TIMEOUT or _WARN_AFTER, or SIGUSR2 came: who is missing?
 *   deadlocked  some PE has exited: are all the others waiting, so that none can end another's wait?
 *
 * Many PEs notice the same hang at once. So a query suppresses the queries of the PEs that it reaches, and
 * if two PEs query at once, the higher one gives up. */
#include "host/watchdog/hang_detector.h"
#include "device/team.h"
#include "host/core/failure.h"
#include "host/core/locality.h"
#include "host/core/log.h"
#include "host/core/long_waits.h"
#include "host/core/platform.h"
#include "host/watchdog/sequence_check.h"
#include "host/watchdog/status_query.h"
#include "host/watchdog/watchdog.h"

enum {
    /* Waits and exits this old must have overlapped in time, even with stale records and answers that were
     * taken at different times. */
    DEADLOCK_TICKS = 7,
    QUICK_TICKS = 3, /* the most by which those times may differ */
    REPEAT_TICKS = 4,
    SUPPRESS_TICKS = 15,
    MOST_NAMES = 8
};

static const char call_name[] = "watching the job";

typedef struct query_state {
    fs_status_query *query;
    uint32_t started, suppressed; /* ticks, or 0 */
} query_state;

static struct {
    query_state queries[FS_HANG_KINDS];
    fs_long_wait late;
    bool is_fatal;
    bool has_warned_of_exit;
    bool has_reported_late; /* this PE or another has */
    uint32_t idle_ticks;    /* since the program last had data in transit */
    uint32_t silent_since;  /* the tick since which a PE has ignored deadlock queries, or 0 */
    uint32_t asked;         /* the tick of the last SIGUSR2 */
} detector;

static bool is_after(uint32_t tick, uint32_t other)
{
    return (int32_t)(tick - other) > 0;
}

static bool is_recent(uint32_t tick, uint32_t ticks)
{
    return tick && fs_tick - tick < ticks;
}

/* This PE's delay in ticks before it starts a query. In a large job, each tick lets eight times as many PEs
 * start one, in case none has yet. */
static uint32_t stagger(void)
{
    uint32_t ticks = 0;
    for (uint32_t position = (uint32_t)fs_host_view.pe * 0x9e3779b1U % (uint32_t)fs_host_view.n_pes;
         fs_host_view.networked && position >= 8; position /= 8)
        ticks++;
    return ticks;
}

static void end_query(query_state *q)
{
    fs_query_free(q->query);
    q->query = NULL;
}

static void apply_suppression(fs_hang_kind kind)
{
    query_state *q = &detector.queries[kind];
    const uint32_t by = atomic_exchange(&fs_rt.control_block->suppressed_by[kind], 0);
    if (!by || (q->query && (int)by - 1 > fs_host_view.pe))
        return;
    q->suppressed = fs_tick;
    detector.has_reported_late |= kind == FS_LATE;
    end_query(q);
}

/* A wait covers only part of its first tick. */
static bool has_outlasted(const fs_long_wait *wait, uint64_t ms, uint32_t more_ticks)
{
    return ms && fs_age_of(wait) > (ms + FS_TICK_MS - 1) / FS_TICK_MS + more_ticks;
}

/* Adds a sentence for the members in this state. Returns the first of them, or -1. */
static int name_members(const fs_status_query *query, int team, fs_state state, const char *heading,
                        fs_error *text)
{
    const fs_team *slot = &fs_host_view.teams[team];
    int count = 0, first = -1;
    for (int rank = 0; rank < slot->rank_map.size; rank++) {
        const int pe = fs_rank_map_pe(slot->rank_map, team, rank);
        if (pe == fs_host_view.pe || fs_query_result(query, pe).state != state)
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

static bool some_pe_may_work(const fs_status_query *query)
{
    for (int pe = 0; pe < fs_host_view.n_pes; pe++) {
        const fs_state state = fs_query_result(query, pe).state;
        if (state == FS_RUNNING || state == FS_PERHAPS_WAITING)
            return true;
    }
    return false;
}

/* A wait for a value may be long in a healthy job, so while some PE is working only the first such wait is
 * reported. */
static void report_late(const fs_status_query *query)
{
    static const struct {
        fs_state state;
        const char *heading;
    } absences[] = {{FS_SILENT, " Not answering, as if stopped: "},
                    {FS_LEFT, " Exited: "},
                    {FS_RUNNING, " Not arrived: "},
                    {FS_PERHAPS_WAITING, " Not arrived, and polling or waiting on some thread: "},
                    {FS_WAITING, " Not arrived, and in another wait: "},
                    {FS_NOT_ASKED, " Not asked, since that was up to a PE that does not answer: "}};
    const fs_long_wait *wait = &detector.late;
    fs_error text;
    int culprit = -1;
    const bool is_collective = wait->team >= 0; /* and its members are known */
    const bool is_stalled = !is_collective && !some_pe_may_work(query);
    if (!wait->is_collective && !is_stalled && !detector.is_fatal && detector.has_reported_late)
        return;
    detector.has_reported_late = true;
    fs_waits_describe(wait, &text);
    /* Any PE could end any other kind of wait, so list only those that cannot: the silent and the exited. */
    for (size_t i = 0; i < (is_collective ? sizeof absences / sizeof *absences : 2); i++) {
        const int first = name_members(query, is_collective ? wait->team : FS_TEAM_WORLD, absences[i].state,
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
    if (detector.is_fatal)
        fs_fatal_late(wait->call, culprit < 0 ? wait->pe : culprit,
                      "FARSIDE_TIMEOUT has run out. Was waiting%s", text.text);
    fs_log(FS_LOG_WARN, wait->call, "Warning: has been waiting%s It goes on waiting%s.", text.text,
           fs_rt.settings.timeout_ms ? "" : "; FARSIDE_TIMEOUT would end the job");
}

static bool is_fresh_collective(const fs_long_wait *wait)
{
    return wait->is_collective && fs_tick - wait->tick <= 1;
}

/* The host thread that runs the network part of a kernel's collective waits with no team, so only the
 * kernel's wait can name who is missing. */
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
        if (waits[count].first == detector.late.first && waits[count].team == detector.late.team)
            return true;
    return false;
}

static void start_late_query(const fs_long_wait *wait, bool is_fatal)
{
    query_state *q = &detector.queries[FS_LATE];
    if (q->query)
        return;
    detector.late = *wait, detector.is_fatal = is_fatal;
    q->query = fs_query_start(wait->team, FS_LATE), q->started = fs_tick;
}

static void check_late(const fs_long_wait *waits, int count)
{
    query_state *q = &detector.queries[FS_LATE];
    const fs_settings *s = &fs_rt.settings;
    const uint32_t last_query = is_after(q->suppressed, q->started) ? q->suppressed : q->started,
                   delay = stagger();
    bool collective_is_due = false;
    if (q->query && fs_query_is_over(q->query)) {
        if (detector.is_fatal || still_waits(waits, count))
            report_late(q->query);
        end_query(q);
    }
    for (const fs_long_wait *wait = waits; wait < waits + count; wait++) {
        if (!is_fresh_collective(wait) || kernel_says_more(wait, waits, count))
            continue;
        const bool is_fatal =
            has_outlasted(wait, s->timeout_ms, delay) && !is_recent(q->suppressed, SUPPRESS_TICKS);
        const bool warns = has_outlasted(wait, s->warning_ms, delay) && is_after(wait->first, last_query);
        const bool is_requested = is_after(detector.asked, last_query) &&
                                  is_after(fs_tick, detector.asked + delay) &&
                                  is_recent(detector.asked, SUPPRESS_TICKS);
        collective_is_due |= s->timeout_ms && fs_age_of(wait) + QUICK_TICKS > s->timeout_ms / FS_TICK_MS;
        if (is_fatal || warns || is_requested)
            start_late_query(wait, is_fatal);
    }
    /* Prefer the most informative report: a collective's, then the program's other waits, then the
     * network's. */
    for (const fs_long_wait *wait = waits; wait < waits + count && !collective_is_due; wait++) {
        const uint32_t its_delay = delay + (wait->owner || wait->is_on_gpu ? 0 : QUICK_TICKS);
        const bool is_fatal = !wait->is_test && has_outlasted(wait, s->timeout_ms, its_delay) &&
                              !is_recent(q->suppressed, SUPPRESS_TICKS);
        /* A wait that began just before the last query was too young to show in it. */
        const bool warns = has_outlasted(wait, s->warning_ms, its_delay + QUICK_TICKS) &&
                           (!last_query || is_after(wait->first + QUICK_TICKS, last_query));
        if (!wait->is_collective && (is_fatal || warns))
            start_late_query(wait, is_fatal);
    }
}

/* Within a node, no member can finish a collective before all have arrived, so one that has exited never made
 * the call. sequence_check.c does the same for host collectives. */
static void check_kernel_collective(const fs_long_wait *wait)
{
    const fs_team *team = &fs_host_view.teams[wait->team];
    for (int rank = 0; rank < team->head.size && !team->head.is_multi_node; rank++) {
        const fs_peer_status status = fs_query_of_near(team->members[rank], wait->team);
        if (status.state == FS_LEFT && status.age > FS_FRESH_TICKS + 2)
            fs_sequence_blame_exit(wait->call, fs_pe_of_local_index(team->members[rank]));
    }
}

static bool has_lasted(uint32_t ticks, uint64_t ms)
{
    return ms && ticks > ms / FS_TICK_MS;
}

/* For a state that may be harmless: warns once, and ends the job only after FARSIDE_TIMEOUT. */
static void warn_or_time_out(uint32_t ticks, int culprit, const char *text)
{
    if (has_lasted(ticks, fs_rt.settings.timeout_ms))
        fs_fatal_late(call_name, culprit, "FARSIDE_TIMEOUT has run out. %s", text);
    if (has_lasted(ticks, fs_rt.settings.warning_ms) && !detector.has_warned_of_exit) {
        fs_log(FS_LOG_WARN, call_name, "Warning: %s", text);
        detector.has_warned_of_exit = true;
    }
}

static void check_silent_pes(const fs_status_query *query)
{
    fs_error text = {"Some PEs have exited."};
    const int culprit =
        name_members(query, FS_TEAM_WORLD, FS_SILENT, " Not answering, as if stopped: ", &text);
    detector.silent_since = culprit < 0 ? 0 : detector.silent_since ? detector.silent_since : fs_tick;
    if (culprit >= 0)
        warn_or_time_out(fs_tick - detector.silent_since, culprit, text.text);
}

/* `spread` is the number of ticks that the answers took beyond QUICK_TICKS. */
static void check_all_waiting(const fs_status_query *query, uint32_t spread)
{
    fs_error text;
    uint32_t youngest = UINT32_MAX;
    bool some_wait = false, is_sure = true;
    for (int pe = 0; pe < fs_host_view.n_pes; pe++) {
        const fs_peer_status status = fs_query_result(query, pe);
        youngest = status.age < youngest ? status.age : youngest;
        some_wait |= status.state != FS_LEFT, is_sure &= status.state != FS_PERHAPS_WAITING;
    }
    if (!some_wait || youngest < DEADLOCK_TICKS + spread)
        return;
    fs_error_format(&text, "All the PEs that remain are waiting, and so %s for ever. Exited: ",
                    is_sure ? "would" : "may");
    int culprit = name_members(query, FS_TEAM_WORLD, FS_LEFT, "", &text);
    if (fs_rt.control_block->left_at) {
        fs_error_append(&text, culprit < 0 ? "%s." : " Also %s.", fs_pe_name(fs_host_view.pe).text);
        culprit = fs_host_view.pe;
    }
    fs_error_append(&text, " Find why, or have all PEs call finalize.");
    if (is_sure)
        fs_fatal_stuck(call_name, culprit, "%s", text.text);
    warn_or_time_out(youngest, culprit, text.text);
}

static void check_deadlock(const fs_long_wait *waits, int count)
{
    query_state *q = &detector.queries[FS_DEADLOCKED];
    if (!fs_rt.node->some_have_left)
        return;
    for (int i = 0; i < count; i++)
        if (waits[i].team >= 0 && waits[i].is_on_gpu)
            check_kernel_collective(&waits[i]);
    if (q->query && fs_query_is_over(q->query)) {
        check_silent_pes(q->query);
        check_all_waiting(q->query,
                          fs_tick - q->started > QUICK_TICKS ? fs_tick - q->started - QUICK_TICKS : 0);
        end_query(q);
    }
    if (!q->query && fs_query_of_near(fs_host_view.pe, FS_TEAM_WORLD).age >= DEADLOCK_TICKS + stagger() &&
        !fs_rt.control_block->has_torn_down && !is_recent(q->started, REPEAT_TICKS) &&
        !is_recent(q->suppressed, 2 * REPEAT_TICKS))
        q->query = fs_query_start(-1, FS_DEADLOCKED), q->started = fs_tick;
}

void fs_hang_check(bool is_asked)
{
    fs_long_wait waits[FS_MOST_WAITS];
    fs_waits_read_kernels(fs_tick - 1);
    detector.idle_ticks = fs_host_view.networked && fs_waits_watch_network() ? 0 : detector.idle_ticks + 1;
    /* A PE that waits at exit for the others is not late. */
    const int count = fs_rt.control_block->left_at ? 0 : fs_waits_list(waits, FS_FRESH_TICKS);
    fs_query_publish(waits, count, detector.idle_ticks);
    fs_query_answer();
    apply_suppression(FS_LATE), apply_suppression(FS_DEADLOCKED);
    if (is_asked && fs_waits_report("Has been waiting", FS_FRESH_TICKS, "") == 0)
        fs_log(FS_LOG_WARN, "SIGUSR2", "This PE is in no wait of Farside's.");
    if (is_asked)
        detector.asked = fs_tick;
    check_late(waits, count);
    check_deadlock(waits, count);
}

void fs_hang_close(void)
{
    fs_query_close();
    fs_waits_forget();
    memset(&detector, 0, sizeof detector);
}
