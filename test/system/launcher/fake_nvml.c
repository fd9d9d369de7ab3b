/* Stands in for libnvidia-ml.so.1, with as many GPUs as FAKE_GPUS says. GPU 2 is GPU-2222-fake. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int nvmlInit_v2(void);
int nvmlShutdown(void);
int nvmlDeviceGetCount_v2(unsigned *count);
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device);
int nvmlDeviceGetUUID(void *device, char *text, unsigned size);

enum { NO_PERMISSION = 4, DRIVER_NOT_LOADED = 9 };

static unsigned setting(const char *name)
{
    const char *text = getenv(name);
    return text ? (unsigned)strtoul(text, NULL, 10) : 0;
}

int nvmlInit_v2(void)
{
    return setting("FAKE_GPUS") ? 0 : DRIVER_NOT_LOADED;
}

int nvmlShutdown(void)
{
    return 0;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = setting("FAKE_GPUS");
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
    *device = (void *)(uintptr_t)index;
    return index < setting("FAKE_DENIED_GPUS") ? NO_PERMISSION : 0;
}

int nvmlDeviceGetUUID(void *device, char *text, unsigned size)
{
    snprintf(text, size, "GPU-%04u-fake", 1111 * (unsigned)(uintptr_t)device);
    return 0;
}
