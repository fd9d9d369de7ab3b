/* Finds the MPI among the objects that the program has loaded, and works out its ABI. */
#include "bootstrap/mpi_library.h"
#include "util/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { VERSION_BYTES = 8192 }; /* the largest MPI_MAX_LIBRARY_VERSION_STRING of any ABI */

int fs_mpi_check_running(const fs_mpi_library *mpi, fs_error *error)
{
    int started = 0, ended = 0;
    mpi->Initialized(&started);
    mpi->Finalized(&ended);
    if (ended)
        return fs_error_set(error, "MPI is already finalised. Initialise Farside before MPI_Finalize.");
    if (!started)
        return fs_error_set(error, "MPI is not initialised. Call MPI_Init first.");
    return 0;
}

static bool has_standard_abi(void *object)
{
    int (*get_version)(int *, int *);
    void *address = dlsym(object, "MPI_Abi_get_version");
    memcpy(&get_version, &address, sizeof address);
    int major = -1, minor = -1;
    return address && !get_version(&major, &minor) && major == 1;
}

static int identify_abi(void *object, fs_mpi_library *mpi, fs_error *error)
{
    /* First, since MPICH and Open MPI keep their names when they are built for the ABI of MPI 5. */
    if (has_standard_abi(object)) {
        mpi->comm_world = 0x101;
        mpi->comm_null = 0x100;
        mpi->byte = 0x247;
        return 0;
    }
    mpi->comm_world = (fs_mpi_handle)dlsym(object, "ompi_mpi_comm_world");
    mpi->comm_null = (fs_mpi_handle)dlsym(object, "ompi_mpi_comm_null");
    mpi->byte = (fs_mpi_handle)dlsym(object, "ompi_mpi_byte");
    if (mpi->comm_world && mpi->comm_null && mpi->byte)
        return 0;

    char version[VERSION_BYTES + 1] = "";
    int length = 0;
    mpi->Get_library_version(version, &length);
    /* Cray's says "CRAY MPICH". */
    if (strstr(version, "MPICH") || strstr(version, "MVAPICH") || strstr(version, "Intel(R) MPI")) {
        mpi->comm_world = 0x44000000;
        mpi->comm_null = 0x04000000;
        mpi->byte = 0x4c00010d;
        mpi->handles_are_ints = true;
        return 0;
    }
    version[strcspn(version, "\n")] = '\0';
    return fs_error_set(error,
                        "The program's MPI, \"%.100s\", has an unknown ABI. Use Open MPI or an MPI with "
                        "MPICH's ABI, or initialise with a unique id sent by MPI_Bcast.",
                        version);
}

static int bind_library(void *object, fs_mpi_library *mpi, fs_error *error)
{
#define SYMBOL(name, ...) {"MPI_" #name, offsetof(fs_mpi_library, name)},
    static const fs_symbol symbols[] = {FS_MPI_FUNCTIONS(SYMBOL)};
    *mpi = (fs_mpi_library){0};
    if (fs_library_bind(object, "The program's MPI", symbols, sizeof symbols / sizeof *symbols, mpi, error) ||
        fs_mpi_check_running(mpi, error))
        return -1;
    return identify_abi(object, mpi, error);
}

typedef struct object_query {
    int skip;
    char path[PATH_MAX];
} object_query;

/* Only copies the name: dlopen in here would take the loader's locks in the wrong order. */
static int name_object(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    object_query *query = data;
    if (query->skip-- > 0)
        return 0;
    snprintf(query->path, sizeof query->path, "%s", info->dlpi_name);
    return 1;
}

int fs_mpi_find(fs_mpi_library *mpi, fs_error *error)
{
    /* The program itself comes first, and stands for the global scope. That matters: it may hold the live
     * copies of Open MPI's constants. The later objects reveal an MPI that was loaded RTLD_LOCAL. */
    bool seen = false;
    for (int index = 0;; index++) {
        object_query query = {.skip = index};
        if (!dl_iterate_phdr(name_object, &query))
            break;
        void *object = dlopen(index ? query.path : NULL, RTLD_LAZY | RTLD_NOLOAD);
        if (!object)
            continue;
        bool usable = false;
        if (dlsym(object, "MPI_Initialized")) {
            fs_error later;
            usable = !bind_library(object, mpi, seen ? &later : error);
            seen = true;
        }
        dlclose(object);
        if (usable)
            return 0;
    }
    if (seen)
        return -1;
    return fs_error_set(error, "The program has loaded no MPI library. Link one (a static one needs "
                               "-rdynamic and --whole-archive) and call MPI_Init first, or initialise with a "
                               "unique id.");
}

fs_mpi_state fs_mpi_find_state(void)
{
    static const char name[] = "Open MPI v";
    char version[VERSION_BYTES + 1] = "";
    fs_mpi_library mpi = {0};
    fs_error error;
    int started = 0, ended = 0, length = 0;
    if (fs_mpi_find(&mpi, &error) == 0)
        return FS_MPI_RUNNING;
    if (!mpi.Get_library_version) /* it is bound after the other two that are called here */
        return FS_MPI_UNUSED;
    mpi.Initialized(&started);
    mpi.Finalized(&ended);
    if (started || ended)
        return ended ? FS_MPI_ENDED : FS_MPI_UNUSED;
    mpi.Get_library_version(version, &length);
    const bool is_open_mpi_5 =
        !strncmp(version, name, strlen(name)) && strtol(version + strlen(name), NULL, 10) >= 5;
    return is_open_mpi_5 ? FS_MPI_MUST_CONNECT_FIRST : FS_MPI_UNUSED;
}
