/* Holds util/cuda.h against the toolkit's cuda.h. It needs no driver, and is C++ only because a template can
 * take a function's type apart. */
#include "util/cuda.h"

#include <cuda.h>
#include <string.h>
#include <type_traits>

#include "test/common/runner.h"

#define SAME(ours, theirs)  \
    {                       \
#ours, ours, theirs \
    }
static const struct {
    const char *name;
    long ours, theirs;
} constants[] = {
    SAME(FS_CU_SUCCESS, CUDA_SUCCESS),
    SAME(FS_CU_ERROR_INVALID_VALUE, CUDA_ERROR_INVALID_VALUE),
    SAME(FS_CU_ERROR_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY),
    SAME(FS_CU_MULTIPROCESSOR_COUNT, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
#if CUDA_VERSION >= 12030
    SAME(FS_CU_MPS_ENABLED, CU_DEVICE_ATTRIBUTE_MPS_ENABLED),
#else
    SAME(FS_CU_MPS_ENABLED, FS_CU_MPS_ENABLED),           /* newer than this toolkit */
#endif
    SAME(FS_CU_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
    SAME(FS_CU_CAPABILITY_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
    SAME(FS_CU_COMPUTE_MODE, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE),
    SAME(FS_CU_COMPUTE_PROHIBITED, CU_COMPUTEMODE_PROHIBITED),
    SAME(FS_CU_COMPUTE_EXCLUSIVE, CU_COMPUTEMODE_EXCLUSIVE_PROCESS),
    SAME(FS_CU_DESCRIPTORS_SUPPORTED, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED),
    SAME(FS_CU_P2P_ACCESS, CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED),
    SAME(FS_CU_P2P_NATIVE_ATOMICS, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED),
    SAME(FS_CU_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED),
    SAME(FS_CU_FUNCTION_PTX_VERSION, CU_FUNC_ATTRIBUTE_PTX_VERSION),
    SAME(FS_CU_LAUNCH_EARLY, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION),
    SAME(FS_CU_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING),
    SAME(FS_CU_HOST_PORTABLE_AND_MAPPED, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP),
    SAME(FS_CU_POINTER_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE),
    SAME(FS_CU_MEMORY_DEVICE, CU_MEMORYTYPE_DEVICE),
    SAME(FS_CU_PAGEABLE_MEMORY_ACCESS, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS),
    SAME(FS_CU_ALLOCATION_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED),
    SAME(FS_CU_HANDLE_DESCRIPTOR, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
    SAME(FS_CU_LOCATION_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE),
    SAME(FS_CU_ACCESS_READ_WRITE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE),
    SAME(FS_CU_GRANULARITY_RECOMMENDED, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
    SAME(FS_CU_ERROR_NOT_FOUND, CUDA_ERROR_NOT_FOUND),
    SAME(FS_CU_ERROR_NOT_READY, CUDA_ERROR_NOT_READY),
    SAME(FS_CU_WRITE_32, CU_STREAM_MEM_OP_WRITE_VALUE_32),
    SAME(FS_CU_WRITE_64, CU_STREAM_MEM_OP_WRITE_VALUE_64),
    SAME(FS_CU_LIMIT_STACK, CU_LIMIT_STACK_SIZE),
    SAME(FS_CU_MEMORY_HOST, CU_MEMORYTYPE_HOST),
    SAME(FS_CU_RDMA_SUPPORTED, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED),
    SAME(FS_CU_RDMA_WITH_VMM_SUPPORTED, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED),
    SAME(FS_CU_RDMA_FLUSH_OPTIONS, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS),
    SAME(FS_CU_RDMA_FLUSH_BY_HOST, CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST),
    SAME(FS_CU_RDMA_ORDERING, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING),
    SAME(FS_CU_RDMA_ORDERED_FOR_ALL, CU_GPU_DIRECT_RDMA_WRITES_ORDERING_ALL_DEVICES),
    SAME(FS_CU_RDMA_ORDERED_FOR_OWNER, CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER),
    SAME(FS_CU_FLUSH_CURRENT_CONTEXT, CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX),
    SAME(FS_CU_FLUSH_TO_ALL, CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES),
    SAME(FS_CU_DMA_BUF_SUPPORTED, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED),
    SAME(FS_CU_CAPTURE_ACTIVE, CU_STREAM_CAPTURE_STATUS_ACTIVE),
    SAME(FS_CU_DEPENDENCIES_ADD, CU_STREAM_ADD_CAPTURE_DEPENDENCIES),
    SAME(FS_CU_EVENT_UNTIMED, CU_EVENT_DISABLE_TIMING),
    SAME(FS_CU_WAIT_AT_LEAST, CU_STREAM_WAIT_VALUE_GEQ),
    SAME(FS_CU_WAIT_EXTERNAL, CU_EVENT_WAIT_EXTERNAL),
    SAME(FS_CU_NODE_ALLOCATE, CU_GRAPH_NODE_TYPE_MEM_ALLOC),
    SAME(FS_CU_NODE_FREE, CU_GRAPH_NODE_TYPE_MEM_FREE),
#if CUDA_VERSION >= 12030
    SAME(FS_CU_NODE_CONDITIONAL, CU_GRAPH_NODE_TYPE_CONDITIONAL),
#else
    SAME(FS_CU_NODE_CONDITIONAL, FS_CU_NODE_CONDITIONAL), /* newer than this toolkit */
#endif
    SAME(FS_CU_CONTEXT_SYNC_MEMOPS, CU_CTX_SYNC_MEMOPS),
    SAME(FS_CU_MODULES_LAZY, CU_MODULE_LAZY_LOADING),
    SAME(FS_CU_RANGE_DMA_BUF, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD),
};

TEST(constants_are_equal)
{
    for (const auto &c : constants)
        if (c.ours != c.theirs)
            FAIL("%s is %ld, and %ld in the toolkit", c.name, c.ours, c.theirs);
}

static const char *header;

TEST(no_constant_is_left_out)
{
    for (const char *at = read_text(header); (at = strstr(at, "FS_CU_")); at++) {
        const size_t length = strspn(at, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
        bool listed = false;
        for (const auto &c : constants)
            listed |= strlen(c.name) == length && strncmp(c.name, at, length) == 0;
        if (!listed)
            FAIL("Add %.*s to the constants in %s", (int)length, at, __FILE__);
    }
}

#define SAME_FIELD(Ours, ours, Theirs, theirs)                \
    CHECK_EQ(offsetof(Ours, ours), offsetof(Theirs, theirs)); \
    CHECK_EQ(sizeof(Ours{}.ours), sizeof(Theirs{}.theirs))

TEST(structs_have_the_same_layout)
{
    CHECK_EQ(sizeof(fs_cu_allocation), sizeof(CUmemAllocationProp));
    SAME_FIELD(fs_cu_allocation, type, CUmemAllocationProp, type);
    SAME_FIELD(fs_cu_allocation, handle_types, CUmemAllocationProp, requestedHandleTypes);
    SAME_FIELD(fs_cu_allocation, location_type, CUmemAllocationProp, location.type);
    SAME_FIELD(fs_cu_allocation, device, CUmemAllocationProp, location.id);
    SAME_FIELD(fs_cu_allocation, windows, CUmemAllocationProp, win32HandleMetaData);
    SAME_FIELD(fs_cu_allocation, rdma_capable, CUmemAllocationProp, allocFlags.gpuDirectRDMACapable);
    CHECK_EQ(sizeof(fs_cu_value_write), sizeof(CUstreamBatchMemOpParams));
    SAME_FIELD(fs_cu_value_write, operation, CUstreamBatchMemOpParams, operation);
    SAME_FIELD(fs_cu_value_write, address, CUstreamBatchMemOpParams, writeValue.address);
    SAME_FIELD(fs_cu_value_write, value32, CUstreamBatchMemOpParams, writeValue.value);
    SAME_FIELD(fs_cu_value_write, value64, CUstreamBatchMemOpParams, writeValue.value64);
    SAME_FIELD(fs_cu_value_write, flags, CUstreamBatchMemOpParams, writeValue.flags);
    CHECK_EQ(sizeof(fs_cu_rows), sizeof(CUDA_MEMCPY2D));
    SAME_FIELD(fs_cu_rows, from.memory_type, CUDA_MEMCPY2D, srcMemoryType);
    SAME_FIELD(fs_cu_rows, from.host, CUDA_MEMCPY2D, srcHost);
    SAME_FIELD(fs_cu_rows, from.pitch, CUDA_MEMCPY2D, srcPitch);
    SAME_FIELD(fs_cu_rows, to.memory_type, CUDA_MEMCPY2D, dstMemoryType);
    SAME_FIELD(fs_cu_rows, to.device, CUDA_MEMCPY2D, dstDevice);
    SAME_FIELD(fs_cu_rows, to.pitch, CUDA_MEMCPY2D, dstPitch);
    SAME_FIELD(fs_cu_rows, width, CUDA_MEMCPY2D, WidthInBytes);
    SAME_FIELD(fs_cu_rows, height, CUDA_MEMCPY2D, Height);
    CHECK_EQ(sizeof(fs_cu_access), sizeof(CUmemAccessDesc));
    SAME_FIELD(fs_cu_access, location_type, CUmemAccessDesc, location.type);
    SAME_FIELD(fs_cu_access, device, CUmemAccessDesc, location.id);
    SAME_FIELD(fs_cu_access, flags, CUmemAccessDesc, flags);
    CHECK_EQ(sizeof(fs_cu_launch_attribute), sizeof(CUlaunchAttribute));
    SAME_FIELD(fs_cu_launch_attribute, id, CUlaunchAttribute, id);
    SAME_FIELD(fs_cu_launch_attribute, value, CUlaunchAttribute, value);
    CHECK_EQ(sizeof(fs_cu_launch), sizeof(CUlaunchConfig));
    SAME_FIELD(fs_cu_launch, block[0], CUlaunchConfig, blockDimX);
    SAME_FIELD(fs_cu_launch, shared_bytes, CUlaunchConfig, sharedMemBytes);
    SAME_FIELD(fs_cu_launch, stream, CUlaunchConfig, hStream);
    CHECK_EQ(offsetof(fs_cu_launch, attributes), offsetof(CUlaunchConfig, attrs));
    SAME_FIELD(fs_cu_launch, attribute_count, CUlaunchConfig, numAttrs);
}

/* Whether a value of our type can stand for one of theirs: the same size, and so for what it points to. */
template <typename Ours, typename Theirs> constexpr bool alike()
{
    using Target = std::remove_pointer_t<Ours>;
    if constexpr (std::is_pointer_v<Ours> && !std::is_void_v<Target>) {
        return std::is_pointer_v<Theirs> && alike<Target, std::remove_pointer_t<Theirs>>();
    } else {
        /* NOLINTNEXTLINE(bugprone-sizeof-expression): handles are pointers to structs */
        return sizeof(Ours) == sizeof(Theirs) && !std::is_floating_point_v<Theirs>;
    }
}

template <typename... Ours, typename... Theirs>
constexpr bool same_parameters(int (*)(Ours...), CUresult (*)(Theirs...))
{
    if constexpr (sizeof...(Ours) == sizeof...(Theirs))
        return (alike<Ours, Theirs>() && ...);
    return false;
}

#if CUDA_VERSION >= 13000
/* Every driver has these, but this toolkit shows only versions that CUDA 12.1 lacks. */
#undef cuStreamUpdateCaptureDependencies
#undef cuGraphAddDependencies
#undef cuGraphRemoveDependencies
extern "C" {
CUresult cuCtxCreate_v2(CUcontext *, unsigned, CUdevice);
CUresult cuStreamGetCaptureInfo_v2(CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *,
                                   const CUgraphNode **, size_t *);
CUresult cuStreamUpdateCaptureDependencies(CUstream, CUgraphNode *, size_t, unsigned);
CUresult cuGraphAddDependencies(CUgraph, const CUgraphNode *, const CUgraphNode *, size_t);
CUresult cuGraphRemoveDependencies(CUgraph, const CUgraphNode *, const CUgraphNode *, size_t);
}
#endif

#define QUOTE(text) #text
#define EXPANDED(name) QUOTE(name)

/* cuda.h renames a function to its current version with a macro. A version that it does not choose by default
 * is accepted too, under its own prototype; the unversioned name of a renamed function is an obsolete one. */
TEST(functions_have_the_same_symbols_and_parameters)
{
#define SAME_FUNCTION(name, suffix, parameters)                                                        \
    CHECK_TEXT("cu" #name #suffix, EXPANDED(cu##name##suffix));                                        \
    if (!same_parameters(decltype(fs_cuda::name){}, std::add_pointer_t<decltype(cu##name##suffix)>{})) \
        FAIL("%s has other parameters in the toolkit", "cu" #name #suffix);
    FS_CUDA_FUNCTIONS(SAME_FUNCTION)
}

int main(int argc, char **argv)
{
    header = argv[argc - 1];
    return run_tests({});
}
