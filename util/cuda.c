/* Binds the CUDA driver. */
#include "util/cuda.h"

#include "util/library.h"

#include <dlfcn.h>

static const char driver_name[] = "libcuda.so.1";

int fs_cuda_open(fs_cuda *cuda, fs_error *error)
{
#define SYMBOL(name, suffix, parameters) {"cu" #name #suffix, offsetof(fs_cuda, name)},
    static const fs_symbol symbols[] = {FS_CUDA_FUNCTIONS(SYMBOL)};
    void *driver = dlopen(driver_name, RTLD_NOW | RTLD_LOCAL);
    if (!driver)
        return fs_error_set(error, "NVIDIA's driver does not load (%s).", dlerror());
    if (fs_library_bind(driver, "NVIDIA's driver", symbols, sizeof symbols / sizeof *symbols, cuda, error))
        return -1;
    return fs_cuda_check(cuda, cuda->Init(0), "start NVIDIA's driver", error);
}

bool fs_cuda_has_context(void)
{
    static const fs_symbol symbol = {"cuCtxGetCurrent", offsetof(fs_cuda, CtxGetCurrent)};
    fs_cuda cuda;
    fs_error ignored;
    void *context = NULL;
    void *driver = dlopen(driver_name, RTLD_NOW | RTLD_NOLOAD);
    if (!driver)
        return false;
    const bool found = fs_library_bind(driver, driver_name, &symbol, 1, &cuda, &ignored) == 0 &&
                       cuda.CtxGetCurrent(&context) == FS_CU_SUCCESS && context;
    dlclose(driver);
    return found;
}

int fs_cuda_check(const fs_cuda *cuda, int result, const char *action, fs_error *error)
{
    const char *why = NULL;
    if (result == FS_CU_SUCCESS)
        return 0;
    cuda->GetErrorString(result, &why);
    return fs_error_set(error, "Cannot %s: %s (CUDA error %d).", action, why ? why : "unknown error", result);
}
