/* Copies and edits arrays of NAME=VALUE strings. */
#include "tools/run/env.h"

#include "tools/run/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("farside-run: out of memory\n", stderr);
        _exit(FS_EXIT_FAILURE); /* the guard in main.c cleans up */
    }
    return memory;
}

/* The index of the variable, or else of the closing NULL. */
static size_t find(const fs_env *env, const char *name)
{
    size_t length = strlen(name), i = 0;
    while (env->entries[i] && (strncmp(env->entries[i], name, length) != 0 || env->entries[i][length] != '='))
        i++;
    return i;
}

fs_env fs_env_copy(char *const *entries)
{
    size_t count = 0;
    while (entries[count])
        count++;
    fs_env env = {checked(calloc(count + 1, sizeof(char *)))};
    for (size_t i = 0; i < count; i++)
        env.entries[i] = checked(strdup(entries[i]));
    return env;
}

void fs_env_set(fs_env *env, const char *name, const char *value)
{
    size_t i = find(env, name), size = strlen(name) + strlen(value) + 2;
    if (!env->entries[i]) {
        env->entries = checked(realloc(env->entries, (i + 2) * sizeof(char *)));
        env->entries[i + 1] = NULL;
    }
    env->entries[i] = checked(realloc(env->entries[i], size));
    snprintf(env->entries[i], size, "%s=%s", name, value);
}

void fs_env_default(fs_env *env, const char *name, const char *value)
{
    if (!env->entries[find(env, name)])
        fs_env_set(env, name, value);
}

void fs_env_free(fs_env *env)
{
    for (char **entry = env->entries; *entry; entry++)
        free(*entry);
    free(env->entries);
    env->entries = NULL;
}
