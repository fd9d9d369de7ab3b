/* A global that is aligned beyond a page makes the linker leave a gap among the writable segments. That
 * changes the whole executable, so this check has one of its own. */
#include "check.h"

static _Alignas(1 << 20) long aligned[2];

JOB(widely_aligned_globals_are_symmetric, 2)
{
    shmem_long_p(&aligned[1], me + 1, next);
    shmem_barrier_all();
    CHECK(aligned[1] == previous + 1);
    shmem_long_p(place(IN_DATA), 1, next);
}
