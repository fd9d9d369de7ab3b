/* Chooses the size and alignment of the host slots. Under a limit, they leave half of the free address space
 * to the program, unless it has asked for more heap. Their alignment shrinks with them, so that rounding
 * wastes little. */
#include "host/core/slot_plan.h"

#include "device/abi.h"
#include "transports/p2p/p2p.h"
#include "util/file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LEAST_ALIGNMENT = 2 << 20 /* the step in which the heap grows */, ALIGNMENTS_PER_SLOT = 32 };

fs_process_limits fs_process_limits_read(void)
{
    fs_process_limits limits = {UINT64_MAX, UINT64_MAX};
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        limits.file_size = limit.rlim_cur;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
        char pages[128];
        fs_read_line("/proc/self/statm", pages, sizeof pages);
        const uint64_t used = strtoull(pages, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
        limits.address_space = limit.rlim_cur - fs_min(used, limit.rlim_cur);
    }
    return limits;
}

/* The largest heap, up to `wanted`, with which the slots take at most `bytes`. */
static fs_slot_plan fit(const fs_slot_demand *request, uint64_t bytes, uint64_t wanted)
{
    const uint64_t slots = (uint64_t)request->slots;
    uint64_t alignment = FS_SLOT_ALIGNMENT;
    while (alignment > LEAST_ALIGNMENT && alignment > bytes / slots / ALIGNMENTS_PER_SLOT)
        alignment /= 2;
    /* The reservation has one alignment to spare. */
    const uint64_t most = (bytes - fs_min(alignment, bytes)) / slots / alignment * alignment;
    const uint64_t offset = fs_round_up(request->header, alignment);
    const uint64_t limit = fs_min(wanted, most - fs_min(offset, most));
    return (fs_slot_plan){alignment, offset, limit, offset + fs_round_up(limit, alignment)};
}

int fs_slot_plan_make(fs_slot_plan *plan, fs_slot_demand request, fs_error *error)
{
    const fs_process_limits limits = request.limits;
    const uint64_t needed = request.needed ? request.needed : fs_min(request.wanted, LEAST_ALIGNMENT);
    const uint64_t bytes = fs_min(limits.address_space, limits.file_size);
    *plan = fit(&request, fs_min(limits.address_space / 2, limits.file_size), request.wanted);
    if (plan->heap_limit < needed)
        *plan = fit(&request, bytes, needed);
    if (plan->heap_limit >= needed)
        return 0;
    if (bytes == UINT64_MAX)
        return fs_error_set(error, "No address space holds heaps of %" PRIu64 " bytes. Lower SYMMETRIC_SIZE.",
                            needed);
    const char flag = bytes == limits.file_size ? 'f' : 'v';
    return fs_error_set(
        error,
        "ulimit -%c leaves %" PRIu64 " MiB for the shared memory of a node's %d PEs. Each needs "
        "%" PRIu64 " MiB for its heap, and %" PRIu64 " MiB for its teams and globals. Raise "
        "ulimit -%c, or lower %s.",
        flag, bytes >> 20, request.slots, (needed + (1 << 20) - 1) >> 20, plan->heap_offset >> 20, flag,
        request.needed ? "SYMMETRIC_SIZE" : "FARSIDE_MAX_TEAMS");
}
