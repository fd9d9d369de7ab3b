/* Encodes and decodes a unique id. */
#include "bootstrap/uid_wire.h"
#include "util/hash.h"

#include <string.h>

enum { VERSION = 4 };      /* of this layout and of the protocol */
enum { IPV4_OFFSET = 12 }; /* in fs_subnet's form */
static const char magic[4] = {'F', 'S', 'I', 'D'};

typedef struct id_layout {
    char magic[4];
    unsigned char version;
    unsigned char is_ipv6;
    uint16_t port;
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
    const fs_contact contact = fs_contact_of(&uid->address);
    id_layout layout = {
        .version = VERSION, .is_ipv6 = !fs_subnet_is_ipv4(contact.address), .port = htons(contact.port)};
    const size_t skipped = layout.is_ipv6 ? 0 : IPV4_OFFSET;
    memcpy(layout.magic, magic, sizeof magic);
    memcpy(layout.address, contact.address + skipped, sizeof contact.address - skipped);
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
    uint8_t address[16] = {[10] = 0xff, 0xff};
    const size_t skipped = layout.is_ipv6 ? 0 : IPV4_OFFSET;
    memcpy(address + skipped, layout.address, sizeof address - skipped);
    uid->address = fs_address_make(address, ntohs(layout.port));
    uid->secret = layout.secret;
    memcpy(&uid->maker, layout.maker, sizeof layout.maker);
    return 0;
}
