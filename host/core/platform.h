/* The host's version of the platform layer, whose interface device/platform.h lists. On the host, every
 * thread group has one thread. */
#pragma once

#include "device/requests.h"
#include "host/core/job.h"
#include "util/half.h"
#include "util/words.h"

#define FS_NATIVE_COPY 1
#define FS_NATIVE_NETWORK 1
#define FS_FAILURE_RETURNS 1
enum { FS_BUSY_POLLS = 128 };

char *fs_locate(const char *call, const void *address, size_t bytes, int pe);
char *fs_look_up(const void *address, int pe);
uint64_t fs_offset_outside_heap(const void *address);
#ifdef __clang_analyzer__ /* which cannot see that fs_has_failed is true afterwards */
__attribute__((analyzer_noreturn))
#endif
void fs_fail(const char *call, fs_fault_kind kind, uint64_t first, uint64_t second);
void fs_idle(unsigned polls, const fs_awaited *what);
unsigned fs_random(void);

/* host/remote/remote_rma.c. `how` is as in device/rma.h. */
void fs_far_p(const char *call, void *dest, uint64_t value, unsigned bytes, int pe);
uint64_t fs_far_g(const char *call, const void *source, unsigned bytes, int pe);
void fs_far_signal(const char *call, uint64_t *signal, uint64_t value, int pe);
uint64_t fs_far_atomic(const char *call, const void *dest, fs_atomic_request r, int pe);
bool fs_far_put(fs_caller by, void *dest, const void *source, size_t bytes, int pe, unsigned how);
void fs_far_get(fs_caller by, void *dest, const void *source, size_t bytes, int pe, unsigned how);
void fs_far_quiet(const char *call);
void fs_far_post(uint32_t ticket, fs_slot_request r);
#define fs_far_reserve(requests) 0U /* the host's requests go straight to the net */

FS_INLINE const fs_device_state *fs_here(void)
{
    return &fs_current_job->state;
}

FS_INLINE bool fs_has_failed(void)
{
    return fs_job_has_failed(fs_current_job);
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

/* TSan would miss a fence before a relaxed store. The model tests show that the fences are there. */
#ifdef FS_TSAN
#define fs_store fs_word_store_release
#else
#define fs_store fs_word_store
#endif
#define fs_load fs_word_load
#define fs_load_acquire fs_word_load_acquire
#define fs_store_release fs_word_store_release
#define fs_modify fs_word_modify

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

FS_INLINE void fs_order(void)
{
    atomic_thread_fence(memory_order_acq_rel);
}

/* The lock around the proxy orders a thread's reads before its next request. */
#define fs_publish_launch() ((void)0)

FS_INLINE void fs_publish(void)
{
    atomic_thread_fence(memory_order_release);
}

FS_INLINE void fs_complete(void)
{
    atomic_thread_fence(memory_order_seq_cst);
}

FS_INLINE bool fs_has_spun_long(unsigned polls)
{
    return polls % 256 == 255;
}

/* Spins for a few microseconds, and then yields the core to the PE that it waits for. A job with far PEs
 * skips the spin, since what it waits for may need this thread to poll the network. */
FS_INLINE void fs_pause(unsigned *polls, fs_awaited what)
{
    if (*polls < UINT32_MAX && ++*polls < FS_BUSY_POLLS && !fs_here()->networked) {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#endif
        return;
    }
    const fs_awaited copy = what; /* so that only this path puts it in memory */
    fs_idle(*polls, &copy);
}

/* Variants of fs_pause for the runtime's own waits. Their arguments describe the wait in a hang report. They
 * return false once the job has failed, and the network has then let go of all buffers. */
bool fs_wait_step(fs_job *job, const char *call, unsigned *polls);
bool fs_wait_for_pe(fs_job *job, const char *call, int pe, unsigned *polls);
bool fs_wait_for_members(fs_job *job, const char *call, unsigned *polls); /* of a team yet to be made */
bool fs_wait_as(fs_job *job, unsigned *polls, fs_spin spin);
void fs_test_failed(fs_job *job, bool is_first, fs_awaited what);
