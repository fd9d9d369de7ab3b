/* Decides when a wait warns and when it times out. The watchdog asks for the waits that it finds. Those of
 * start-up, when a PE cannot yet query the others, call fs_deadline_check themselves. */
#pragma once

#include "util/error.h"

#include <stdbool.h>
#include <stdint.h>

enum { FS_HOST_BYTES = 65 };

/* All the waits of a job share one deadline. Given NULL, a wait never times out or warns. */
typedef struct fs_deadline {
    uint64_t timeout_ms, warning_ms; /* 0 for never */
    void (*warn)(void *context, const char *text);
    void *context;
    bool (*should_give_up)(void); /* or NULL; true ends the wait like a time-out */
    bool (*is_asked)(void);       /* or NULL; whether the user wants the warning now */
    bool has_warned, has_run_out, was_asked;
    uint64_t began, last_check, waited_ms; /* of the latest wait */
} fs_deadline;

static inline bool fs_deadline_expires(const fs_deadline *self, uint64_t waited_ms)
{
    return self->timeout_ms && waited_ms >= self->timeout_ms;
}

static inline bool fs_deadline_warns(const fs_deadline *self, uint64_t waited_ms)
{
    return self->warning_ms && waited_ms >= self->warning_ms;
}

typedef enum fs_deadline_step { FS_DEADLINE_WAIT, FS_DEADLINE_WARN, FS_DEADLINE_GIVE_UP } fs_deadline_step;

/* What to do now in a wait that started at `began`, by fs_clock_ns. The timed warning is due only once. */
fs_deadline_step fs_deadline_check(fs_deadline *self, uint64_t began);

/* A list for messages, such as "PE 2 (host), PE 5 (host) and 9 more". Initialise it to zero. */
typedef struct fs_pe_list {
    int count;
    char text[400];
} fs_pe_list;

void fs_pe_list_add(fs_pe_list *list, int pe, const char *host); /* `host` may be "" */

/* Formats the text of a warning or a time-out. */
void fs_deadline_describe(fs_deadline_step step, uint64_t waited_ms, const char *absent, fs_error *text);

/* Prints any warning and returns 0, or for FS_DEADLINE_GIVE_UP fills in the error and returns -1. */
int fs_deadline_report(const fs_deadline *self, fs_deadline_step step, const char *absent, fs_error *error);
