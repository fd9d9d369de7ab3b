/* Distributed locks, as MCS queue locks (Mellor-Crummey and Scott): PEs are served in order, and each waits
 * on its own memory.
 *
 *   a lock:  | tail, on PE 0 only: 1 + the last PE in the queue | node: GRANTED, QUEUED, 1 + the next PE |
 *   set:     swap this PE into the tail; if a PE was there, link this PE into its node and wait for GRANTED
 *   clear:   quiet; empty the tail if it is still this PE, or else wait for the next PE's link and grant it
 *
 * A lock that nobody holds is 0 on all PEs. The atomic that grants or frees it releases the holder's work to
 * the next holder's wait or swap. */
#include "host/core/calls.h"
#include "host/core/failure.h"
#include "host/core/platform.h"
#include "host/core/process.h"

enum { HOME = 0, TAIL = 0, NODE = 1 };
#define GRANTED 0x80000000U
#define QUEUED 0x40000000U
#define NEXT (QUEUED - 1)

_Static_assert(sizeof(long) == 2 * sizeof(uint32_t), "a lock holds two words");

static uint32_t modify(fs_call by, const uint32_t *word, fs_atomic_op op, uint32_t operand, int pe)
{
    const fs_atomic_request r = {op, sizeof *word, true, operand, 0};
    return fs_has_failed() ? 0 : (uint32_t)fs_host_atomic(by, word, r, pe);
}

static bool replace(fs_call by, const uint32_t *word, uint32_t expected, uint32_t value, int pe)
{
    const fs_atomic_request r = {FS_ATOMIC_COMPARE_SWAP, sizeof *word, true, value, expected};
    return !fs_has_failed() && (uint32_t)fs_host_atomic(by, word, r, pe) == expected;
}

static uint32_t await(fs_call by, const uint32_t *word, int cmp, uint32_t wanted)
{
    return (uint32_t)fs_host_wait_until(by, word, FS_TYPE(FS_UNSIGNED, sizeof *word), cmp, wanted);
}

void fs_host_lock_set(fs_call by, void *lock)
{
    fs_job *job = fs_current_job;
    const uint32_t *words = lock;
    const int me = fs_host_my_pe(by);
    if (!replace(by, words + NODE, 0, QUEUED, me))
        fs_fatal(
            job, by.name,
            "This PE already holds or awaits the lock %p, or the lock did not start as 0. Clear it first, "
            "and let one thread of a PE use it at a time.",
            lock);
    const uint32_t last = modify(by, words + TAIL, FS_ATOMIC_SWAP, (uint32_t)me + 1, HOME);
    if (last == 0)
        return;
    if (last > (uint32_t)fs_host_n_pes(by) || last == (uint32_t)me + 1)
        fs_fatal(job, by.name, "The lock %p holds %u on PE %d. Set it to 0 on all PEs before its first use.",
                 lock, last, HOME);
    modify(by, words + NODE, FS_ATOMIC_OR, (uint32_t)me + 1, (int)last - 1);
    await(by, words + NODE, FS_CMP_GE, GRANTED);
}

bool fs_host_lock_try(fs_call by, void *lock)
{
    static _Thread_local bool has_failed;
    const uint32_t *words = lock;
    const int me = fs_host_my_pe(by);
    if (replace(by, words + NODE, 0, QUEUED, me)) {
        if (replace(by, words + TAIL, 0, (uint32_t)me + 1, HOME)) {
            has_failed = false;
            return true;
        }
        modify(by, words + NODE, FS_ATOMIC_SWAP, 0, me);
    }
    /* A loop of failing tests is a wait too, and must let the holder run. */
    fs_test_failed(fs_current_job, !has_failed, (fs_awaited){.call = by.name});
    has_failed = true;
    return false;
}

void fs_host_lock_clear(fs_call by, void *lock)
{
    const uint32_t *words = lock;
    const int me = fs_host_my_pe(by);
    uint32_t node = modify(by, words + NODE, FS_ATOMIC_FETCH, 0, me);
    if (!(node & QUEUED))
        fs_fatal(fs_current_job, by.name,
                 "This PE does not hold the lock %p. Clear a lock once, on the PE that set it.", lock);
    fs_host_quiet(by);
    if (!(node & NEXT) && !replace(by, words + TAIL, (uint32_t)me + 1, 0, HOME))
        node = await(by, words + NODE, FS_CMP_NE, node);
    modify(by, words + NODE, FS_ATOMIC_SWAP, 0, me);
    if (node & NEXT)
        modify(by, words + NODE, FS_ATOMIC_OR, GRANTED, (int)(node & NEXT) - 1);
}
