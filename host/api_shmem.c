/* The OpenSHMEM names. They make a library of their own, so that the NVSHMEM names link beside another
 * OpenSHMEM. */
#include "shmemx.h"

#include "host/shims.h"

FS_STANDARD_CALLS(shmem)
FS_ROWS_HOST_TYPES(FS_BY_HOST, shmem)
FS_EXTENDED_CALLS(shmemx, shmemx)

/* Only OpenSHMEM promises symmetric globals, so only its programs pay for them. */
__attribute__((constructor)) static void share_globals(void)
{
    fs_host_share_globals("libfarside_shmem.so");
}

void shmem_init(void)
{
    fs_host_init_or_exit(__func__, (fs_start){.method = FS_BY_LAUNCHER});
}

int shmem_init_thread(int requested, int *provided)
{
    (void)requested;
    if (provided)
        shmem_query_thread(provided);
    return fs_host_init(__func__, (fs_start){.method = FS_BY_LAUNCHER});
}

int shmemx_init_mpi(const void *comm)
{
    return fs_host_init(__func__, (fs_start){.method = FS_BY_MPI, .comm = comm});
}

int shmemx_get_uniqueid(shmemx_uniqueid_t *id)
{
    memset(id, 0, sizeof *id);
    return fs_host_make_id(__func__, id->bytes);
}

int shmemx_init_uniqueid(const shmemx_uniqueid_t *id, int rank, int size)
{
    return fs_host_init(__func__,
                        (fs_start){.method = FS_BY_UNIQUE_ID, .id = id->bytes, .rank = rank, .size = size});
}

void shmem_query_thread(int *provided)
{
    *provided = SHMEM_THREAD_MULTIPLE;
}

void shmem_finalize(void)
{
    fs_host_finalize(__func__);
}

void shmem_info_get_version(int *major, int *minor)
{
    *major = SHMEM_MAJOR_VERSION, *minor = SHMEM_MINOR_VERSION;
}

void shmem_info_get_name(char *name)
{
    memcpy(name, SHMEM_VENDOR_STRING, sizeof SHMEM_VENDOR_STRING);
}

int shmem_pe_accessible(int pe)
{
    return pe < fs_host_n_pes(FS_THIS_CALL) && pe >= 0;
}

int shmem_addr_accessible(const void *addr, int pe)
{
    return fs_host_accessible(FS_THIS_CALL, addr, pe);
}

void *shmem_malloc(size_t size)
{
    return fs_host_allocate(__func__, (fs_heap_request){.size = size, .alignment = 1});
}

void *shmem_calloc(size_t count, size_t size)
{
    return fs_host_allocate(__func__, (fs_heap_request){fs_bytes(count, size), 1, .zeroed = true});
}

void *shmem_align(size_t alignment, size_t size)
{
    return fs_host_allocate(__func__, (fs_heap_request){.size = size, .alignment = alignment});
}

void *shmem_malloc_with_hints(size_t size, long hints)
{
    return fs_host_allocate(__func__, (fs_heap_request){size, 1, .on_gpu = hints & SHMEMX_MALLOC_DEVICE});
}

void shmem_free(void *ptr)
{
    fs_host_free(__func__, ptr);
}

static int contexts_of(const shmem_team_config_t *config, long mask)
{
    return config && mask & SHMEM_TEAM_NUM_CONTEXTS && config->num_contexts > 0 ? config->num_contexts : 0;
}

int shmem_team_split_strided(shmem_team_t parent_team, int start, int stride, int size,
                             const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team)
{
    return fs_host_team_split(__func__, parent_team, start, stride, size, contexts_of(config, config_mask),
                              new_team);
}

int shmem_team_split_2d(shmem_team_t parent_team, int xrange, const shmem_team_config_t *xaxis_config,
                        long xaxis_mask, shmem_team_t *xaxis_team, const shmem_team_config_t *yaxis_config,
                        long yaxis_mask, shmem_team_t *yaxis_team)
{
    const int contexts[2] = {contexts_of(xaxis_config, xaxis_mask), contexts_of(yaxis_config, yaxis_mask)};
    return fs_host_team_split_2d(__func__, parent_team, xrange, contexts, xaxis_team, yaxis_team);
}

int shmem_team_get_config(shmem_team_t team, long config_mask, shmem_team_config_t *config)
{
    const int contexts = fs_host_team_contexts(__func__, team);
    if (contexts < 0 || config_mask & ~SHMEM_TEAM_NUM_CONTEXTS || (config_mask && !config))
        return 1;
    if (config_mask)
        config->num_contexts = contexts;
    return 0;
}

void shmem_team_destroy(shmem_team_t team)
{
    fs_host_team_destroy(__func__, team);
}

int shmemx_team_get_uniqueid(uint64_t *id)
{
    *id = fs_host_team_make_id(__func__);
    return 0;
}

int shmemx_team_init(shmem_team_t *team, uint64_t id, int size, int my_index)
{
    return fs_host_team_join(__func__, id, size, my_index, 0, team);
}
