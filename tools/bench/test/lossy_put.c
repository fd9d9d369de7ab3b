/* A put that loses its last 8 bytes, preloaded to show that farside-bench notices. */
#include <dlfcn.h>
#include <stddef.h>

typedef void put_function(void *dest, const void *source, size_t bytes, int pe);
put_function shmem_putmem;

void shmem_putmem(void *dest, const void *source, size_t bytes, int pe)
{
    put_function *real = (put_function *)dlsym(RTLD_NEXT, "shmem_putmem");
    real(dest, source, bytes - 8, pe);
}
