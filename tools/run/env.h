/* An environment for the PEs, apart from the launcher's own. */
#pragma once

typedef struct fs_env {
    char **entries; /* ends with NULL; all from malloc, since PMIx adds to it */
} fs_env;

/* These end the process when memory runs out. */
fs_env fs_env_copy(char *const *entries);
void fs_env_set(fs_env *env, const char *name, const char *value);
/* Leaves a value that the user has set. */
void fs_env_default(fs_env *env, const char *name, const char *value);
void fs_env_free(fs_env *env);
