/* Declares the part of the CUDA driver's API that Farside uses, which is bound at run time. With these
 * declarations the host code is the same with and without the toolkit. A unit test checks them against the
 * toolkit's cuda.h. */
#ifndef FS_UTIL_CUDA_H
#define FS_UTIL_CUDA_H

#include "util/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FS_CU_SUCCESS = 0,
    FS_CU_ERROR_INVALID_VALUE = 1,
    FS_CU_ERROR_OUT_OF_MEMORY = 2,
    FS_CU_MULTIPROCESSOR_COUNT = 16,
    FS_CU_MPS_ENABLED = 133,
    FS_CU_CAPABILITY_MAJOR = 75,
    FS_CU_CAPABILITY_MINOR = 76,
    FS_CU_COMPUTE_MODE = 20,
    FS_CU_COMPUTE_PROHIBITED = 2,
    FS_CU_COMPUTE_EXCLUSIVE = 3,
    FS_CU_DESCRIPTORS_SUPPORTED = 103,
    FS_CU_P2P_ACCESS = 2,
    FS_CU_P2P_NATIVE_ATOMICS = 3,
    FS_CU_CAPTURE_RELAXED = 2,
    FS_CU_CAPTURE_ACTIVE = 1,
    FS_CU_DEPENDENCIES_ADD = 0,
    FS_CU_EVENT_UNTIMED = 2,
    FS_CU_WAIT_AT_LEAST = 0,
    FS_CU_WAIT_EXTERNAL = 1,
    FS_CU_NODE_ALLOCATE = 10,
    FS_CU_NODE_FREE = 11,
    FS_CU_NODE_CONDITIONAL = 13,
    FS_CU_CONTEXT_SYNC_MEMOPS = 0x80,
    FS_CU_MODULES_LAZY = 2,
    FS_CU_FUNCTION_PTX_VERSION = 5,
    FS_CU_LAUNCH_EARLY = 6,
    FS_CU_STREAM_NON_BLOCKING = 1,
    FS_CU_HOST_PORTABLE_AND_MAPPED = 3,
    FS_CU_POINTER_MEMORY_TYPE = 2,
    FS_CU_MEMORY_DEVICE = 2,
    FS_CU_PAGEABLE_MEMORY_ACCESS = 88,
    FS_CU_ALLOCATION_PINNED = 1,
    FS_CU_HANDLE_DESCRIPTOR = 1,
    FS_CU_LOCATION_DEVICE = 1,
    FS_CU_ACCESS_READ_WRITE = 3,
    FS_CU_GRANULARITY_RECOMMENDED = 1,
    FS_CU_ERROR_NOT_FOUND = 500,
    FS_CU_ERROR_NOT_READY = 600,
    FS_CU_LIMIT_STACK = 0,
    FS_CU_MEMORY_HOST = 1,
    FS_CU_WRITE_32 = 2,
    FS_CU_WRITE_64 = 5,
    FS_CU_RDMA_SUPPORTED = 116,
    FS_CU_RDMA_WITH_VMM_SUPPORTED = 110,
    FS_CU_RDMA_FLUSH_OPTIONS = 117,
    FS_CU_RDMA_FLUSH_BY_HOST = 1,
    FS_CU_RDMA_ORDERING = 118,
    FS_CU_RDMA_ORDERED_FOR_ALL = 200,
    FS_CU_RDMA_ORDERED_FOR_OWNER = 100,
    FS_CU_FLUSH_CURRENT_CONTEXT = 0,
    FS_CU_FLUSH_TO_ALL = 200,
    FS_CU_DMA_BUF_SUPPORTED = 124,
    FS_CU_RANGE_DMA_BUF = 1
};

#define FS_CU_STREAM_LEGACY ((void *)1)
#define FS_CU_STREAM_PER_THREAD ((void *)2)

typedef struct fs_cu_allocation {
    int type, handle_types, location_type, device;
    void *windows;
    unsigned char compression, rdma_capable, other_flags[6];
} fs_cu_allocation;

typedef struct fs_cu_access {
    int location_type, device, flags;
} fs_cu_access;

typedef struct fs_cu_launch_attribute {
    int id, padding;
    uint64_t value[8];
} fs_cu_launch_attribute;

typedef struct fs_cu_launch {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    fs_cu_launch_attribute *attributes;
    unsigned attribute_count;
} fs_cu_launch;

typedef struct fs_cu_value_write {
    int operation;
    void *address;
    union {
        uint32_t value32;
        uint64_t value64;
    };
    unsigned flags;
    uint64_t reserved[2];
} fs_cu_value_write;

typedef struct fs_cu_rows_side {
    size_t x, y;
    int memory_type;
    const void *host, *device, *array;
    size_t pitch;
} fs_cu_rows_side;

typedef struct fs_cu_rows {
    fs_cu_rows_side from, to;
    size_t width, height;
} fs_cu_rows;

/* X(name, version suffix, parameters). Device addresses are plain pointers, as unified addressing allows. */
/* clang-format off */
#define FS_CUDA_FUNCTIONS(X)                                                                                  \
    X(Init, , (unsigned))                                                                                     \
    X(DriverGetVersion, , (int *))                                                                            \
    X(GetErrorString, , (int, const char **))                                                                 \
    X(DeviceGetCount, , (int *))                                                                              \
    X(DeviceGetName, , (char *, int, int))                                                                    \
    X(DeviceGetAttribute, , (int *, int, int))                                                                \
    X(DeviceGetP2PAttribute, , (int *, int, int, int))                                                        \
    X(DeviceGetUuid, _v2, (void *, int))                                                                      \
    X(DeviceGetPCIBusId, , (char *, int, int))                                                                \
    X(DeviceTotalMem, _v2, (size_t *, int))                                                                   \
    X(DevicePrimaryCtxRetain, , (void **, int))                                                               \
    X(CtxCreate, _v2, (void **, unsigned, int))                                                               \
    X(CtxDestroy, _v2, (void *))                                                                              \
    X(CtxPushCurrent, _v2, (void *))                                                                          \
    X(CtxPopCurrent, _v2, (void **))                                                                          \
    X(CtxSetLimit, , (int, size_t))                                                                           \
    X(CtxGetCurrent, , (void **))                                                                             \
    X(CtxSetCurrent, , (void *))                                                                              \
    X(CtxGetDevice, , (int *))                                                                                \
    X(CtxGetId, , (void *, unsigned long long *))                                                             \
    X(CtxGetFlags, , (unsigned *))                                                                            \
    X(CtxSetFlags, , (unsigned))                                                                              \
    X(CtxSynchronize, , (void))                                                                               \
    X(StreamCreate, , (void **, unsigned))                                                                    \
    X(StreamDestroy, _v2, (void *))                                                                           \
    X(StreamSynchronize, , (void *))                                                                          \
    X(StreamQuery, , (void *))                                                                                \
    X(StreamIsCapturing, , (void *, int *))                                                                   \
    X(StreamBatchMemOp, _v2, (void *, unsigned, fs_cu_value_write *, unsigned))                               \
    X(StreamGetId, , (void *, unsigned long long *))                                                          \
    X(StreamGetCaptureInfo, _v2, (void *, int *, unsigned long long *, void **, void *const **, size_t *))    \
    X(StreamUpdateCaptureDependencies, , (void *, void **, size_t, unsigned))                                 \
    X(StreamWaitEvent, , (void *, void *, unsigned))                                                          \
    X(EventCreate, , (void **, unsigned))                                                                     \
    X(EventDestroy, _v2, (void *))                                                                            \
    X(EventRecord, , (void *, void *))                                                                        \
    X(StreamWaitValue64, _v2, (void *, void *, uint64_t, unsigned))                                           \
    X(GraphClone, , (void **, void *))                                                                        \
    X(GraphDestroy, , (void *))                                                                               \
    X(GraphGetNodes, , (void *, void **, size_t *))                                                           \
    X(GraphNodeGetType, , (void *, int *))                                                                    \
    X(GraphAddEventRecordNode, , (void **, void *, void *const *, size_t, void *))                            \
    X(GraphAddDependencies, , (void *, void *const *, void *const *, size_t))                                 \
    X(GraphRemoveDependencies, , (void *, void *const *, void *const *, size_t))                              \
    X(ThreadExchangeStreamCaptureMode, , (int *))                                                             \
    X(MemcpyAsync, , (void *, const void *, size_t, void *))                                                  \
    X(Memcpy2DAsync, _v2, (const fs_cu_rows *, void *))                                                       \
    X(MemsetD8Async, , (void *, unsigned char, size_t, void *))                                               \
    X(MemHostRegister, _v2, (void *, size_t, unsigned))                                                       \
    X(MemHostUnregister, , (void *))                                                                          \
    X(MemHostGetDevicePointer, _v2, (void **, void *, unsigned))                                              \
    X(PointerGetAttributes, , (unsigned, int *, void **, const void *))                                       \
    X(MemGetAllocationGranularity, , (size_t *, const fs_cu_allocation *, int))                               \
    X(MemAddressReserve, , (void **, size_t, size_t, void *, unsigned long long))                             \
    X(MemAddressFree, , (void *, size_t))                                                                     \
    X(MemCreate, , (unsigned long long *, size_t, const fs_cu_allocation *, unsigned long long))              \
    X(MemRelease, , (unsigned long long))                                                                     \
    X(MemRetainAllocationHandle, , (unsigned long long *, void *))                                            \
    X(MemGetAddressRange, _v2, (void **, size_t *, void *))                                                   \
    X(MemExportToShareableHandle, , (void *, unsigned long long, int, unsigned long long))                    \
    X(MemImportFromShareableHandle, , (unsigned long long *, void *, int))                                    \
    X(MemMap, , (void *, size_t, size_t, unsigned long long, unsigned long long))                             \
    X(MemUnmap, , (void *, size_t))                                                                           \
    X(MemSetAccess, , (void *, size_t, const fs_cu_access *, size_t))                                         \
    X(MemGetHandleForAddressRange, , (void *, void *, size_t, int, unsigned long long))                       \
    X(FlushGPUDirectRDMAWrites, , (int, int))                                                                 \
    X(ModuleGetLoadingMode, , (int *))                                                                        \
    X(ModuleLoadData, , (void **, const void *))                                                              \
    X(ModuleGetFunction, , (void **, void *, const char *))                                                   \
    X(ModuleGetGlobal, _v2, (void **, size_t *, void *, const char *))                                        \
    X(LibraryGetGlobal, , (void **, size_t *, void *, const char *))                                          \
    X(OccupancyMaxActiveBlocksPerMultiprocessor, , (int *, void *, int, size_t))                              \
    X(FuncGetAttribute, , (int *, int, void *))                                                               \
    X(LaunchKernelEx, , (const fs_cu_launch *, void *, void **, void **))                                     \
    X(LaunchCooperativeKernel, , (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,         \
                                  unsigned, void *, void **))
/* clang-format on */

typedef struct fs_cuda {
#define FS_CUDA_MEMBER(name, suffix, parameters) int(*name) parameters;
    FS_CUDA_FUNCTIONS(FS_CUDA_MEMBER)
} fs_cuda;

/* Loads and initialises the driver. It stays loaded. */
int fs_cuda_open(fs_cuda *cuda, fs_error *error);

/* Whether the program has made a CUDA context current on this thread. Loads nothing. */
bool fs_cuda_has_context(void);
/* The PCI address of that context's GPU, or "". */
void fs_cuda_current_address(char *address, int size);

/* Returns 0 if the driver does not know the attribute. */
static inline int fs_cuda_attribute(const fs_cuda *cuda, int device, int which)
{
    int value = 0;
    return cuda->DeviceGetAttribute(&value, which, device) == FS_CU_SUCCESS ? value : 0;
}

/* Turns the result of a driver call into 0 or an error that says "Cannot <action>: <why>." */
int fs_cuda_check(const fs_cuda *cuda, int result, const char *action, fs_error *error);

#endif
