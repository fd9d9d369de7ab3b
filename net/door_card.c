/* A door's addresses: listening on a PE's own, and choosing among a peer's. */
#include "net/door_card.h"
#include "net/door_wire.h"
#include "util/interface.h"

#include <errno.h>
#include <unistd.h>

enum { ANY_PORT_TRIES = 64 };

static const fs_subnet loopback = {{[10] = 0xff, 0xff, 127, 0, 0, 1}, 104};

static int find_addresses(const fs_transport_options *options, fs_subnet *addresses, fs_error *error)
{
    struct ifaddrs *list;
    if (options->one_host) {
        addresses[0] = loopback;
        return 1;
    }
    int failed = getifaddrs(&list);
    if (failed && errno == EMFILE && fs_door_raise_limit())
        failed = getifaddrs(&list);
    if (failed)
        return fs_door_system_error(error, "list this host's network interfaces", errno);
    const int count = fs_interface_list(list, options->interface ? options->interface : "",
                                        "FARSIDE_INTERFACE", addresses, FS_DOOR_ADDRESSES, error);
    freeifaddrs(list);
    return count;
}

/* Returns 0 or an errno. A `*port` of 0 becomes the one that the kernel chose. */
static int listen_at(const fs_subnet *subnet, uint16_t *port, int *listener)
{
    fs_address address = fs_address_make(subnet->address, *port);
    socklen_t bytes = fs_address_bytes(&address);
    const int fd = fs_door_socket(address.any.sa_family);
    if (fd < 0)
        return errno;
    /* Or the last job's connections would keep a fixed port for a minute. */
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, &address.any, bytes) || listen(fd, INT32_MAX) || getsockname(fd, &address.any, &bytes)) {
        const int cause = errno;
        close(fd);
        return cause;
    }
    *port = ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port);
    *listener = fd;
    return 0;
}

/* Returns 0 or an errno. Leaves out addresses that are listed but cannot be used, as a tentative one is. */
static int listen_at_all(const fs_subnet *addresses, int count, fs_door_card *card, int *listeners)
{
    for (int i = 0; i < count; i++) {
        const int cause = listen_at(&addresses[i], &card->port, &listeners[card->count]);
        if (!cause) {
            card->addresses[card->count++] = addresses[i];
        } else if (cause != EADDRNOTAVAIL && cause != EAFNOSUPPORT) {
            while (card->count)
                close(listeners[--card->count]);
            return cause;
        }
    }
    return card->count ? 0 : EADDRNOTAVAIL;
}

int fs_door_listen(const fs_transport_options *options, fs_door_card *card, int listeners[FS_DOOR_ADDRESSES],
                   fs_error *error)
{
    fs_subnet addresses[FS_DOOR_ADDRESSES];
    const int count = find_addresses(options, addresses, error);
    if (count < 0)
        return -1;
    const unsigned first = options->ports[0], last = options->ports[1] > first ? options->ports[1] : first;
    const unsigned span = last - first + 1;
    /* Twice round, as two PEs that try a port at the same instant may both fail. */
    const unsigned tries = first ? 2 * span : ANY_PORT_TRIES;
    int cause = EADDRINUSE;
    for (unsigned i = 0; i < tries && cause == EADDRINUSE; i++) {
        memset(card, 0, sizeof *card);
        card->port = (uint16_t)(first ? first + ((unsigned)options->seat.index + i) % span : 0);
        cause = listen_at_all(addresses, count, card, listeners);
    }
    if (first && (cause == EADDRINUSE || cause == EACCES))
        return fs_error_set(
            error,
            "Cannot listen on a TCP port from %u to %u: %s. Set FARSIDE_PORTS to a range above 1023 "
            "with enough free ports for all PEs of a host.",
            first, last, strerror(cause));
    if (cause == EADDRNOTAVAIL)
        return fs_error_set(error, "Cannot listen for other PEs: %s. %s", strerror(cause),
                            options->one_host ? "Bring loopback up (ip link set lo up)."
                                              : "Choose another interface with FARSIDE_INTERFACE.");
    return cause ? fs_door_system_error(error, "listen for other PEs", cause) : 0;
}

typedef enum reach { THIS_HOST, LINK_LOCAL, OTHER_FAMILY, ROUTED, ONE_SUBNET } reach;

static bool is_loopback(const uint8_t *address)
{
    return fs_subnet_holds(&loopback, address) ||
           memcmp(address, &in6addr_loopback, sizeof in6addr_loopback) == 0;
}

static reach reach_of(const fs_door_card *mine, const fs_subnet *theirs)
{
    reach best = OTHER_FAMILY;
    if (is_loopback(theirs->address))
        return THIS_HOST;
    for (int i = 0; i < mine->count && i < FS_DOOR_ADDRESSES; i++) {
        const fs_subnet *own = &mine->addresses[i];
        if (memcmp(own->address, theirs->address, sizeof own->address) == 0) /* as with docker0 */
            return THIS_HOST;
        if (is_loopback(own->address) ||
            fs_subnet_is_ipv4(own->address) != fs_subnet_is_ipv4(theirs->address))
            continue;
        if (fs_subnet_holds(own, theirs->address) && fs_subnet_holds(theirs, own->address))
            best = ONE_SUBNET;
        else if (best < ROUTED)
            best = ROUTED;
    }
    return fs_subnet_is_link_local(theirs->address) ? LINK_LOCAL : best;
}

fs_contact fs_door_choose(const fs_door_card *mine, const fs_door_card *theirs, bool same_host)
{
    const fs_subnet *best = &theirs->addresses[0];
    for (int i = 1; !same_host && i < theirs->count && i < FS_DOOR_ADDRESSES; i++)
        if (reach_of(mine, &theirs->addresses[i]) > reach_of(mine, best))
            best = &theirs->addresses[i];
    fs_contact contact = {.port = theirs->port};
    memcpy(contact.address, best->address, sizeof contact.address);
    return contact;
}
