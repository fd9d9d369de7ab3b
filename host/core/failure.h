/* Fatal errors and global exit: ends the job on every PE, with one message. */
#ifndef FS_HOST_CORE_FAILURE_H
#define FS_HOST_CORE_FAILURE_H

#include "host/core/job.h"

#pragma GCC visibility push(hidden)

__attribute__((format(printf, 2, 3))) _Noreturn void fs_fatal(const char *call, const char *format, ...);
/* For a peer that is lost or late, which is `culprit` unless that is -1. Each PE also prints what it was
 * waiting for. */
__attribute__((format(printf, 3, 4))) _Noreturn void fs_fatal_stuck(const char *call, int culprit,
                                                                    const char *format, ...);
/* Like fs_fatal_stuck, for a time-out. */
__attribute__((format(printf, 3, 4))) _Noreturn void fs_fatal_late(const char *call, int culprit,
                                                                   const char *format, ...);
_Noreturn void fs_failure_abort(const char *call, const char *reason);
/* For an error that all PEs detect together. Only one of them prints it. */
__attribute__((format(printf, 2, 3))) _Noreturn void fs_fatal_together(const char *call, const char *format,
                                                                       ...);
/* Like fs_fatal_together, but `speaks` selects the PE that prints. The others print too if it has not done so
 * within 2 s. */
_Noreturn void fs_fatal_deferring(const char *call, bool speaks, const fs_error *error);
void *fs_allocate(const char *call, size_t count, size_t size); /* zeroed; running out ends the job */
void fs_failure_adopt(uint32_t abort_status);                   /* takes over a far PE's status */
void fs_end_if_over(void);
void fs_end_if_failed(void);       /* like fs_end_if_over, but ignores a global exit */
void fs_end_even_in_handler(void); /* for waits: one in an exit handler could never finish */
bool fs_in_job(void);              /* false before init, and in a forked child */
bool fs_has_abort_status(void);
bool fs_is_ending(void);

/* An abort status holds an exit status, these flags, and above them 1 + the PE at fault. */
enum {
    FS_ABORT_STATUS = 0xff,
    FS_ABORT_FAILED = 0x100,
    FS_ABORT_EXIT = 0x200,
    FS_ABORT_STUCK = 0x400, /* each PE prints what it was waiting for */
    FS_ABORT_LATE = 0x800,  /* with STUCK: the cause is a time-out, not a lost PE */
    FS_ABORT_REQUESTED = 0x1000,
    FS_ABORT_PE_SHIFT = 13
};
void fs_failure_open(void);
void fs_failure_close(void);

#pragma GCC visibility pop

#endif
