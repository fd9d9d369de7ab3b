/* How long a wait for other PEs lasts where the PEs cannot yet speak to each other, and what it then says. */
#ifndef FS_UTIL_DEADLINE_H
#define FS_UTIL_DEADLINE_H

#include "util/error.h"

#include <stdbool.h>
#include <stdint.h>

enum { FS_HOST_BYTES = 65 };

/* All the waits of one init share one. Where a pointer to it is NULL, a wait is endless and silent. */
typedef struct fs_deadline {
    uint64_t timeout_ms, warning_ms; /* 0 for never */
    void (*warn)(void *context, const char *text);
    void *context;
    bool (*is_in_vain)(void); /* or NULL; ends a wait as its time-out would */
    bool (*is_asked)(void);   /* or NULL; whether the user wants the warning now */
    bool has_warned, has_run_out, was_asked;
    uint64_t began, last_look, waited_ms; /* of the latest wait */
} fs_deadline;

typedef enum fs_deadline_step { FS_DEADLINE_WAIT, FS_DEADLINE_WARN, FS_DEADLINE_GIVE_UP } fs_deadline_step;

/* What is due in a wait that began at this time of fs_clock_ns. The warning is due only once. */
fs_deadline_step fs_deadline_check(fs_deadline *self, uint64_t began);

/* Reads "PE 2 (host), PE 5 (host) and 9 more". Start from zeroes. */
typedef struct fs_pe_list {
    int count;
    char text[400];
} fs_pe_list;

void fs_pe_list_add(fs_pe_list *list, int pe, const char *host); /* `host` may be "" */

/* The words of a warning or a time-out. */
void fs_deadline_describe(fs_deadline_step step, uint64_t waited_ms, const char *absent, fs_error *text);

/* Warns and returns 0, or fails. */
int fs_deadline_report(const fs_deadline *self, fs_deadline_step step, const char *absent, fs_error *error);

#endif
