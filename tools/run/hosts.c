/* Counts the slots, and checks that each host is this one without asking a name server. Nothing is skipped:
 * what is not understood is an error. */
#include "tools/run/hosts.h"

#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static bool is_own_address(const char *name)
{
    struct ifaddrs *list;
    if (getifaddrs(&list))
        return false;
    bool found = false;
    for (const struct ifaddrs *entry = list; entry && !found; entry = entry->ifa_next) {
        char text[NI_MAXHOST];
        found = entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET &&
                !getnameinfo(entry->ifa_addr, sizeof(struct sockaddr_in), text, sizeof text, NULL, 0,
                             NI_NUMERICHOST) &&
                !strcmp(text, name);
    }
    freeifaddrs(list);
    return found;
}

/* Either may lack the domain. */
static bool is_same_name(const char *a, const char *b)
{
    const size_t shorter = strlen(a) < strlen(b) ? strlen(a) : strlen(b);
    return !strncasecmp(a, b, shorter) && strchr(".", a[shorter]) && strchr(".", b[shorter]);
}

#define SPACE " \t\v\f\r\n"

static bool is_among(const char *word, size_t length, const char *const *words)
{
    for (; *words; words++)
        if (strlen(*words) == length && !strncasecmp(word, *words, length))
            return true;
    return false;
}

/* `count` is 0 until it has been given. */
static int read_count(const char *text, size_t length, long *count, fs_error *error)
{
    const long value = strtol(text, NULL, 10);
    if (strspn(text, "0123456789") != length || value < 1 || value > INT_MAX)
        return fs_error_set(error, "the slots must be a whole number above 0, not '%.*s'.", (int)length,
                            text);
    if (*count && *count != value)
        return fs_error_set(error, "the slots are given as both %ld and %ld. Keep one.", *count, value);
    *count = value;
    return 0;
}

/* Reads KEY=VALUE, and returns what follows it; or NULL. */
static const char *read_field(const char *key, long *count, long *most, fs_error *error)
{
    static const char *const for_count[] = {"slots", "cpu", "count", NULL};
    static const char *const for_most[] = {"max_slots", "max-slots", "slots_max", "slots-max", "max_cpu",
                                           "max-cpu",   "cpu_max",   "cpu-max",   "max_count", "max-count",
                                           "count_max", "count-max", NULL};
    static const char *const ignored[] = {"user", "username", "user_name", "user-name",
                                          "port", "ifhn",     "binding",   NULL};
    const size_t key_length = strcspn(key, "=," SPACE);
    const char *equals = key + key_length + strspn(key + key_length, SPACE);
    if (*equals == '=') {
        const char *value = equals + 1 + strspn(equals + 1, SPACE);
        const size_t length = strcspn(value, "," SPACE);
        if (is_among(key, key_length, for_count))
            return read_count(value, length, count, error) ? NULL : value + length;
        if (is_among(key, key_length, for_most))
            return read_count(value, length, most, error) ? NULL : value + length;
        if (is_among(key, key_length, ignored)) /* binding=user:0,1 has commas of its own */
            return value + (strncasecmp(key, "binding", key_length) ? length : strcspn(value, SPACE));
    }
    fs_error_format(error,
                    "'%.*s' cannot follow a host. Write HOST, HOST:N or HOST slots=N, with a comma or a new "
                    "line between hosts.",
                    (int)key_length, key);
    return NULL;
}

static int check_host(const char *text, size_t length, fs_error *error)
{
    char entry[NI_MAXHOST], own[HOST_NAME_MAX + 1] = "";
    snprintf(entry, sizeof entry, "%.*s", (int)length, text);
    const char *at = strchr(entry, '@'), *name = at ? at + 1 : entry;
    gethostname(own, sizeof own - 1);
    if (is_same_name(name, "localhost") || is_same_name(name, own) || is_own_address(name))
        return 0;
    return fs_error_set(error, "'%.200s' is not this node (%s), where all PEs run. " FS_USE_ANOTHER_LAUNCHER,
                        name, own);
}

/* Reads [USER@]HOST[:SLOTS] [KEY=VALUE...] up to a comma or the end, and returns that place; or NULL. */
static const char *read_entry(const char *entry, long long *slots, fs_error *error)
{
    long count = 0, most = 0;
    const size_t name_length = strcspn(entry, ":," SPACE);
    if (check_host(entry, name_length, error))
        return NULL;
    const char *next = entry + name_length + strspn(entry + name_length, SPACE);
    if (*next == ':') {
        next += 1 + strspn(next + 1, SPACE);
        const size_t length = strcspn(next, "," SPACE);
        if (read_count(next, length, &count, error))
            return NULL;
        next += length;
    }
    for (next += strspn(next, SPACE); *next && *next != ','; next += strspn(next, SPACE))
        if (!(next = read_field(next, &count, &most, error)))
            return NULL;
    if (most && count > most) {
        fs_error_format(error, "the %ld slots are more than the max_slots of %ld. Lower them.", count, most);
        return NULL;
    }
    *slots += count ? count : most ? most : 1;
    return next;
}

int fs_hosts_read_list(const char *list, long long *slots, fs_error *error)
{
    for (list += strspn(list, "," SPACE); *list; list += strspn(list, "," SPACE))
        if (!(list = read_entry(list, slots, error)))
            return -1;
    return 0;
}

/* A line may end in LF, CR LF or CR. */
static int read_lines(char *text, const char *path, long long *slots, fs_error *error)
{
    for (long number = 1; *text; number++) {
        char *line = text;
        const size_t length = strcspn(line, "\r\n");
        text += length + (strncmp(line + length, "\r\n", 2) == 0 ? 2 : line[length] != '\0');
        line[length] = '\0';
        line[strcspn(line, "#")] = '\0';
        char *comment = strstr(line, "//");
        if (comment)
            *comment = '\0';
        fs_error cause;
        if (fs_hosts_read_list(line, slots, &cause))
            return fs_error_set(error, "%.200s, line %ld ('%.100s'): %.500s", path, number, line, cause.text);
    }
    return 0;
}

int fs_hosts_read_file(const char *path, long long *slots, fs_error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *text = NULL;
    size_t room = 0;
    int result = 0;
    FILE *file = fopen(path, "re");
    const ssize_t length = file ? getdelim(&text, &room, '\0', file) : -1;
    if (!file || (length < 0 && !feof(file)))
        result = fs_error_set(error, "cannot read the host file %s: %s", path, strerror(errno));
    else if (length > 0 && text[length - 1] == '\0')
        result =
            fs_error_set(error, "the host file %s has a zero byte, as UTF-16 has. Save it as UTF-8.", path);
    else if (length > 0)
        result = read_lines(text + (strncmp(text, byte_order_mark, 3) ? 0 : 3), path, slots, error);
    free(text);
    if (file)
        fclose(file);
    return result;
}
