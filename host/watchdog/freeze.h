/* Stops the program's other threads for good. It is async-signal-safe. */
#ifndef FS_HOST_WATCHDOG_FREEZE_H
#define FS_HOST_WATCHDOG_FREEZE_H

__attribute__((visibility("hidden"))) void fs_freeze_program(void);

#endif
