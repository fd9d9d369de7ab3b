/* Puts, gets, signals, atomics, fence and quiet. A call that a group makes together synchronises the group
 * on entry and on exit. */
#ifndef FS_DEVICE_RMA_H
#define FS_DEVICE_RMA_H

#include "address.h"
#include "copy.h"

FS_INLINE void fs_p(fs_caller by, void *dest, uint64_t value, unsigned bytes, int pe)
{
    fs_store(fs_translate_element(by.call, dest, bytes, pe), value, bytes);
}

FS_INLINE uint64_t fs_g(fs_caller by, const void *source, unsigned bytes, int pe)
{
    return fs_load(fs_translate_element(by.call, source, bytes, pe), bytes);
}

/* A copy between mapped PEs is done when it returns, so a non-blocking call is a blocking one. */
FS_INLINE void fs_put(fs_caller by, void *dest, const void *source, size_t bytes, int pe, bool blocking)
{
    (void)blocking;
    fs_group_sync(by.scope);
    if (bytes == 0)
        return;
    char *target = fs_translate(by.call, dest, bytes, pe);
    fs_check_local(by.call, source);
    fs_copy(by.scope, FS_TO_PEER, target, source, bytes);
    fs_group_sync(by.scope);
}

FS_INLINE void fs_get(fs_caller by, void *dest, const void *source, size_t bytes, int pe, bool blocking)
{
    (void)blocking;
    fs_group_sync(by.scope);
    if (bytes == 0)
        return;
    const char *origin = fs_translate(by.call, source, bytes, pe);
    fs_check_local(by.call, dest);
    fs_copy(by.scope, FS_FROM_PEER, dest, origin, bytes);
    fs_group_sync(by.scope);
}

/* The bytes that `count` strided elements span, and how far into them the first element lies. */
FS_INLINE fs_span fs_strided_span(const char *call, ptrdiff_t stride, size_t count, unsigned element_bytes)
{
    const size_t distance = stride < 0 ? 0 - (size_t)stride : (size_t)stride;
    const size_t reach = fs_bytes(fs_bytes(count - 1, distance), element_bytes);
    if (FS_UNLIKELY(reach > (size_t)PTRDIFF_MAX))
        fs_fail(call, FS_FAULT_COUNT, count, element_bytes);
    const fs_span span = {stride < 0 ? reach : 0, reach + element_bytes};
    return span;
}

FS_INLINE char *fs_translate_strided(const char *call, const void *first, ptrdiff_t stride, size_t count,
                                     unsigned element_bytes, int pe)
{
    const fs_span span = fs_strided_span(call, stride, count, element_bytes);
    return fs_translate(call, (const char *)first - span.first, span.count, pe) + span.first;
}

FS_INLINE void fs_strided(fs_caller by, fs_strided_request r, bool put, int pe)
{
    fs_group_sync(by.scope);
    if (r.count == 0)
        return;
    if (put)
        r.dest = fs_translate_strided(by.call, r.dest, r.dest_stride, r.count, r.element_bytes, pe);
    else
        r.source = fs_translate_strided(by.call, r.source, r.source_stride, r.count, r.element_bytes, pe);
    fs_check_local(by.call, put ? r.source : r.dest);
    fs_copy_strided(by.scope, put ? FS_TO_PEER : FS_FROM_PEER, r);
    fs_group_sync(by.scope);
}

FS_INLINE void fs_check_atomics(const char *call, int pe)
{
    if (FS_UNLIKELY(fs_here()->lacks_atomics && pe != fs_here()->pe))
        fs_fail(call, FS_FAULT_NO_ATOMICS, (uint64_t)pe, 0);
}

FS_INLINE uint64_t fs_atomic(fs_caller by, const void *dest, fs_atomic_request r, int pe)
{
    char *target = fs_translate_element(by.call, dest, r.bytes, pe);
    fs_check_aligned(by.call, dest, r.bytes);
    if (r.op == FS_ATOMIC_FETCH)
        return fs_load(target, r.bytes);
    if (r.op == FS_ATOMIC_SWAP && !r.fetch) {
        fs_store(target, r.operand, r.bytes);
        return 0;
    }
    fs_check_atomics(by.call, pe);
    return fs_modify(target, r.op, r.operand, r.expected, r.bytes);
}

FS_INLINE void fs_check_signal(const char *call, const uint64_t *signal, int op)
{
    fs_check_aligned(call, signal, 8);
    if (FS_UNLIKELY(op != FS_SIGNAL_SET && op != FS_SIGNAL_ADD))
        fs_fail(call, FS_FAULT_SIGNAL_OP, (uint64_t)op, 0);
}

FS_INLINE char *fs_translate_signal(const char *call, uint64_t *signal, int op, int pe)
{
    char *target = fs_translate_element(call, signal, 8, pe);
    fs_check_signal(call, signal, op);
    if (op == FS_SIGNAL_ADD)
        fs_check_atomics(call, pe);
    return target;
}

FS_INLINE void fs_raise(char *target, uint64_t value, int op)
{
    if (op == FS_SIGNAL_SET)
        fs_store(target, value, 8);
    else
        fs_modify(target, FS_ATOMIC_ADD, value, 0, 8);
}

/* A signal alone orders nothing: on a GPU a fence would cost twice its whole flight. */
FS_INLINE void fs_signal(fs_caller by, uint64_t *signal, uint64_t value, int op, int pe)
{
    fs_raise(fs_translate_signal(by.call, signal, op, pe), value, op);
}

FS_INLINE void fs_put_signal(fs_caller by, void *dest, const void *source, size_t bytes, uint64_t *signal,
                             uint64_t value, int op, int pe, bool blocking)
{
    const unsigned at = fs_group_rank(by.scope) * 8;
    char *target = NULL;
    if (((uintptr_t)dest | (uintptr_t)source | bytes) % 8 == 0 &&
        bytes - 1 < (size_t)fs_group_size(by.scope) * 8) {
        /* A word a thread is all latency, so the checks run while the word is on its way. */
        fs_group_sync(by.scope);
        if (at < bytes) {
            fs_check_local(by.call, source);
            const uint64_t word = fs_load_plain((const char *)source + at, 8);
            target = fs_translate_signal(by.call, signal, op, pe);
            fs_store(fs_translate(by.call, dest, bytes, pe) + at, word, 8);
        }
        fs_group_sync(by.scope);
    } else {
        target = fs_translate_signal(by.call, signal, op, pe);
        fs_put(by, dest, source, bytes, pe, blocking);
    }
    if (at == 0) {
        fs_publish(); /* the whole group's stores, which the sync gathered, to the waiter's acquire load
                       */
        fs_raise(target, value, op);
    }
    fs_group_sync(by.scope);
}

/* Pairs with the acquire load of whoever waits for a later store. */
FS_INLINE void fs_fence(fs_caller by)
{
    fs_n_pes(by);
    fs_group_sync(by.scope);
    fs_order();
    fs_group_sync(by.scope);
}

/* Sequentially consistent, or two PEs that each put, quiet and get could both miss the other's put. */
FS_INLINE void fs_quiet(fs_caller by)
{
    fs_n_pes(by);
    fs_group_sync(by.scope);
    fs_complete();
    fs_group_sync(by.scope);
}

FS_INLINE void fs_global_exit(fs_caller by, int status)
{
    fs_fail(by.call, FS_FAULT_EXIT, (uint64_t)status, 0);
}

#endif
