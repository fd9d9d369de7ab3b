/* Locks exclude, serve PEs in order, and complete the holder's puts. */
#include "check.h"

#include <sched.h>

static long lock, counter;

/* labels: tsan asan@tcp:2 tsan@tcp:2 */
JOB(a_lock_excludes_and_completes_puts, 1, 2, 7)
{
    const int rounds = rounds_of(300, 100 / pes);
    uint64_t state = (uint64_t)me;
    for (int kind = 0; kind < PLACES; kind++) {
        long *guard = place(kind), *count = guard + 1;
        for (int round = 0; round < rounds; round++) {
            if (draw(&state, 4))
                shmem_set_lock(guard);
            else
                while (shmem_test_lock(guard))
                    continue;
            const long raised = shmem_long_g(count, pes - 1) + 1;
            jitter(&state);
            shmem_long_p(count, raised, pes - 1);
            shmem_clear_lock(guard);
        }
        shmem_barrier_all();
        CHECK(shmem_long_g(count, pes - 1) == (long)pes * rounds && *guard == 0);
    }
}

/* labels: tsan */
JOB(a_lock_serves_pes_in_order_of_arrival, 5)
{
    if (me == 0)
        shmem_set_lock(&lock);
    shmem_barrier_all();
    CHECK(shmem_test_lock(&lock) == 1);
    shmem_barrier_all();
    /* The last PE queues first. Only the queue's tail can tell that a PE has arrived. */
    const int ahead = me == pes - 1 ? 0 : me + 1;
    while (shmem_int_atomic_fetch((int *)&lock, 0) != ahead + 1)
        sched_yield();
    if (me != 0) {
        shmem_set_lock(&lock);
        CHECK(shmem_long_atomic_fetch_inc(&counter, 0) == pes - 1 - me);
    }
    shmem_clear_lock(&lock);
}

/* labels: tsan */
MISTAKE(setting_a_lock_twice_is_named)
{
    expect_text("shmem_set_lock: This PE already holds or awaits the lock %p", (void *)&lock);
    shmem_set_lock(&lock);
    shmem_set_lock(&lock);
}

/* labels: tsan */
MISTAKE(clearing_a_free_lock_is_named)
{
    expect_text("shmem_clear_lock: This PE does not hold the lock %p", (void *)&lock);
    shmem_clear_lock(&lock);
}

/* labels: tsan */
MISTAKE(a_lock_that_did_not_start_as_zero_is_named)
{
    expect_text("Set it to 0 on all PEs");
    shmem_long_p(&lock, 77, 0);
    shmem_set_lock(&lock);
}
