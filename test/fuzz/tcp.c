/* Sends any frames, in pieces of any size, to the TCP transport over an authenticated connection on loopback.
 * Its memory and its messages must be those of a plain reading of the stream up to the first bad frame. */
#include "transports/tcp/tcp.h"
#include "test/fuzz/fuzz.h"
#include "test/unit/socket/client.h"
#include "util/hash.h"

#include <unistd.h>

enum { REGION_BYTES = 6000, MOST_FRAMES = 24, LONGEST = 255 * 24 };
static const fs_secret secret = {"0123456789abcde"};

static fs_transport *transport;
static unsigned char *region, model[REGION_BYTES], buffer[FS_MESSAGE_BYTES];
static uint64_t expected[MOST_FRAMES]; /* the messages' hashes */
static int sent, received;

/* One buffer serves all messages, so they often wait for it. Returns false once the other end has hung up. */
static bool turn(int fd)
{
    static char discarded[1 << 16];
    fs_event event;
    fs_error error;
    const int count = transport->progress(transport, &event, 1, &error);
    CHECK(count >= 0);
    if (count) {
        CHECK(event.kind == FS_EVENT_RECEIVED && received < sent);
        CHECK(fs_hash(buffer, event.bytes) == expected[received++]);
        CHECK(transport->receive(transport, buffer, NULL, &error) == 0);
    }
    return fs_socket_receive(fd, discarded, sizeof discarded, &(size_t){0}) >= 0;
}

/* Appends a frame of nearly the right form. Returns whether it is valid, and then applies it to the model. */
static bool take_frame(input *in, unsigned char **end)
{
    const uint8_t how = take_byte(in), amount = take_byte(in);
    const int64_t offset = (int64_t)take_byte(in) * 25 - 50;
    const uint64_t length = how & 8 ? amount * 24U : amount % 17U;
    const bool fits = offset >= 0 && (uint64_t)offset + length <= REGION_BYTES;
    fs_frame_header header = {how & 7U, (uint32_t)length, (uintptr_t)region + (uint64_t)offset};
    unsigned char *payload = *end + sizeof header;
    for (size_t i = 0; i < length; i++)
        payload[i] = (unsigned char)(amount + i * how);
    if (header.kind == FS_TCP_READ && how & 16) {
        header.bytes = sizeof length;
        memcpy(payload, &length, sizeof length);
    } else if (header.kind == FS_TCP_READ && length == sizeof length) {
        memset(payload, 0xff, sizeof length);
    }
    *end = payload + header.bytes;
    if (how >= 0xf0)
        header.bytes |= UINT32_C(1) << (20 + amount % 12);
    memcpy(payload - sizeof header, &header, sizeof header);
    if (how >= 0xf0)
        return false;
    if (header.kind == FS_TCP_MESSAGE)
        expected[sent++] = fs_hash(payload, length);
    if (header.kind == FS_TCP_WRITE && fits)
        memcpy(model + offset, payload, length);
    return header.kind == FS_TCP_MESSAGE || (header.kind == FS_TCP_WRITE && fits) ||
           (header.kind == FS_TCP_READ && how & 16 && fits) ||
           ((header.kind == FS_TCP_FLUSH || header.kind == FS_TCP_READY) && length == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static unsigned char stream[(MOST_FRAMES + 1) * (sizeof(fs_frame_header) + LONGEST)];
    input in = {data, size};
    fs_handshake client = {.hello.identity = {FS_SERVICE_TCP, take_byte(&in) % 3U, 1, {0}}};
    const size_t piece = 1 + (size_t)take_byte(&in) * 40;
    fs_region *registered;
    fs_error error;
    fs_connector *connector = open_on_loopback(secret, 1, 3, &client.server);
    CHECK(fs_tcp_open(&transport, &(fs_transport_options){.connector = connector}, &error) == 0);
    CHECK((region = calloc(1, REGION_BYTES)));
    CHECK(!transport->register_memory(transport, (fs_memory){region, REGION_BYTES, false, -1}, &registered,
                                      &error));
    CHECK(transport->receive(transport, buffer, NULL, &error) == 0);
    memset(model, 0, sizeof model);
    sent = received = 0;

    unsigned char *end = stream;
    bool is_valid = true;
    for (int i = 0; i < MOST_FRAMES && in.left && is_valid; i++)
        is_valid = take_frame(&in, &end);
    if (is_valid) /* a frame of kind 0 ends the connection */
        end = (unsigned char *)memset(end, 0, sizeof(fs_frame_header)) + sizeof(fs_frame_header);

    const fs_address address = fs_address_make(client.server.address, client.server.port);
    const int fd = connect_to(&address);
    fs_socket_tune(fd);
    CHECK(client_handshake(fd, &client, &secret, connector));
    const size_t total = (size_t)(end - stream);
    for (size_t done = 0; turn(fd);)
        fs_socket_send(fd, stream, done + piece < total ? done + piece : total, &done);
    turn(fd);
    CHECK(received == sent && memcmp(region, model, REGION_BYTES) == 0);
    close(fd);
    transport->close(transport);
    fs_connector_close(connector);
    free(region);
    return 0;
}
