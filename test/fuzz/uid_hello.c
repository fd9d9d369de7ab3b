/* Sends any hellos to a unique id's listener on loopback. Only one with the secret and a rank gets an answer.
 */
#include "bootstrap/uid_listener.h"
#include "test/fuzz/fuzz.h"
#include "test/unit/socket/client.h"

#include <unistd.h>

enum { CALLERS = 6 };

static int call(const fs_uid *uid, const fs_secret *secret, uint32_t rank, fs_uid_hello hello)
{
    const int fd = connect_to(&uid->address);
    fs_handshake handshake = {.server = fs_contact_of(&uid->address),
                              .hello.identity = fs_uid_make_identity(rank, hello)};
    const bool has_secret = memcmp(secret, &uid->secret, sizeof *secret) == 0;
    CHECK(client_handshake(fd, &handshake, secret, NULL) == (has_secret && rank < FS_UID_MAX_RANKS));
    fs_frame_header answer;
    const ssize_t got = TEMP_FAILURE_RETRY(recv(fd, &answer, sizeof answer, MSG_WAITALL));
    if (!has_secret || rank >= hello.size || hello.size > FS_UID_MAX_RANKS)
        CHECK(got <= 0);
    else
        CHECK(got == (ssize_t)sizeof answer &&
              (answer.kind == FS_UID_WELCOME || answer.kind == FS_UID_FAILED));
    return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const fs_address loopback = {.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    input in = {data, size};
    int callers[CALLERS], count = 0;
    fs_uid uid;
    fs_error error;
    CHECK(fs_uid_listen(&uid, &loopback, 0, &error) == 0);

    /* The listener lives as long as this first caller stays. */
    callers[count++] = call(&uid, &uid.secret, 0, (fs_uid_hello){.size = 1 + take_byte(&in) % 4U});
    while (count < CALLERS && in.left) {
        const uint8_t mode = take_byte(&in);
        fs_secret secret = uid.secret;
        fs_uid_hello hello = {.in_maker = mode & 0x20};
        uint32_t rank;
        secret.bytes[mode % FS_SECRET_BYTES] ^= mode & 0x10;
        take(&in, &rank, sizeof rank);
        take(&in, &hello.size, sizeof hello.size);
        if (mode & 0x40)
            take(&in, hello.host, sizeof hello.host);
        callers[count++] = call(&uid, &secret, rank, hello);
    }
    while (count)
        close(callers[--count]);
    return 0;
}
