/* Exempts PMIx's allocations from the leak check. PMIx leaks on its own thread, even within PMIx_Init, where
 * __lsan_disable does not reach, and a library cannot add suppressions. So a malloc hook exempts each block.
 * It recognises PMIx's threads by the name that they inherit from ours. */
#include "bootstrap/pmix_client.h"

#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>

#define THREAD_NAME "farside-pmix"

__attribute__((weak)) void __lsan_ignore_object(const void *block);
__attribute__((weak)) int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const void *, size_t),
                                                                    void (*on_free)(const void *));

/* With another TLS model, the first access could call malloc. */
static _Thread_local __attribute__((tls_model("initial-exec"))) enum { UNKNOWN, OF_PMIX, OTHER } this_thread;

static void after_malloc(const void *block, size_t bytes)
{
    (void)bytes;
    if (this_thread == UNKNOWN) {
        char name[16] = "";
        prctl(PR_GET_NAME, name);
        this_thread = strcmp(name, THREAD_NAME) == 0 ? OF_PMIX : OTHER;
    }
    if (this_thread == OF_PMIX)
        __lsan_ignore_object(block);
}

static void before_free(const void *block) /* the sanitizer requires both hooks */
{
    (void)block;
}

static void install_hooks(void)
{
    __sanitizer_install_malloc_and_free_hooks(after_malloc, before_free);
}

void fs_pmix_ignore_leaks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!__lsan_ignore_object || !__sanitizer_install_malloc_and_free_hooks)
        return;
    prctl(PR_SET_NAME, THREAD_NAME);
    this_thread = OF_PMIX;
    pthread_once(&once, install_hooks);
}
