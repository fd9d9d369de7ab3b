/* NVSHMEM's extensions. Programs expect nvshmem.h to declare them too, so that is where they are. */
#include "nvshmem.h"
