/* Keeps the view up to date in every CUDA translation unit of the process. Each announces itself from a
 * static initialiser, before init or, in a library that is opened later, after it. */
#include "device/module.h"
#include "host/runtime.h"

#include <stdlib.h>

/* With -rdc a late module announces itself before CUDA knows it, so it is tried again at later calls; but not
 * for ever, since one that has no code for this GPU never succeeds. */
enum { ATTEMPTS = 4 };

typedef struct module {
    void *(*find)(void);
    void *view;
    int abi_version;
    int attempts;
    struct module *next;
} module;

static struct {
    pthread_mutex_t lock;
    module *first;
    _Atomic bool some_missing;
} modules = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void fill(const char *call, module *m)
{
    if (m->abi_version != FS_ABI_VERSION)
        fs_fatal(call,
                 "The program's kernels were compiled for Farside's ABI version %d, and this library has %d. "
                 "Compile them again with this library's headers.",
                 m->abi_version, FS_ABI_VERSION);
    if (!m->view && m->attempts < ATTEMPTS && fs_rt.gpu.view.n_pes) {
        void *previous = fs_gpu_enter(call);
        m->view = m->find();
        fs_gpu_leave(previous);
        if (!m->view && ++m->attempts < ATTEMPTS)
            modules.some_missing = true;
    }
    if (m->view)
        fs_gpu_copy_async(call, m->view, &fs_rt.gpu.view, sizeof(fs_view), fs_rt.gpu.stream);
}

static void fill_all(const char *call, bool only_missing)
{
    pthread_mutex_lock(&modules.lock);
    modules.some_missing = false;
    for (module *m = modules.first; m; m = m->next)
        if (!only_missing || !m->view)
            fill(call, m);
    pthread_mutex_unlock(&modules.lock);
    fs_gpu_wait(call, fs_rt.gpu.stream);
}

void fs_modules_publish(const char *call)
{
    fs_gpu_copy_async(call, fs_rt.gpu.module_view, &fs_rt.gpu.view, sizeof(fs_view), fs_rt.gpu.stream);
    fill_all(call, false);
}

void fs_modules_retry(const char *call)
{
    if (FS_UNLIKELY(modules.some_missing))
        fill_all(call, true);
}

void fs_modules_forget(void)
{
    pthread_mutex_lock(&modules.lock);
    for (module *m = modules.first; m; m = m->next)
        m->view = NULL, m->attempts = 0;
    pthread_mutex_unlock(&modules.lock);
}

bool fs_modules_exist(void)
{
    pthread_mutex_lock(&modules.lock);
    const bool exist = modules.first != NULL;
    pthread_mutex_unlock(&modules.lock);
    return exist;
}

void farside_module_add(void *(*find)(void), int abi_version)
{
    static const char call[] = "loading device code";
    module *m = malloc(sizeof *m);
    if (!m)
        fs_fatal(call, "Out of host memory.");
    pthread_mutex_lock(&modules.lock);
    *m = (module){.find = find, .abi_version = abi_version, .next = modules.first};
    modules.first = m;
    pthread_mutex_unlock(&modules.lock);
    if (fs_rt.gpu.ready)
        fill_all(call, true);
}

void farside_module_remove(void *(*find)(void))
{
    pthread_mutex_lock(&modules.lock);
    for (module **link = &modules.first; *link; link = &(*link)->next) {
        module *m = *link;
        if (m->find == find) {
            *link = m->next;
            free(m);
            break;
        }
    }
    pthread_mutex_unlock(&modules.lock);
}
