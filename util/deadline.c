/* The time limits of start-up's waits, and their messages. */
#include "util/deadline.h"
#include "util/clock.h"

#include <stdio.h>
#include <string.h>

enum { MOST_NAMED = 4, LONGEST_STEP_MS = 500 };

/* Returns the time waited. A long gap between two checks means that the process was suspended, and does not
 * count. */
static uint64_t count_time(fs_deadline *self, uint64_t began)
{
    if (self->began != began)
        self->began = self->last_check = began, self->waited_ms = 0;
    const uint64_t step_ms = (fs_clock_ns() - self->last_check) / 1000000;
    self->last_check += step_ms * 1000000;
    return self->waited_ms += step_ms < LONGEST_STEP_MS ? step_ms : LONGEST_STEP_MS;
}

fs_deadline_step fs_deadline_check(fs_deadline *self, uint64_t began)
{
    if (!self)
        return FS_DEADLINE_WAIT;
    if (self->should_give_up && self->should_give_up())
        return FS_DEADLINE_GIVE_UP;
    const uint64_t waited_ms = count_time(self, began);
    if (fs_deadline_expires(self, waited_ms)) {
        self->has_run_out = true;
        return FS_DEADLINE_GIVE_UP;
    }
    if ((self->was_asked = self->is_asked && self->is_asked()))
        return FS_DEADLINE_WARN;
    if (self->has_warned || !fs_deadline_warns(self, waited_ms))
        return FS_DEADLINE_WAIT;
    self->has_warned = true;
    return FS_DEADLINE_WARN;
}

void fs_pe_list_add(fs_pe_list *list, int pe, const char *host)
{
    static const char more[] = " and ";
    char *end = list->text + strlen(list->text);
    if (++list->count > MOST_NAMED + 1)
        end = strstr(list->text, more);
    const size_t room = sizeof list->text - (size_t)(end - list->text);
    if (list->count > MOST_NAMED)
        snprintf(end, room, "%s%d more", more, list->count - MOST_NAMED);
    else
        snprintf(end, room, "%sPE %d%s%.64s%s", list->count > 1 ? ", " : "", pe, *host ? " (" : "", host,
                 *host ? ")" : "");
}

void fs_deadline_describe(fs_deadline_step step, uint64_t waited_ms, const char *absent, fs_error *text)
{
    fs_error_format(text,
                    "%s after %g s (%s). Not arrived: %s. Check that every PE has started, makes this call "
                    "and is not stopped.",
                    step == FS_DEADLINE_WARN ? "Still waiting" : "Timed out", (double)waited_ms / 1000,
                    step == FS_DEADLINE_WARN ? "FARSIDE_WARN_AFTER" : "FARSIDE_TIMEOUT", absent);
}

int fs_deadline_report(const fs_deadline *self, fs_deadline_step step, const char *absent, fs_error *error)
{
    fs_error warning;
    if (step == FS_DEADLINE_WAIT)
        return 0;
    if (step == FS_DEADLINE_GIVE_UP) {
        fs_deadline_describe(step, self->timeout_ms, absent, error);
        return -1;
    }
    if (self->was_asked)
        fs_error_format(&warning, "Has been waiting for %.1f s. Not arrived: %s.",
                        (double)self->waited_ms / 1000, absent);
    else
        fs_deadline_describe(step, self->warning_ms, absent, &warning);
    self->warn(self->context, warning.text);
    return 0;
}
