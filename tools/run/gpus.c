/* Counts GPUs through NVML, which costs less than cuInit and sees only those that a container exposes.
 * NVML knows nothing of CUDA_VISIBLE_DEVICES, so CUDA's rules for it are applied here. */
#include "tools/run/gpus.h"

#include "util/library.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_GPUS = 64, UUID_SIZE = 96 };

typedef struct nvml {
    int (*init)(void);
    int (*shutdown)(void);
    int (*count)(unsigned *count);
    int (*device)(unsigned index, void **device);
    int (*uuid)(void *device, char *text, unsigned size);
} nvml;

typedef struct gpu_list {
    int count;
    char uuids[MAX_GPUS][UUID_SIZE];
} gpu_list;

static void list_gpus(gpu_list *gpus)
{
    static const fs_symbol symbols[] = {{"nvmlInit_v2", offsetof(nvml, init)},
                                        {"nvmlShutdown", offsetof(nvml, shutdown)},
                                        {"nvmlDeviceGetCount_v2", offsetof(nvml, count)},
                                        {"nvmlDeviceGetHandleByIndex_v2", offsetof(nvml, device)},
                                        {"nvmlDeviceGetUUID", offsetof(nvml, uuid)}};
    nvml api;
    fs_error ignored;
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!library ||
        fs_library_bind(library, "NVML", symbols, sizeof symbols / sizeof *symbols, &api, &ignored) ||
        api.init())
        return;
    unsigned count = 0;
    api.count(&count);
    for (unsigned i = 0; i < count && gpus->count < MAX_GPUS; i++) {
        void *device;
        if (!api.device(i, &device)) /* fails for a GPU that a cgroup denies us */
            api.uuid(device, gpus->uuids[gpus->count++], UUID_SIZE);
    }
    api.shutdown();
}

/* The GPU that an index or the start of a UUID names, or -1. */
static int find_gpu(const gpu_list *gpus, const char *name, size_t length)
{
    char *end;
    long index = strtol(name, &end, 10);
    if (end != name)
        return index >= 0 && index < gpus->count ? (int)index : -1;
    for (int i = 0; length > strlen("GPU-") && i < gpus->count; i++)
        if (!strncmp(gpus->uuids[i], name, length))
            return i;
    return -1;
}

int fs_gpus_count(void)
{
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    if (entry && (!*entry || *entry == '-'))
        return 0; /* without waking the driver */
    gpu_list gpus = {0};
    list_gpus(&gpus);
    if (!entry || !gpus.count)
        return gpus.count;
    if (!strncmp(entry, "MIG-", 4))
        return 1; /* a process uses one MIG instance */

    bool named[MAX_GPUS] = {false};
    for (int count = 0;; count++) {
        size_t length = strcspn(entry, ",");
        int gpu = find_gpu(&gpus, entry, length);
        if (gpu < 0)
            return count; /* CUDA stops at the first entry that names no GPU */
        if (named[gpu])
            return 0; /* and refuses a list that names one twice */
        named[gpu] = true;
        entry += length + (entry[length] == ',');
    }
}
