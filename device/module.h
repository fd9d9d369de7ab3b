/* Gives each CUDA translation unit its own copy of the view, and tells the runtime where that is. This is
 * why programs need neither -rdc nor a device library. */
#ifndef FS_DEVICE_MODULE_H
#define FS_DEVICE_MODULE_H

#include "view.h"

/* The runtime's hooks. `find` returns the view's device address, or NULL if CUDA does not know it yet. */
#ifdef __cplusplus
extern "C" {
#endif
void farside_module_add(void *(*find)(void), int abi_version);
void farside_module_remove(void *(*find)(void));
#ifdef __cplusplus
}
#endif

#if defined(__CUDACC__) && defined(FS_NAMED_VIEW)

/* A module that is loaded through the driver has no initialisers, so its view is found by name. */
extern "C" {
__constant__ fs_view farside_module_view;
}

#elif defined(__CUDACC__)

static __constant__ fs_view farside_module_view;

namespace
{
/* A C++ initialiser, because a constructor function would run before CUDA registers the symbol. */
struct fs_module_registration {
    static void *find()
    {
        void *address = nullptr;
        if (cudaGetSymbolAddress(&address, farside_module_view) == cudaSuccess)
            return address;
        (void)cudaGetLastError(); /* the program did not cause this error, and must not meet it */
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
