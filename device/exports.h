/* Makes a translation unit define every device call, so that other units need only declare those that they
 * use. That is how Numba binds to them. The linker drops the rest. */
#ifndef FS_DEVICE_EXPORTS_H
#define FS_DEVICE_EXPORTS_H

/* The thousands of calls share one copy of each operation, or the unit would take hours to compile. */
template <class Function, Function *function> struct fs_shared;
template <class Result, class... Parameters, Result (*function)(Parameters...)>
struct fs_shared<Result(Parameters...), function> {
    static __device__ __noinline__ FS_REGISTER_LIMIT Result call(Parameters... arguments)
    {
        return function(arguments...);
    }
};

#define FS_DO(operation) fs_shared<decltype(fs_##operation), fs_##operation>::call
/* Weak, so that several such units can be linked. */
#define FS_DEVICE_CALL __device__ __attribute__((weak))

#endif
