/* Waits and tests on this PE's own symmetric variables. Each load acquires, and so pairs with the fence
 * that the sender put before the store that it sees. */
#ifndef FS_DEVICE_WAIT_H
#define FS_DEVICE_WAIT_H

#include "address.h"
#include "copy.h"

FS_INLINE bool fs_satisfies(fs_type type, int cmp, uint64_t seen, uint64_t wanted)
{
    /* Shifting to the top and flipping the sign bit lets one unsigned comparison serve every type. */
    const unsigned shift = 64 - 8 * FS_TYPE_BYTES(type);
    const uint64_t flip = FS_TYPE_CLASS(type) == FS_SIGNED ? (uint64_t)1 << 63 : 0;
    const uint64_t a = seen << shift ^ flip, b = wanted << shift ^ flip;
    return cmp == FS_CMP_EQ   ? a == b
           : cmp == FS_CMP_NE ? a != b
           : cmp == FS_CMP_GT ? a > b
           : cmp == FS_CMP_LE ? a <= b
           : cmp == FS_CMP_LT ? a < b
                              : a >= b;
}

FS_INLINE fs_awaited fs_for_value(const char *call, const void *ivar, fs_type type, int cmp, uint64_t wanted)
{
    const fs_awaited what = {call, ivar, type | (uint32_t)cmp << FS_TEST_CMP_SHIFT, wanted};
    return what;
}

FS_INLINE uint64_t fs_await(fs_awaited what, const void *ivar, fs_type type, int cmp, uint64_t wanted)
{
    for (unsigned polls = 0; !fs_has_failed(); fs_pause(&polls, what)) {
        const uint64_t seen = fs_load_acquire(ivar, FS_TYPE_BYTES(type));
        if (fs_satisfies(type, cmp, seen, wanted))
            return seen;
    }
    return 0;
}

FS_INLINE void fs_check_cmp(const char *call, int cmp)
{
    if (FS_UNLIKELY((unsigned)cmp > FS_CMP_GE))
        FS_SLOWLY(fs_fail, call, FS_FAULT_CMP, (uint64_t)cmp, 0);
}

FS_OUTLINE void fs_check_ivars_slow(const char *call, const void *ivars, size_t count, unsigned bytes)
{
    fs_resolve(call, ivars, fs_bytes(count, bytes), fs_here()->pe);
    fs_check_aligned(call, ivars, bytes);
}

FS_INLINE void fs_check_ivars(const char *call, const void *ivars, size_t count, fs_type type)
{
    const unsigned bytes = FS_TYPE_BYTES(type);
    const bool in_heap = count == 1 ? fs_heap_offset(fs_here(), ivars) < fs_here()->heap_size
                                    : fs_in_heap(ivars, fs_bytes(count, bytes));
    if (FS_UNLIKELY(!in_heap | (((uintptr_t)ivars & (bytes - 1)) != 0)))
        FS_SLOWLY(fs_check_ivars_slow, call, ivars, count, bytes);
}

FS_INLINE uint64_t fs_wait_until(fs_caller by, const void *ivar, fs_type type, int cmp, uint64_t wanted)
{
    fs_check_ivars(by.call, ivar, 1, type);
    fs_check_cmp(by.call, cmp);
    return fs_await(fs_for_value(by.call, ivar, type, cmp, wanted), ivar, type, cmp, wanted);
}

FS_INLINE uint64_t fs_signal_fetch(fs_caller by, const uint64_t *signal)
{
    fs_check_ivars(by.call, signal, 1, FS_TYPE(FS_UNSIGNED, 8));
    return fs_has_failed() ? 0 : fs_load_acquire(signal, 8);
}

/* How far a wait on many variables has come. */
typedef struct fs_progress {
    size_t passed; /* FS_ALL: the variables that have been seen to hold, and are not looked at again */
    size_t result; /* what the public call returns */
} fs_progress;

/* One pass over the variables. Returns whether there is nothing more to wait for. */
FS_INLINE bool fs_scan(fs_wait_request r, fs_progress *progress)
{
    const unsigned bytes = FS_TYPE_BYTES(r.type);
    /* The standard wants every variable that holds to be returned by some call of a series. */
    const size_t first =
        r.quantifier == FS_ANY && r.count > 1 ? fs_random() % (unsigned)fs_min(r.count, ~0U) : 0;
    size_t found = 0;
    bool empty = true;
    FS_NO_UNROLL
    for (size_t n = progress->passed; n < r.count; n++) {
        const size_t i = first + n < r.count ? first + n : first + n - r.count;
        if (r.excluded && r.excluded[i])
            continue;
        empty = false;
        const uint64_t wanted = r.values ? fs_load_plain((const char *)r.values + i * bytes, bytes) : r.value;
        const bool holds =
            fs_satisfies(r.type, r.cmp, fs_load_acquire((const char *)r.ivars + i * bytes, bytes), wanted);
        if (r.quantifier == FS_ALL && !holds) {
            progress->passed = n, progress->result = 0;
            return false;
        }
        if (r.quantifier == FS_ANY && holds) {
            progress->result = i;
            return true;
        }
        if (r.quantifier == FS_SOME && holds)
            r.indices[found++] = i;
    }
    progress->result = r.quantifier == FS_ALL ? 1 : r.quantifier == FS_ANY ? SIZE_MAX : found;
    return r.quantifier == FS_ALL || empty || found > 0;
}

/* Describes the first variable that is still awaited, for the hang report. */
FS_INLINE fs_awaited fs_for_values(const char *call, fs_wait_request r, size_t first)
{
    const unsigned bytes = FS_TYPE_BYTES(r.type);
    const uint64_t wanted = r.values ? fs_load_plain((const char *)r.values + first * bytes, bytes) : r.value;
    fs_awaited what = fs_for_value(call, (const char *)r.ivars + first * bytes, r.type, r.cmp, wanted);
    what.test |= r.quantifier != FS_ALL && r.count > 1 ? FS_TEST_OR_OTHERS : 0;
    return what;
}

FS_INLINE size_t fs_wait(fs_caller by, fs_wait_request r)
{
    fs_progress progress = {0, 0};
    if (r.count > 0)
        fs_check_ivars(by.call, r.ivars, r.count, r.type);
    fs_check_cmp(by.call, r.cmp);
    for (unsigned polls = 0; !fs_has_failed() && !fs_scan(r, &progress) && r.block;)
        fs_pause(&polls, fs_for_values(by.call, r, progress.passed));
    return progress.result;
}

#endif
