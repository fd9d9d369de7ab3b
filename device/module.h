/* Gives each CUDA module its own copy of the device state, and tells the runtime where that is. This is
 * why programs need neither -rdc nor a device library. */
#ifndef FS_DEVICE_MODULE_H
#define FS_DEVICE_MODULE_H

#include "abi.h"

#ifdef __CUDACC_RTC__
#define FS_DRIVER_MODULE
#else
/* The runtime's hooks. `find` returns the device state's address, or NULL if CUDA does not know it
 * yet. */
#ifdef __cplusplus
extern "C" {
#endif
void farside_module_add(void *(*find)(void), int abi_version);
void farside_module_remove(void *(*find)(void));
void farside_module_retry(void); /* after all of a library's initialisers */
#ifdef __cplusplus
}
#endif
#endif

/* A module that is loaded through the driver has no initialisers, so its device state is found by name. */
#define FS_STATE_PREFIX "farside_module_view_"
#define FS_STATE_OF_VERSION(version) farside_module_view_##version
#define FS_STATE_OF(version) FS_STATE_OF_VERSION(version)
#define FS_STATE FS_STATE_OF(FS_ABI_VERSION)

#ifdef __CUDACC__
extern "C" {
#if defined(__CUDACC_RDC__) && defined(__CUDA_ARCH__)
/* The units of a device link share one device state, which keeps its name and spares their 64 KiB of
 * constants. The host still has a handle in each unit, since a program may hold several such links. */
#pragma nv_diagnostic push
#pragma nv_diag_suppress 3033 /* inline variables before C++17 */
inline __constant__ fs_device_state FS_STATE;
#pragma nv_diagnostic pop
#elif defined(FS_DRIVER_MODULE)
__constant__ fs_device_state FS_STATE;
#else
static __constant__ fs_device_state FS_STATE;
#endif
}
#endif

#if defined(__CUDACC__) && !defined(FS_DRIVER_MODULE)

namespace
{
/* A C++ initialiser, because a constructor function would run before CUDA registers the symbol. */
struct fs_module_registration {
    static void *find()
    {
        void *address = nullptr;
        if (cudaGetSymbolAddress(&address, FS_STATE) == cudaSuccess)
            return address;
        (void)cudaGetLastError(); /* the program did not cause this error, and must not see it */
        return nullptr;
    }
    fs_module_registration() noexcept
    {
        farside_module_add(find, FS_ABI_VERSION);
    }
    ~fs_module_registration()
    {
        farside_module_remove(find);
    }
} fs_this_module;
} // namespace

#endif
#endif
