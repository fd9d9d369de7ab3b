/* A program can replace a call, and reach the library's by its profiling name. */
#include "check.h"

#include <pshmem.h>

static int puts_seen, mallocs_seen;

void shmem_long_p(long *dest, long value, int pe)
{
    puts_seen++;
    pshmem_long_p(dest, value, pe);
}

void *shmem_malloc(size_t size)
{
    mallocs_seen++;
    return pshmem_malloc(size);
}

JOB(a_profiler_sees_each_call_once, 2)
{
    long *a = shmem_malloc(sizeof *a), *b = shmalloc(sizeof *b);
    shmem_pcontrol(2, "ignored");
    shmem_p(a, me, next);
    shmem_ctx_long_p(SHMEM_CTX_DEFAULT, b, me, next);
    pshmem_barrier_all();
    CHECK(*a == previous && *b == previous && puts_seen == 1 && mallocs_seen == 1);
}
