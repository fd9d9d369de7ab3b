/* A wake word: a counter to sleep on until it changes. */
#include "test/sim/model/machine.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define UNSEEN __attribute__((no_sanitize("thread"), noinline))

UNSEEN uint32_t model_wake_word_read(const model_wake_word *wake_word)
{
    return __atomic_load_n(&wake_word->word, __ATOMIC_SEQ_CST) & ~1U;
}

UNSEEN void model_wake(model_wake_word *wake_word)
{
    if (__atomic_fetch_add(&wake_word->word, 2, __ATOMIC_SEQ_CST) & 1) {
        __atomic_fetch_and(&wake_word->word, ~1U, __ATOMIC_SEQ_CST);
        syscall(SYS_futex, &wake_word->word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    }
}

UNSEEN bool model_wake_word_wait(model_wake_word *wake_word, uint32_t wakes, long microseconds)
{
    const struct timespec limit = {microseconds / 1000000, microseconds % 1000000 * 1000};
    if (model_wake_word_read(wake_word) != wakes)
        return true;
    __atomic_fetch_or(&wake_word->word, 1, __ATOMIC_SEQ_CST);
    return syscall(SYS_futex, &wake_word->word, FUTEX_WAIT_PRIVATE, wakes | 1, &limit, NULL, 0) == 0 ||
           errno != ETIMEDOUT;
}
