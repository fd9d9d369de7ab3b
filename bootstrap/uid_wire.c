/* Encodes and decodes a unique id, and computes deadlines for the ranks and the listener. */
#include "bootstrap/uid_wire.h"
#include "util/clock.h"
#include "util/hash.h"

#include <string.h>

enum { VERSION = 4 }; /* of this layout and of the protocol */
static const char magic[4] = {'F', 'S', 'I', 'D'};

typedef struct id_layout {
    char magic[4];
    unsigned char version;
    unsigned char is_ipv6;
    unsigned char port[2];
    unsigned char address[16];
    fs_secret secret;
    unsigned char maker[8];
    uint32_t checksum; /* so that a half-copied id never connects to the wrong address */
} id_layout;

_Static_assert(sizeof(id_layout) <= FS_UID_BYTES, "the id must fit the public type");

static uint32_t checksum_of(const id_layout *layout)
{
    return htonl((uint32_t)fs_hash(layout, offsetof(id_layout, checksum)));
}

void fs_uid_encode(const fs_uid *uid, unsigned char id[FS_UID_BYTES])
{
    const fs_address *address = &uid->address;
    id_layout layout = {.version = VERSION, .is_ipv6 = address->any.sa_family == AF_INET6};
    memcpy(layout.magic, magic, sizeof magic);
    if (layout.is_ipv6) {
        memcpy(layout.port, &address->v6.sin6_port, sizeof layout.port);
        memcpy(layout.address, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
    } else {
        memcpy(layout.port, &address->v4.sin_port, sizeof layout.port);
        memcpy(layout.address, &address->v4.sin_addr, sizeof address->v4.sin_addr);
    }
    layout.secret = uid->secret;
    memcpy(layout.maker, &uid->maker, sizeof layout.maker);
    layout.checksum = checksum_of(&layout);
    memset(id, 0, FS_UID_BYTES);
    memcpy(id, &layout, sizeof layout);
}

int fs_uid_decode(const unsigned char id[FS_UID_BYTES], fs_uid *uid, fs_error *error)
{
    id_layout layout;
    memcpy(&layout, id, sizeof layout);
    int ours = !memcmp(layout.magic, magic, sizeof magic);
    if (ours && layout.version != VERSION)
        return fs_error_set(
            error,
            "The unique id has format %d, and this PE reads format %d. Run the same version of "
            "Farside everywhere.",
            layout.version, VERSION);
    if (!ours || layout.checksum != checksum_of(&layout))
        return fs_error_set(error, "The unique id is damaged, or Farside did not make it. Get an id in one "
                                   "process, and copy all of its bytes to every PE.");
    memset(uid, 0, sizeof *uid);
    fs_address *address = &uid->address;
    if (layout.is_ipv6) {
        address->v6.sin6_family = AF_INET6;
        memcpy(&address->v6.sin6_port, layout.port, sizeof layout.port);
        memcpy(&address->v6.sin6_addr, layout.address, sizeof address->v6.sin6_addr);
    } else {
        address->v4.sin_family = AF_INET;
        memcpy(&address->v4.sin_port, layout.port, sizeof layout.port);
        memcpy(&address->v4.sin_addr, layout.address, sizeof address->v4.sin_addr);
    }
    uid->secret = layout.secret;
    memcpy(&uid->maker, layout.maker, sizeof layout.maker);
    return 0;
}

uint64_t fs_uid_deadline(int milliseconds)
{
    return fs_clock_ns() + (uint64_t)milliseconds * 1000000;
}

int fs_uid_poll_timeout(uint64_t deadline)
{
    if (deadline == FS_UID_NEVER)
        return -1;
    uint64_t now = fs_clock_ns();
    return deadline > now ? (int)((deadline - now) / 1000000) + 1 : 0;
}
