/* The time limits of start-up's waits, and their messages. */
#include "util/deadline.h"
#include "util/clock.h"

#include <stdio.h>
#include <string.h>

enum { MOST_NAMED = 4, LONGEST_STEP_MS = 500 };

/* A long step between two looks is a suspension, which does not count. */
static uint64_t count_time(fs_patience *self, uint64_t began)
{
    if (self->began != began)
        self->began = self->last_look = began, self->waited_ms = 0;
    const uint64_t step_ms = (fs_clock_ns() - self->last_look) / 1000000;
    self->last_look += step_ms * 1000000;
    return self->waited_ms += step_ms < LONGEST_STEP_MS ? step_ms : LONGEST_STEP_MS;
}

fs_patience_step fs_patience_check(fs_patience *self, uint64_t began)
{
    if (!self)
        return FS_PATIENCE_WAIT;
    if (self->is_in_vain && self->is_in_vain())
        return FS_PATIENCE_GIVE_UP;
    const uint64_t waited_ms = count_time(self, began);
    if (self->timeout_ms && waited_ms >= self->timeout_ms) {
        self->has_run_out = true;
        return FS_PATIENCE_GIVE_UP;
    }
    if ((self->was_asked = self->is_asked && self->is_asked()))
        return FS_PATIENCE_WARN;
    if (self->has_warned || !self->warning_ms || waited_ms < self->warning_ms)
        return FS_PATIENCE_WAIT;
    self->has_warned = true;
    return FS_PATIENCE_WARN;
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

void fs_patience_describe(fs_patience_step step, uint64_t waited_ms, const char *absent, fs_error *text)
{
    fs_error_format(text,
                    "%s after %g s (%s). Not arrived: %s. Check that every PE has started, makes this call "
                    "and is not stopped.",
                    step == FS_PATIENCE_WARN ? "Still waiting" : "Timed out", (double)waited_ms / 1000,
                    step == FS_PATIENCE_WARN ? "FARSIDE_WARN_AFTER" : "FARSIDE_TIMEOUT", absent);
}

int fs_patience_report(const fs_patience *self, fs_patience_step step, const char *absent, fs_error *error)
{
    fs_error warning;
    if (step == FS_PATIENCE_GIVE_UP) {
        fs_patience_describe(step, self->timeout_ms, absent, error);
        return -1;
    }
    if (self->was_asked)
        fs_error_format(&warning, "Has been waiting for %.1f s. Not arrived: %s.",
                        (double)self->waited_ms / 1000, absent);
    else
        fs_patience_describe(step, self->warning_ms, absent, &warning);
    self->warn(self->context, warning.text);
    return 0;
}
