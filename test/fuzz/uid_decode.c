/* Decodes any bytes as a unique id, and a real id with any one byte changed. */
#include "bootstrap/uid_wire.h"
#include "test/fuzz/fuzz.h"

static bool decodes_to(const unsigned char *id, const fs_uid *wanted)
{
    fs_uid got;
    fs_error error = {""};
    if (fs_uid_decode(id, &got, &error)) {
        CHECK(error.text[0]);
        return false;
    }
    CHECK(got.address.any.sa_family == AF_INET || got.address.any.sa_family == AF_INET6);
    CHECK(!wanted ||
          (got.maker == wanted->maker && memcmp(&got.secret, &wanted->secret, sizeof got.secret) == 0 &&
           memcmp(&got.address.any, &wanted->address.any, fs_address_bytes(&got.address)) == 0));
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsigned char id[FS_UID_BYTES];
    take(&(input){data, size}, id, sizeof id);
    decodes_to(id, NULL);

    input in = {data, size};
    const uint8_t place = take_byte(&in) % FS_UID_BYTES, change = take_byte(&in);
    uint8_t address[16];
    uint16_t port;
    take(&in, address, sizeof address);
    take(&in, &port, sizeof port);
    fs_uid uid = {.address = fs_address_make(address, port)};
    take(&in, &uid.secret, sizeof uid.secret);
    take(&in, &uid.maker, sizeof uid.maker);
    fs_uid_encode(&uid, id);
    CHECK(decodes_to(id, &uid));
    id[place] ^= change;
    decodes_to(id, &uid);
    return 0;
}
