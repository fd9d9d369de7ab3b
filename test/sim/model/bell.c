/* A wake word: a counter to sleep on until it changes. */
#include "test/sim/model/machine.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define UNSEEN __attribute__((no_sanitize("thread"), noinline))

UNSEEN uint32_t model_bell_read(const model_bell *bell)
{
    return __atomic_load_n(&bell->word, __ATOMIC_SEQ_CST) & ~1U;
}

UNSEEN void model_bell_ring(model_bell *bell)
{
    if (__atomic_fetch_add(&bell->word, 2, __ATOMIC_SEQ_CST) & 1) {
        __atomic_fetch_and(&bell->word, ~1U, __ATOMIC_SEQ_CST);
        syscall(SYS_futex, &bell->word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    }
}

UNSEEN bool model_bell_wait(model_bell *bell, uint32_t rings, long microseconds)
{
    const struct timespec limit = {microseconds / 1000000, microseconds % 1000000 * 1000};
    if (model_bell_read(bell) != rings)
        return true;
    __atomic_fetch_or(&bell->word, 1, __ATOMIC_SEQ_CST);
    return syscall(SYS_futex, &bell->word, FUTEX_WAIT_PRIVATE, rings | 1, &limit, NULL, 0) == 0 ||
           errno != ETIMEDOUT;
}
