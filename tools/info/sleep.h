/* Waits that sleep. The library's own waits spin, and would take cores from the pairs that are being
 * timed. */
#pragma once

#include <stdint.h>

/* A counter is in the host heap, and starts at 0. */
void fs_info_sleep_until(uint64_t *counter, uint64_t least);
void fs_info_wake(uint64_t *counter, uint64_t increment, int pe);

/* Collective. Each counter serves one barrier only. */
void fs_info_sleeping_barrier(uint64_t *counter);
