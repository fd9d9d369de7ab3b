/* Keeps the device state up to date in the program's CUDA modules. Each module has its own copy.
 *
 * A translation unit registers itself from a static initialiser: before init, or after it if its library is
 * opened later. A module loaded through the driver API is registered by the program. */
#include "host/gpu/modules.h"
#include "device/module.h"
#include "host/core/failure.h"
#include "host/core/fault.h"
#include "host/core/log.h"
#include "host/gpu/device_query.h"
#include "host/gpu/driver.h"
#include "host/gpu/pointers.h"

#include <stdlib.h>

/* With -rdc, a late translation unit registers before CUDA knows it, so later calls retry the look-up. The
 * retries are limited, since a unit that has no code for this GPU never succeeds. */
enum { ATTEMPTS = 4 };

typedef struct module {
    void *(*find)(void); /* a translation unit's look-up of its device state */
    const void *handle;  /* or else the CUmodule or CUlibrary */
    void *state;
    unsigned char last_seen[sizeof(fs_device_state)]; /* its last known contents, for is_still_loaded */
    int abi_version;
    int attempts;
    unsigned search; /* the number of the last search that tried this module */
    bool is_current;
    struct module *next;
} module;

static struct {
    pthread_mutex_t lock;
    module *first;
    unsigned searches;
    _Atomic bool some_missing;
} modules = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void drop(module **link)
{
    module *m = *link;
    *link = m->next;
    free(m);
}

/* Returns the link that points to the module, or else the list's final NULL link. */
static module **link_to(void *(*find)(void), const void *handle)
{
    module **link = &modules.first;
    while (*link && ((*link)->find != find || (*link)->handle != handle))
        link = &(*link)->next;
    return link;
}

static int refuse_version(int version, fs_error *error)
{
    return fs_error_set(
        error,
        "The program's kernels were compiled for Farside's ABI version %d, and this library has %d. "
        "Compile them again with this library's headers.",
        version, FS_ABI_VERSION);
}

/* Programs unload modules without telling the runtime, and the memory may have been reused by now. */
static bool is_still_loaded(fs_job *job, const char *call, const module *m)
{
    unsigned char now[sizeof m->last_seen];
    if (!fs_gpu_knows(job, m->state))
        return false;
    fs_gpu_copy(job, call, now, m->state, sizeof now);
    return memcmp(now, m->last_seen, sizeof now) == 0;
}

void fs_modules_image(unsigned char image[sizeof(fs_device_state)], const fs_device_state *state)
{
    memcpy(image, state, sizeof *state);
    if (state->allocation_table) /* see device/allocation_table.h */
        memset(image + offsetof(fs_device_state, heap_size), 0, sizeof state->heap_size);
}

static void write_state(fs_job *job, const char *call, module *m, const fs_device_state *state)
{
    if (m->handle && !is_still_loaded(job, call, m)) {
        m->state = NULL;
        return;
    }
    fs_modules_image(m->last_seen, state);
    fs_gpu_copy_async(job, call, m->state, m->last_seen, sizeof m->last_seen, job->gpu.stream);
}

/* Asks CUDA for the address of one unit's device state, or of all if `only` is NULL. That can open a library,
 * so it is done without the lock, which a thread inside dlopen may be waiting for. Returns whether it found
 * any. */
static bool search(fs_job *job, const char *call, void *(*only)(void))
{
    bool found = false;
    pthread_mutex_lock(&modules.lock);
    const unsigned this_search = ++modules.searches;
    for (module *m = modules.first; m;) {
        void *(*const find)(void) = m->find;
        if (!find || (only && find != only) || m->state || m->attempts >= ATTEMPTS ||
            m->search >= this_search) {
            m = m->next;
            continue;
        }
        m->search = this_search;
        pthread_mutex_unlock(&modules.lock);
        void *previous = fs_gpu_enter(job, call), *state = find();
        fs_gpu_leave(job, previous);
        pthread_mutex_lock(&modules.lock);
        if ((m = *link_to(find, NULL)) && !(m->state = state) && ++m->attempts < ATTEMPTS)
            modules.some_missing = true;
        found |= state != NULL;
        m = modules.first;
    }
    pthread_mutex_unlock(&modules.lock);
    return found;
}

static void fill(fs_job *job, const char *call, bool rewrite_current)
{
    fs_error error;
    pthread_mutex_lock(&modules.lock);
    for (module *m = modules.first; m; m = m->next) {
        if (m->abi_version != FS_ABI_VERSION && refuse_version(m->abi_version, &error)) {
            fs_fatal(job, call, "%s", error.text);
            continue;
        }
        if (m->state && (rewrite_current || !m->is_current))
            write_state(job, call, m, &job->gpu.state);
        m->is_current = m->state != NULL;
    }
    pthread_mutex_unlock(&modules.lock);
    fs_gpu_wait(job, call, job->gpu.stream);
}

void fs_modules_publish(fs_job *job, const char *call, bool rewrite_current)
{
    modules.some_missing = false;
    if (job->gpu.state.n_pes)
        search(job, call, NULL);
    fill(job, call, rewrite_current);
}

void fs_modules_retry(fs_job *job, const char *call)
{
    if (FS_UNLIKELY(modules.some_missing) && job == &fs_default_job)
        fs_modules_publish(job, call, false);
}

void fs_modules_forget(void)
{
    pthread_mutex_lock(&modules.lock);
    for (module **link = &modules.first; *link;) {
        (*link)->state = NULL, (*link)->attempts = 0, (*link)->is_current = false;
        if ((*link)->handle)
            drop(link);
        else
            link = &(*link)->next;
    }
    pthread_mutex_unlock(&modules.lock);
}

bool fs_modules_exist(void)
{
    pthread_mutex_lock(&modules.lock);
    const bool exist = modules.first != NULL;
    pthread_mutex_unlock(&modules.lock);
    return exist;
}

int fs_modules_check(fs_error *error)
{
    pthread_mutex_lock(&modules.lock);
    const module *m = modules.first;
    while (m && m->abi_version == FS_ABI_VERSION)
        m = m->next;
    const int result = m ? refuse_version(m->abi_version, error) : 0;
    pthread_mutex_unlock(&modules.lock);
    return result;
}

static void add(fs_job *job, const char *call, module wanted)
{
    module *m = fs_allocate(job, call, 1, sizeof *m);
    if (!m)
        return;
    pthread_mutex_lock(&modules.lock);
    *m = wanted;
    m->next = modules.first, modules.first = m;
    modules.some_missing = true;
    pthread_mutex_unlock(&modules.lock);
}

static bool remove_one(void *(*find)(void), const void *handle)
{
    pthread_mutex_lock(&modules.lock);
    module **link = link_to(find, handle);
    const bool found = *link != NULL;
    if (found)
        drop(link);
    pthread_mutex_unlock(&modules.lock);
    return found;
}

static const char loading[] = "loading device code";

void farside_module_retry(void)
{
    fs_job *job = &fs_default_job;
    if (job->gpu.ready)
        fs_modules_retry(job, loading);
}

/* CUDA learns of all the units of a device link together with the last one, so one success triggers a retry
 * of the rest. */
void farside_module_add(void *(*find)(void), int abi_version)
{
    fs_job *job = &fs_default_job;
    add(job, loading, (module){.find = find, .abi_version = abi_version});
    if (job->gpu.ready && search(job, loading, find))
        fs_modules_publish(job, loading, false);
}

/* If the job is ending, a thread may have stopped for good while holding the lock. */
void farside_module_remove(void *(*find)(void))
{
    if (!fs_process.is_ending)
        remove_one(find, NULL);
}

/* Finds the device state, in the context that is current. */
static int inspect(fs_job *job, module *m, void *handle, bool is_library, fs_error *error)
{
    enum { LATER_VERSIONS = 32 };
    const unsigned result = fs_gpu_find_state(job, handle, is_library, FS_ABI_VERSION, &m->state);
    if (!fs_gpu_is_not_found(result))
        return fs_cuda_check(job->gpu.cuda, result, "look into this module", error);
    for (int version = 0; version < FS_ABI_VERSION + LATER_VERSIONS; version++)
        if (fs_gpu_find_state(job, handle, is_library, version, &m->state) == 0)
            return refuse_version(version, error);
    return fs_error_set(error,
                        "This module has no Farside code. Compile it with Farside's nvshmem.h or shmem.h.");
}

int fs_host_module_add(const char *call, void *handle, bool is_library)
{
    fs_job *job = &fs_default_job;
    module m = {.handle = handle, .abi_version = FS_ABI_VERSION};
    fs_error error = {"The handle is NULL. Load the code first."};
    if (!fs_check_init(job, call) || (handle && !job->gpu.ready && !fs_gpu_choose(job, call)))
        return 1;
    int result = -1;
    if (handle) {
        void *previous = fs_gpu_enter(job, call);
        result = inspect(job, &m, handle, is_library, &error);
        fs_gpu_leave(job, previous);
    }
    if (result) {
        fs_log(job, FS_LOG_WARN, call, "%s", error.text);
        return 1;
    }
    if (job->gpu.ready) /* until then the device state is all zero */
        fs_gpu_copy(job, call, m.last_seen, m.state, sizeof m.last_seen);
    remove_one(NULL, handle);
    add(job, call, m);
    if (job->gpu.ready)
        fill(job, call, false);
    return 0;
}

/* Zeroes a module's device state, so that its kernels report that they are not set up, rather than use a heap
 * that is gone. Returns whether the module is registered. */
static bool clear_state(fs_job *job, const char *call, const void *handle)
{
    pthread_mutex_lock(&modules.lock);
    module *m = *link_to(NULL, handle);
    const bool writes = m && m->state && fs_gpu_is_alive(job);
    if (writes)
        write_state(job, call, m, &(fs_device_state){0});
    pthread_mutex_unlock(&modules.lock);
    if (writes)
        fs_gpu_wait(job, call, job->gpu.stream);
    return m != NULL;
}

int fs_host_module_remove(const char *call, const void *handle)
{
    fs_job *job = &fs_default_job;
    if (handle && clear_state(job, call, handle) && remove_one(NULL, handle))
        return 0;
    fs_log(job, FS_LOG_WARN, call,
           "The module %p has not been initialised. Finalize each once, after its init.", handle);
    return 1;
}
