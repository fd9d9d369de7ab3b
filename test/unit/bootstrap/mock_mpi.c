/* An MPI of one rank that poses as libraries that cannot be installed here. MOCK_MPI_VERSION is what it calls
 * itself, and MOCK_MPI_STANDARD_ABI switches its handles from MPICH's to those of MPI 5. With
 * MOCK_MPI_UNSTARTED it has not been initialised. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

static int is_standard(void)
{
    return getenv("MOCK_MPI_STANDARD_ABI") != NULL;
}

static int answer(uintptr_t comm, int *out, int value)
{
    *out = value;
    return comm != (is_standard() ? 0x101 : 0x44000000);
}

int MPI_Initialized(int *flag)
{
    *flag = !getenv("MOCK_MPI_UNSTARTED");
    return 0;
}

int MPI_Finalized(int *flag)
{
    *flag = 0;
    return 0;
}

int MPI_Abi_get_version(int *major, int *minor)
{
    *major = is_standard() ? 1 : -1;
    *minor = is_standard() ? 0 : -1;
    return 0;
}

int MPI_Get_library_version(char *text, int *length)
{
    const char *version = getenv("MOCK_MPI_VERSION");
    *length = snprintf(text, 256, "%s", version ? version : "");
    return 0;
}

int MPI_Error_string(int code, char *text, int *length)
{
    *length = snprintf(text, 256, "mock error %d", code);
    return 0;
}

int MPI_Comm_test_inter(uintptr_t comm, int *flag)
{
    return answer(comm, flag, 0);
}

int MPI_Comm_rank(uintptr_t comm, int *rank)
{
    return answer(comm, rank, 0);
}

int MPI_Comm_size(uintptr_t comm, int *size)
{
    return answer(comm, size, 1);
}

int MPI_Test(void *request, int *flag, void *status)
{
    (void)request, (void)status;
    *flag = 1;
    return 0;
}

/* Only a wait would need groups. */
#define UNUSED(name) \
    int name(void)   \
    {                \
        abort();     \
    }
UNUSED(MPI_Comm_group)
UNUSED(MPI_Group_translate_ranks)
UNUSED(MPI_Group_free)

int MPI_Iallgather(const void *mine, int count, uintptr_t type, void *all, int all_count, uintptr_t all_type,
                   uintptr_t comm, void *request)
{
    (void)request;
    memcpy(all, mine, (size_t)count);
    return answer(comm, &(int){0}, 0) || type != (is_standard() ? 0x247 : 0x4c00010d) || all_type != type ||
           all_count != count;
}
