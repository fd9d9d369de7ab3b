/* Ranks a host's addresses against the user's filter. Makes no system call. */
#include "bootstrap/interface.h"

#include <net/if.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static bool is_usable(const struct ifaddrs *entry)
{
    if (!entry->ifa_addr || !(entry->ifa_flags & IFF_UP))
        return false;
    /* A link-local address needs the index of an interface, which another host cannot know. */
    if (entry->ifa_addr->sa_family == AF_INET6)
        return !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)entry->ifa_addr)->sin6_addr);
    return entry->ifa_addr->sa_family == AF_INET;
}

/* The place of `name` in a comma list, or -1. A whole name comes before a prefix: "eth1" before eth10. */
static long place_in(const char *names, const char *name, bool exact)
{
    for (long place = 0; *(names += strspn(names, ", ")); place += 2) {
        size_t length = strcspn(names, ", ");
        if (!strncmp(name, names, length) && (!exact || !name[length]))
            return place + (name[length] != '\0');
        names += length;
    }
    return -1;
}

/* Lower is better; -1 means that the filter rules the entry out. */
static long cost_of(const struct ifaddrs *entry, const char *filter)
{
    bool exclude = !*filter || *filter == '^';
    filter += *filter == '^';
    bool exact = *filter == '=';
    long place = place_in(filter + exact, entry->ifa_name, exact);
    if (exclude == (place >= 0))
        return -1;
    long cost = exclude ? 0 : place;
    cost = cost * 2 + ((entry->ifa_flags & IFF_LOOPBACK) != 0);
    cost = cost * 2 + !(entry->ifa_flags & IFF_RUNNING); /* no carrier, as on an idle bridge */
    return cost * 2 + (entry->ifa_addr->sa_family == AF_INET6);
}

static void list_names(const struct ifaddrs *list, char *names, size_t capacity)
{
    size_t used = 0;
    names[0] = '\0';
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
        if (!is_usable(entry) || place_in(names, entry->ifa_name, true) >= 0)
            continue;
        if (used + strlen(entry->ifa_name) + sizeof ", , ..." > capacity) {
            snprintf(names + used, capacity - used, ", ...");
            return;
        }
        used += (size_t)snprintf(names + used, capacity - used, "%s%s", used ? ", " : "", entry->ifa_name);
    }
}

int fs_interface_choose(const struct ifaddrs *list, const char *filter, fs_address *out, fs_error *error)
{
    long best = -1;
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
        long cost = is_usable(entry) ? cost_of(entry, filter) : -1;
        if (cost < 0 || (best >= 0 && cost >= best))
            continue;
        best = cost;
        *out = (fs_address){.v6.sin6_family = entry->ifa_addr->sa_family};
        memcpy(out, entry->ifa_addr, fs_address_bytes(out));
    }
    if (best >= 0)
        return 0;
    char names[480];
    list_names(list, names, sizeof names);
    if (!*names)
        return fs_error_set(error, "This host has no network interface that is up and has an address. Bring "
                                   "one up; within one host, loopback will do (ip link set lo up).");
    return fs_error_set(error,
                        "No network interface that is up and has an address matches \"%.100s\". "
                        "Set " FS_INTERFACE_SETTING " to one of: %s.",
                        filter, names);
}
