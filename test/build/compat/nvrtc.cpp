/* The public headers compile under NVRTC without a warning, with and without CUDA's headers at hand. */
#include "compiler.h"

#include <cstdio>

static const std::string nvshmem = R"(
#include <nvshmem.h>
#include <nvshmemx.h>
extern "C" __global__ void kernel(uint64_t *words)
{
    nvshmemx_signal_op(words, 1, NVSHMEM_SIGNAL_SET, nvshmem_my_pe());
    words[9] = nvshmem_uint64_wait_until_any(words, 2, NULL, NVSHMEM_CMP_EQ, 1) == SIZE_MAX;
})";
static const std::string others = R"(
#include <farside.h>
#include <shmemx.h>
__global__ void generic(long *words) { shmem_p(words, 1L, 0); }
)";
static const std::string with_libraries = R"(
#include <cuda/std/cstdint>
#include <cuda_fp16.h>
__global__ void halves(__half *at) { nvshmem_half_p(at, __float2half(1), 0); }
)";

int main()
{
    const std::string outputs[] = {
        compile(nvshmem + others, {"-std=c++14"}, false),
        compile(nvshmem + with_libraries, {"-std=c++17", "-rdc=true", "-default-device"}, true)};
    for (const std::string &ptx : outputs)
        for (const char *wanted : {"farside_module_view_", "ld.acquire.sys"})
            if (ptx.find(wanted) == std::string::npos)
                return printf("the PTX lacks %s\n", wanted), 1;
    return 0;
}
