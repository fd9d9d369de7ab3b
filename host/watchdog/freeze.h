/* Stops the program's other threads for good. It is async-signal-safe. */
#pragma once

__attribute__((visibility("hidden"))) void fs_freeze_program(void);
