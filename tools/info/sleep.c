/* Sleeps on a futex on the counter's low half, which a PE that maps the counter can wake. A remote PE cannot,
 * so in a job with a network the sleeper polls. */
#include "tools/info/sleep.h"

#include <linux/futex.h>
#include <shmemx.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Dozens of PEs that all polled would fill a small host. */
enum { FIRST_SLEEP_NS = 20000, LONGEST_POLL_NS = 1000000, LONG_SLEEP_NS = 200000000 };

void fs_info_sleep_until(uint64_t *counter, uint64_t least)
{
    const bool polls = shmem_team_n_pes(SHMEM_TEAM_SHARED) < shmem_n_pes();
    struct timespec sleep_time = {.tv_nsec = polls ? FIRST_SLEEP_NS : LONG_SLEEP_NS};
    for (uint64_t seen; (seen = shmem_signal_fetch(counter)) < least;) {
        syscall(SYS_futex, counter, FUTEX_WAIT, (uint32_t)seen, &sleep_time, NULL, 0);
        if (sleep_time.tv_nsec < LONGEST_POLL_NS)
            sleep_time.tv_nsec += sleep_time.tv_nsec / 4;
    }
}

void fs_info_wake(uint64_t *counter, uint64_t increment, int pe)
{
    uint64_t *mapped = shmem_ptr(counter, pe);
    shmemx_signal_op(counter, increment, SHMEM_SIGNAL_ADD, pe);
    if (mapped)
        syscall(SYS_futex, mapped, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void fs_info_sleeping_barrier(uint64_t *counter)
{
    const int pes = shmem_n_pes();
    fs_info_wake(counter, 1, 0);
    fs_info_sleep_until(counter, (uint64_t)pes);
    for (int pe = 1; pe < pes && shmem_my_pe() == 0; pe++)
        fs_info_wake(counter, (uint64_t)pes, pe);
}
