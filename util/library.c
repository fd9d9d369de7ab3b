/* Fills a table of function pointers from a shared library. */
#include "util/library.h"

#include <dlfcn.h>
#include <string.h>

int fs_library_bind(void *handle, const char *library, const fs_symbol *symbols, size_t count, void *table,
                    fs_error *error)
{
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(handle, symbols[i].name);
        if (!address)
            return fs_error_set(error, "%s has no function %s. Install a newer version of it.", library,
                                symbols[i].name);
        memcpy((char *)table + symbols[i].offset, &address, sizeof address);
    }
    return 0;
}
