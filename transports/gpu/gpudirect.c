/* GPUDirect RDMA: what the driver offers, and registration of the heap's extents.
 *
 * The GPUDirect guide asks for CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, which memory from cuMemCreate does not take.
 * So a cudaMemcpy or cudaMemset to the heap may return before the NIC can read its result, as it may before
 * a mapped peer can: the program synchronises first. */
#include "transports/gpu/gpudirect.h"
#include "util/cuda_driver.h"

#include <unistd.h>

/* The driver's own module, or either build of its predecessor nv_peer_mem. */
static bool has_peermem(void)
{
    return access("/sys/module/nvidia_peermem/version", F_OK) == 0 ||
           access("/sys/kernel/mm/memory_peers/nv_mem/version", F_OK) == 0 ||
           access("/sys/kernel/mm/memory_peers/nv_mem_nc/version", F_OK) == 0;
}

fs_gpudirect fs_gpudirect_query(const fs_cuda *cuda, int device, fs_error *why_not)
{
    const bool has_dma_buf = fs_cuda_attribute(cuda, device, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED);
    const bool can_flush =
        fs_cuda_attribute(cuda, device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
        CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST;
    const int ordering = fs_cuda_attribute(cuda, device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING);
    const bool needs_flush = ordering < CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
    if (!fs_cuda_attribute(cuda, device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED) ||
        !fs_cuda_attribute(cuda, device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED))
        fs_error_format(why_not, "this GPU does not support it");
    else if (!has_dma_buf && !has_peermem())
        fs_error_format(why_not, "the driver has no dma-buf (use NVIDIA's open kernel modules) and "
                                 "nvidia-peermem is not loaded (modprobe nvidia-peermem)");
    else if (needs_flush && !can_flush)
        fs_error_format(why_not, "this GPU neither orders a NIC's writes nor can flush them");
    else
        return (fs_gpudirect){.possible = true,
                              .has_dma_buf = has_dma_buf,
                              .needs_flush = needs_flush,
                              .peers_need_flush =
                                  can_flush && ordering < CU_GPU_DIRECT_RDMA_WRITES_ORDERING_ALL_DEVICES};
    return (fs_gpudirect){0};
}

fs_memory fs_gpudirect_export(const fs_cuda *cuda, fs_gpudirect support, void *address, size_t bytes)
{
    fs_memory memory = {.address = address, .bytes = bytes, .on_gpu = true, .dma_buf = -1};
    if (support.has_dma_buf && cuda->MemGetHandleForAddressRange(&memory.dma_buf, (CUdeviceptr)address, bytes,
                                                                 CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0))
        memory.dma_buf = -1;
    return memory;
}

int fs_gpudirect_register(fs_transport *transport, fs_memory memory, fs_region **region, fs_error *error)
{
    if (memory.dma_buf >= 0) {
        const int result = transport->register_memory(transport, memory, region, error);
        close(memory.dma_buf); /* the kernel's region holds its own reference */
        /* The NIC's driver or the kernel may lack dma-buf although the GPU has it. */
        if (result == 0 || !has_peermem())
            return result;
        memory.dma_buf = -1;
    }
    return transport->register_memory(transport, memory, region, error);
}
