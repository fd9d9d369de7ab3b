/* The part of device/platform.h that device/request_fifo.h needs, for threads that play PE 0's kernels. */
#ifndef FS_TEST_SIM_NET_PLATFORM_H
#define FS_TEST_SIM_NET_PLATFORM_H

#include "device/abi.h"

#undef FS_INLINE
#define FS_INLINE static inline

const fs_device_state *fs_here(void);
unsigned fs_group_rank(fs_scope scope);
unsigned fs_group_size(fs_scope scope);
void fs_group_sync(fs_scope scope);
bool fs_lane_follows(void);
uint32_t fs_warp_share(uint32_t value);

uint64_t fs_load(const void *at, unsigned bytes);
void fs_store(void *at, uint64_t value, unsigned bytes);
uint64_t fs_load_acquire(const void *at, unsigned bytes);
void fs_store_release(void *at, uint64_t value, unsigned bytes);
fs_vector fs_load_vector(const void *at);
void fs_store_vector(void *at, fs_vector v);
void fs_store_pair(void *at, uint64_t low, uint64_t high);
uint64_t fs_modify(void *at, fs_atomic_op op, uint64_t operand, uint64_t expected, unsigned bytes);
void fs_publish(void);
void fs_order(void);
void fs_back_off(unsigned *backed_off, unsigned cycles);

_Noreturn void fs_fail(const char *call, fs_fault_kind kind, uint64_t first, uint64_t second);
char *fs_locate(const char *call, const void *address, size_t bytes, int pe);
char *fs_look_up(const void *address, int pe);

#endif
