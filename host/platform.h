/* The platform layer for the host, where a PE is a group of one. device/platform.h lists what it provides. */
#ifndef FS_HOST_PLATFORM_H
#define FS_HOST_PLATFORM_H

#include "device/view.h"
#include "host/half.h"

#include <stdatomic.h>

#define FS_NATIVE_COPY 1
enum { FS_PACKET_LIMIT = 256 };

/* Outside the runtime's struct only so that this header need not know that. */
extern __attribute__((visibility("hidden"))) fs_view fs_host_view;

char *fs_locate(const char *call, const void *address, size_t bytes, int pe);
char *fs_look_up(const void *address, int pe);
_Noreturn void fs_fail(const char *call, fs_fault_kind kind, uint64_t first, uint64_t second);
void fs_idle(unsigned polls);
unsigned fs_dice(void);

FS_INLINE const fs_view *fs_here(void)
{
    return &fs_host_view;
}

FS_INLINE unsigned fs_group_rank(fs_scope scope)
{
    (void)scope;
    return 0;
}

FS_INLINE unsigned fs_group_size(fs_scope scope)
{
    (void)scope;
    return 1;
}

FS_INLINE void fs_group_sync(fs_scope scope)
{
    (void)scope;
}

#define FS_C11_ACCESSORS(load, store, load_order, store_order)                               \
    FS_INLINE uint64_t load(const void *at, unsigned bytes)                                  \
    {                                                                                        \
        return bytes == 8   ? atomic_load_explicit((const _Atomic uint64_t *)at, load_order) \
               : bytes == 4 ? atomic_load_explicit((const _Atomic uint32_t *)at, load_order) \
               : bytes == 2 ? atomic_load_explicit((const _Atomic uint16_t *)at, load_order) \
                            : atomic_load_explicit((const _Atomic uint8_t *)at, load_order); \
    }                                                                                        \
    FS_INLINE void store(void *at, uint64_t value, unsigned bytes)                           \
    {                                                                                        \
        if (bytes == 8)                                                                      \
            atomic_store_explicit((_Atomic uint64_t *)at, value, store_order);               \
        else if (bytes == 4)                                                                 \
            atomic_store_explicit((_Atomic uint32_t *)at, (uint32_t)value, store_order);     \
        else if (bytes == 2)                                                                 \
            atomic_store_explicit((_Atomic uint16_t *)at, (uint16_t)value, store_order);     \
        else                                                                                 \
            atomic_store_explicit((_Atomic uint8_t *)at, (uint8_t)value, store_order);       \
    }
FS_C11_ACCESSORS(fs_load, fs_store, memory_order_relaxed, memory_order_relaxed)
FS_C11_ACCESSORS(fs_load_acquire, fs_store_release, memory_order_acquire, memory_order_release)

FS_INLINE fs_vector fs_load_vector(const void *at)
{
    fs_vector v;
    memcpy(&v, at, sizeof v);
    return v;
}

FS_INLINE void fs_store_vector(void *at, fs_vector v)
{
    memcpy(at, &v, sizeof v);
}

FS_INLINE void fs_load_pair(const void *at, uint64_t *low, uint64_t *high)
{
    *low = fs_load(at, 8), *high = fs_load((const char *)at + 8, 8);
}

FS_INLINE void fs_store_pair(void *at, uint64_t low, uint64_t high)
{
    fs_store(at, low, 8), fs_store((char *)at + 8, high, 8);
}

/* Sequentially consistent: programs written on x86 build their locks from atomics with no fence. */
#define FS_C11_MODIFY(name, T)                                              \
    FS_INLINE T name(_Atomic T *at, fs_atomic_op op, T operand, T expected) \
    {                                                                       \
        if (op == FS_ATOMIC_COMPARE_SWAP) {                                 \
            atomic_compare_exchange_strong(at, &expected, operand);         \
            return expected;                                                \
        }                                                                   \
        return op == FS_ATOMIC_ADD    ? atomic_fetch_add(at, operand)       \
               : op == FS_ATOMIC_SWAP ? atomic_exchange(at, operand)        \
               : op == FS_ATOMIC_AND  ? atomic_fetch_and(at, operand)       \
               : op == FS_ATOMIC_OR   ? atomic_fetch_or(at, operand)        \
                                      : atomic_fetch_xor(at, operand);        \
    }
FS_C11_MODIFY(fs_modify32, uint32_t)
FS_C11_MODIFY(fs_modify64, uint64_t)

FS_INLINE uint64_t fs_modify(void *at, fs_atomic_op op, uint64_t operand, uint64_t expected, unsigned bytes)
{
    return bytes == 8 ? fs_modify64(at, op, operand, expected)
                      : fs_modify32(at, op, (uint32_t)operand, (uint32_t)expected);
}

FS_INLINE void fs_order(void)
{
    atomic_thread_fence(memory_order_acq_rel);
}

FS_INLINE void fs_publish(void)
{
    atomic_thread_fence(memory_order_release);
}

FS_INLINE void fs_complete(void)
{
    atomic_thread_fence(memory_order_seq_cst);
}

/* Spins for a few microseconds, and then lets the PE that it waits for have the core. */
FS_INLINE void fs_pause(unsigned *polls)
{
    if (*polls < UINT32_MAX && ++*polls < 128) {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#endif
        return;
    }
    fs_idle(*polls);
}

#endif
