/* Sends a handshake with any byte changed, and then any bytes in pieces of any size, to a PE's listener on
 * loopback. Only the unchanged handshake may pass, and the events must be those of a plain reading of the
 * whole stream. */
#include "transports/engine/oob.h"
#include "test/fuzz/fuzz.h"
#include "test/unit/socket/client.h"
#include "util/frame.h"

#include <unistd.h>

enum { PE = 1, N_PES = 3, TIMEOUT_MS = 10000 };
static const fs_secret secret = {"0123456789abcde"};

static fs_oob *oob;

static fs_oob_event await(fs_oob_event_type type)
{
    fs_oob_event event;
    fs_error error;
    int result;
    while ((result = fs_oob_next(oob, &event, &error)) == 0)
        CHECK(poll(&(struct pollfd){fs_oob_fd(oob), POLLIN, 0}, 1, TIMEOUT_MS) != 0);
    CHECK(result == 1 && event.type == type);
    return event;
}

/* Sends until the other end hangs up, and checks that no event comes before the last byte. */
static void feed(int fd, const void *data, size_t bytes, size_t piece)
{
    fs_oob_event event;
    fs_error error;
    for (size_t sent = 0; sent < bytes; sent += piece) {
        CHECK(fs_oob_next(oob, &event, &error) == 0);
        send(fd, (const char *)data + sent, piece < bytes - sent ? piece : bytes - sent, MSG_NOSIGNAL);
    }
}

/* Returns the number of bytes that came, which is 0 if the other end hung up. */
static size_t await_answer(int fd, void *data, size_t bytes)
{
    fs_oob_event event;
    fs_error error;
    do
        CHECK(fs_oob_next(oob, &event, &error) == 0);
    while (poll(&(struct pollfd){fd, POLLIN, 0}, 1, 1) != 1);
    const ssize_t got = recv(fd, data, bytes, 0);
    return got > 0 ? (size_t)got : 0;
}

/* The client's steps run on a socket pair, so that their bytes can be changed on the way. Returns whether the
 * connection is to be accepted. */
static bool feed_handshake(int fd, fs_handshake *client, size_t place, uint8_t change, size_t piece)
{
    const fs_connection_id *identity = &client->hello.identity;
    const bool is_valid = identity->service == FS_SERVICE_OOB && identity->from < N_PES && identity->to == PE;
    unsigned char sent[sizeof(fs_hello) + FS_PROOF_BYTES] = {0}, *response = sent + sizeof(fs_hello);
    fs_challenge challenge;
    int ends[2];
    place %= sizeof sent;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    CHECK(fs_handshake_send_hello(client, ends[0], &secret) == 1);
    memcpy(sent, &client->hello, sizeof(fs_hello));
    sent[place] ^= change;
    feed(fd, sent, sizeof(fs_hello), piece);
    const bool is_challenged = is_valid && (!change || place >= sizeof(fs_hello));
    CHECK(await_answer(fd, &challenge, sizeof challenge) == (is_challenged ? sizeof challenge : 0));
    if (is_challenged) {
        CHECK(send(ends[1], &challenge, sizeof challenge, 0) == sizeof challenge);
        CHECK(fs_handshake_respond(client, ends[0], &secret) == 1);
        memcpy(response, client->response, FS_PROOF_BYTES);
        sent[place] ^= change;
        feed(fd, response, FS_PROOF_BYTES, piece);
        CHECK(!change || await_answer(fd, &challenge, 1) == 0);
    }
    close(ends[0]), close(ends[1]);
    return is_valid && !change;
}

/* Returns whether the connection is still open. */
static bool feed_messages(int fd, input *in, size_t piece)
{
    static unsigned char body[FS_BLOB_BYTES];
    fs_frame_header header;
    while (in->left >= sizeof header) {
        take(in, &header, sizeof header);
        feed(fd, &header, sizeof header, piece);
        if (header.bytes > FS_BLOB_BYTES)
            return false;
        if (header.kind == UINT32_MAX && header.bytes > in->left) /* ends within a message */
            break;
        take(in, body, header.bytes);
        feed(fd, body, header.bytes, piece + header.bytes / 8);
        const fs_oob_event event = await(FS_OOB_MESSAGE);
        CHECK(event.kind == header.kind && event.message.bytes == header.bytes);
        CHECK(memcmp(event.message.data, body, header.bytes) == 0);
    }
    feed(fd, in->data, in->left, piece);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input in = {data, size};
    fs_handshake client = {.hello.identity = {FS_SERVICE_OOB, 0, PE, {0}}};
    fs_oob_event event;
    fs_error error;
    fs_connector *connector = open_on_loopback(secret, PE, N_PES, &client.server);
    CHECK(fs_oob_open(&oob, connector, &error) == 0);
    const fs_address address = fs_address_make(client.server.address, client.server.port);
    int fd = connect_to(&address);
    fs_socket_tune(fd);

    const uint8_t mode = take_byte(&in), place = take_byte(&in), change = mode & 1 ? take_byte(&in) : 0;
    const size_t piece = 1 + (size_t)(mode >> 2);
    if (mode & 2)
        take(&in, &client.hello.identity, offsetof(fs_connection_id, detail));
    if (feed_handshake(fd, &client, place, change, piece)) {
        CHECK(await(FS_OOB_ACCEPTED).pe == (int)client.hello.identity.from);
        if (feed_messages(fd, &in, piece))
            close(fd), fd = -1;
        CHECK(await(FS_OOB_CLOSED).why);
    }
    if (fd >= 0)
        close(fd);
    CHECK(fs_oob_next(oob, &event, &error) == 0);
    fs_oob_close(oob);
    fs_connector_close(connector);
    return 0;
}
