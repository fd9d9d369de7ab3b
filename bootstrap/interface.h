/* Chooses the network interface that a unique id listens on. */
#ifndef FS_BOOTSTRAP_INTERFACE_H
#define FS_BOOTSTRAP_INTERFACE_H

#include "util/error.h"

#include <ifaddrs.h>
#include <netinet/in.h>

#define FS_INTERFACE_SETTING "FARSIDE_BOOTSTRAP_UID_SOCK_IFNAME"

typedef union fs_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} fs_address;

static inline socklen_t fs_address_bytes(const fs_address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

/* Picks an address from `list`, which is what getifaddrs gives. `filter` is one of:
 *   ""           any interface; loopback only if there is no other
 *   "ib,eth"     names that start so, in this order of preference
 *   "=eth0,eth1" exactly these names
 *   "^docker,lo" any but names that start so; "^=eth0" for any but exactly these */
int fs_interface_choose(const struct ifaddrs *list, const char *filter, fs_address *out, fs_error *error);

#endif
