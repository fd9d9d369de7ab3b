/* Provides the integer types, which are all that the public declarations need of the C library. NVRTC has no
 * C library, so there they come from libcu++ or are defined here. */
#ifndef FS_DEVICE_STANDARD_H
#define FS_DEVICE_STANDARD_H

#ifndef __CUDACC_RTC__

#include <stddef.h>
#include <stdint.h>

#elif __has_include(<cuda/std/cstdint>)

#include <cuda/std/cstdint>

#else

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
typedef uint64_t uintptr_t;
#define INT32_MAX 0x7fffffff
#define UINT32_MAX 0xffffffffU
#define PTRDIFF_MAX 0x7fffffffffffffffL
#define SIZE_MAX 0xffffffffffffffffUL

#endif
#endif
