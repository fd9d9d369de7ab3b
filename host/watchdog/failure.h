/* Ends a job that has failed, on every PE, with one message. */
#ifndef FS_HOST_WATCHDOG_FAILURE_H
#define FS_HOST_WATCHDOG_FAILURE_H

#include "host/core/state.h"

#pragma GCC visibility push(hidden)

__attribute__((format(printf, 2, 3))) _Noreturn void fs_fatal(const char *call, const char *format, ...);
/* For a PE that is lost or late, which is `culprit` if that is not -1. Each PE adds what it was waiting for.
 */
__attribute__((format(printf, 3, 4))) _Noreturn void fs_fatal_stuck(const char *call, int culprit,
                                                                    const char *format, ...);
/* Likewise, for a time-out. */
__attribute__((format(printf, 3, 4))) _Noreturn void fs_fatal_late(const char *call, int culprit,
                                                                   const char *format, ...);
_Noreturn void fs_failure_abort(const char *call, const char *reason);
/* For what all PEs have found out at once: one of them says it. */
__attribute__((format(printf, 2, 3))) _Noreturn void fs_fatal_together(const char *call, const char *format,
                                                                       ...);
/* Likewise, where the caller knows which. The others say it too if that one has not within 2 s. */
_Noreturn void fs_fatal_deferring(const char *call, bool speaks, const fs_error *error);
void *fs_allocate(const char *call, size_t count, size_t size); /* zeroed; running out ends the job */
void fs_failure_adopt(uint32_t abort_status);                   /* a far PE's */
void fs_end_if_over(void);
void fs_end_if_failed(void);       /* but not for a global exit */
void fs_end_even_in_handler(void); /* for a wait, which an exit handler could never finish */
bool fs_in_job(void);              /* not before init, nor in a forked child */
bool fs_has_abort_status(void);
bool fs_is_ending(void);

/* A verdict is these flags, an exit status, and above them 1 + the PE at fault. */
enum {
    FS_ABORT_STATUS = 0xff,
    FS_ABORT_FAILED = 0x100,
    FS_ABORT_EXIT = 0x200,
    FS_ABORT_STUCK = 0x400, /* each PE says what it was waiting for */
    FS_ABORT_LATE = 0x800,  /* it is stuck by a time-out, and not for a lost PE */
    FS_ABORT_REQUESTED = 0x1000,
    FS_ABORT_PE_SHIFT = 13
};
void fs_failure_open(void);
void fs_failure_close(void);

#pragma GCC visibility pop

#endif
