/* An address and the network that it is in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct fs_subnet {
    uint8_t address[16]; /* IPv4 as ::ffff:a.b.c.d */
    uint8_t prefix;      /* the network's bits, out of 128 */
} fs_subnet;

static inline bool fs_subnet_holds(const fs_subnet *subnet, const uint8_t *address)
{
    const unsigned bits = subnet->prefix < 128 ? subnet->prefix : 128, whole = bits / 8;
    return memcmp(subnet->address, address, whole) == 0 &&
           (bits % 8 == 0 || (subnet->address[whole] ^ address[whole]) >> (8 - bits % 8) == 0);
}

static inline bool fs_subnet_is_ipv4(const uint8_t *address)
{
    const fs_subnet ipv4 = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}, 96};
    return fs_subnet_holds(&ipv4, address);
}

static inline bool fs_subnet_is_link_local(const uint8_t *address)
{
    return fs_subnet_is_ipv4(address) ? address[12] == 169 && address[13] == 254
                                      : address[0] == 0xfe && (address[1] & 0xc0) == 0x80;
}
