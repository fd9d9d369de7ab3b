/* Times batches of calls. Each batch doubles the total, so that the wait at its end counts for little, and a
 * slow link still stops soon. The clock runs throughout, so that a PE's pauses count. */
#include "tools/bench/timing.h"

#include "util/clock.h"

fs_timing fs_timing_run(fs_timing_batch *batch, void *context, fs_timing_plan plan)
{
    fs_timing total = {0};
    size_t calls = plan.first_batch;
    const uint64_t start = fs_clock_ns();
    do {
        batch(context, calls);
        total.ns = fs_clock_ns() - start;
        total.calls += calls;
        calls = total.calls < plan.largest_batch ? total.calls : plan.largest_batch;
    } while (total.ns < plan.least_ns);
    return total;
}
