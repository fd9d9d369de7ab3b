/* Waits for an exchange in ticks. Each tick scans this host for PEs that have exited. The PEs are queried for
 * their arrival only when a warning or a time-out is due. */
#include "bootstrap/arrival_check.h"
#include "bootstrap/siblings.h"
#include "util/clock.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    TICK_MS = 200,
    /* How many ticks a PE must be missing before it is reported. It may have exited just after the exchange
     * finished. In the first exchange, the launcher may also still be starting PEs. */
    CONFIRM_TICKS = 2,
    FIRST_EXCHANGE_CONFIRM_TICKS = 5,
    LATEST_ANNOUNCE_MS = 5000,
    MOST_READS_A_TICK = 1024 /* of a process's entry in /proc, by all PEs of a host */
};

/* A scan reads /proc for every PE of the host. On a crowded host each PE scans only once in `ticks` ticks, or
 * the scans would starve the PEs that are still starting. */
typedef struct scan_schedule {
    int ticks, turn;
} scan_schedule;

static bool is_local(fs_bootstrap *self, const fs_arrival_calls *calls, int pe)
{
    const fs_version_check *all = self->versions;
    if (!all)
        return calls->rank_if_local(self, pe) >= 0;
    return all[self->rank].process_space && all[pe].process_space == all[self->rank].process_space;
}

static scan_schedule make_scan_schedule(fs_bootstrap *self, const fs_arrival_calls *calls)
{
    int64_t here = 0, before = 0;
    for (int pe = 0; pe < self->size; pe++)
        if (is_local(self, calls, pe))
            here++, before += pe < self->rank;
    const int ticks = (int)(1 + here * here / MOST_READS_A_TICK);
    return (scan_schedule){ticks, (int)(before % ticks)};
}

/* Lists the PEs of this host that have exited. Returns false if that cannot be known right now. */
static bool list_ended(fs_bootstrap *self, const fs_arrival_calls *calls, fs_pe_list *ended)
{
    const fs_version_check *all = self->versions;
    if (all) {
        for (int pe = 0; pe < self->size; pe++)
            if (is_local(self, calls, pe) && fs_siblings_has_ended((int)all[pe].process))
                fs_pe_list_add(ended, pe, all[pe].host);
        return true;
    }
    char host[FS_HOST_BYTES] = "";
    fs_siblings siblings;
    gethostname(host, sizeof host - 1);
    fs_siblings_find(&siblings);
    for (int pe = 0; siblings.is_complete && pe < self->size; pe++) {
        const int rank = calls->rank_if_local(self, pe);
        if (rank >= 0 && !fs_siblings_include(&siblings, rank))
            fs_pe_list_add(ended, pe, host);
    }
    return siblings.is_complete;
}

static int report_ended(const fs_pe_list *ended, fs_error *error)
{
    return fs_error_set(error,
                        "%s ended before finishing this call, which every PE must make. Look for the cause "
                        "in the output.",
                        ended->text);
}

int fs_arrival_blame(fs_bootstrap *self, const fs_arrival_calls *calls, fs_error *error)
{
    fs_pe_list ended = {0};
    list_ended(self, calls, &ended);
    return ended.count ? report_ended(&ended, error) : 0;
}

/* Marks stopped PEs as absent. One that stopped after it announced itself looks present to the launcher. */
static void mark_stopped(fs_bootstrap *self, const fs_arrival_calls *calls, fs_arrival_entry *entries,
                         int count)
{
    const fs_version_check *all = self->versions;
    fs_siblings siblings = {0};
    if (!all)
        fs_siblings_find(&siblings);
    for (fs_arrival_entry *entry = entries; entry < entries + count; entry++) {
        int process = all && is_local(self, calls, entry->pe) ? (int)all[entry->pe].process : 0;
        const int rank = siblings.count ? calls->rank_if_local(self, entry->pe) : -1;
        for (int i = 0; i < siblings.count; i++)
            if (siblings.ranks[i] == rank)
                process = siblings.processes[i];
        if (process && fs_siblings_is_stopped(process)) {
            entry->answer = FS_ARRIVAL_ABSENT;
            gethostname(entry->host, sizeof entry->host - 1);
        }
    }
}

/* Warns or fails, naming the absent PEs. Of the PEs that would print the same warning, only the first
 * does. */
static int report(fs_bootstrap *self, const fs_arrival_calls *calls, fs_deadline_step step, fs_error *error)
{
    fs_arrival_entry entries[FS_ARRIVAL_MOST];
    const int first = self->size > FS_ARRIVAL_MOST ? self->rank / FS_ARRIVAL_BLOCK * FS_ARRIVAL_BLOCK : 0;
    const int count = self->size > FS_ARRIVAL_MOST ? FS_ARRIVAL_MOST : self->size;
    for (int i = 0; i < count; i++)
        entries[i] = (fs_arrival_entry){.pe = (first + i) % self->size};
    calls->query(self, entries, count);
    mark_stopped(self, calls, entries, count);

    fs_pe_list absent = {0};
    bool is_first = true, all_are_known = count == self->size;
    for (int i = 0; i < count; i++) {
        const fs_arrival_entry *entry = &entries[i];
        if (entry->pe == self->rank)
            continue;
        if (entry->answer == FS_ARRIVAL_ABSENT)
            fs_pe_list_add(&absent, entry->pe, self->versions ? self->versions[entry->pe].host : entry->host);
        is_first &= entry->answer != FS_ARRIVAL_PRESENT || first + i > self->rank;
        all_are_known &= entry->answer != FS_ARRIVAL_UNKNOWN;
    }
    if (step == FS_DEADLINE_WARN && (!is_first || (!absent.count && first > 0)))
        return 0;
    return fs_deadline_report(self->timeouts, step,
                              absent.count    ? absent.text
                              : all_are_known ? "the launcher's answer, or a PE that stopped in this call"
                                              : "a PE that this one cannot see",
                              error);
}

/* How long a PE waits before it announces itself: well before another PE would report it absent, but long
 * enough that a merely slow start does not pay for it. */
static uint64_t announce_after_ms(const fs_deadline *timeouts)
{
    uint64_t ms = timeouts ? LATEST_ANNOUNCE_MS : UINT64_MAX;
    if (timeouts && timeouts->timeout_ms && timeouts->timeout_ms / 4 < ms)
        ms = timeouts->timeout_ms / 4;
    if (timeouts && timeouts->warning_ms && timeouts->warning_ms / 4 < ms)
        ms = timeouts->warning_ms / 4;
    return ms;
}

int fs_arrival_await(fs_bootstrap *self, const fs_arrival_calls *calls, fs_error *error)
{
    const uint64_t began = fs_clock_ns(), early_ms = announce_after_ms(self->timeouts);
    bool has_announced = !calls->announce;
    fs_pe_list suspects = {0};
    scan_schedule scans = {0};
    int ticks = 0, state;
    bool saw_ended = false; /* the last scan found PEs missing */
    for (int ms = early_ms < TICK_MS ? (int)early_ms : TICK_MS; !(state = calls->wait(self, ms, error));
         ms = TICK_MS) {
        if (!has_announced && (fs_clock_ns() - began) / 1000000 >= early_ms) {
            calls->announce(self);
            has_announced = true;
        }
        if (!scans.ticks)
            scans = make_scan_schedule(self, calls);
        scans.turn = (scans.turn + 1) % scans.ticks;
        fs_pe_list ended = {0};
        const bool is_known = (scans.turn == 0 || saw_ended) && list_ended(self, calls, &ended);
        saw_ended = ended.count > 0;
        /* Keep the first suspects: more may exit because of them. If there are fewer now, they had not
         * started yet. */
        if (is_known && (!ticks || ended.count < suspects.count))
            suspects = ended, ticks = 0;
        ticks += ended.count > 0;
        if (ticks >= (self->versions ? CONFIRM_TICKS : FIRST_EXCHANGE_CONFIRM_TICKS))
            return report_ended(&suspects, error);
        const fs_deadline_step step = fs_deadline_check(self->timeouts, began);
        if (step != FS_DEADLINE_WAIT && report(self, calls, step, error))
            return -1;
    }
    return state < 0 ? -1 : 0;
}

int fs_arrival_await_launcher(fs_async_call *async_call, fs_deadline *timeouts, fs_error *error)
{
    for (const uint64_t began = fs_clock_ns(); !fs_async_call_wait(async_call, TICK_MS);) {
        const fs_deadline_step step = fs_deadline_check(timeouts, began);
        if (step == FS_DEADLINE_WAIT)
            continue;
        char host[FS_HOST_BYTES] = "";
        fs_pe_list stopped = {0};
        fs_siblings siblings;
        gethostname(host, sizeof host - 1);
        fs_siblings_find(&siblings);
        for (int i = 0; i < siblings.count; i++)
            if (fs_siblings_is_stopped(siblings.processes[i]))
                fs_pe_list_add(&stopped, siblings.ranks[i], host);
        if (fs_deadline_report(timeouts, step, stopped.count ? stopped.text : "the launcher's answer", error))
            return -1;
    }
    return 0;
}
