/* Sends any bytes, in pieces of any size, to a door on loopback. Its events must be those of a plain reading
 * of the whole stream. */
#include "net/door_wire.h"
#include "test/fuzz/fuzz.h"
#include "util/socket.h"

#include <poll.h>
#include <unistd.h>

enum { PE = 1, N_PES = 3, PATIENCE_MS = 10000 };
static const unsigned char secret[FS_SECRET_BYTES] = "0123456789abcde";

static fs_door *door;
static fs_door_card card;

static fs_door_event await(fs_door_news news)
{
    fs_door_event event;
    fs_error error;
    int result;
    while ((result = fs_door_next(door, &event, &error)) == 0)
        REQUIRE(poll(&(struct pollfd){fs_door_fd(door), POLLIN, 0}, 1, PATIENCE_MS) != 0);
    REQUIRE(result == 1 && event.news == news);
    return event;
}

/* Sends exactly `bytes`, and checks that no event comes before the last of them. */
static void feed(int fd, const void *data, size_t bytes, size_t piece)
{
    fs_door_event event;
    fs_error error;
    for (size_t sent = 0; sent < bytes; sent += piece) {
        const size_t part = piece < bytes - sent ? piece : bytes - sent;
        REQUIRE(fs_door_next(door, &event, &error) == 0);
        REQUIRE(send(fd, (const char *)data + sent, part, MSG_NOSIGNAL) == (ssize_t)part);
    }
}

/* Returns whether the line is still open. */
static bool feed_words(int fd, input *in, size_t piece)
{
    static unsigned char body[FS_BLOB_BYTES];
    fs_door_header header;
    while (in->left >= sizeof header) {
        take(in, &header, sizeof header);
        feed(fd, &header, sizeof header, piece);
        const size_t bytes = ntohl(header.bytes);
        if (bytes > FS_BLOB_BYTES)
            return false;
        if (header.kind == UINT32_MAX && bytes > in->left) /* ends within a word */
            break;
        take(in, body, bytes);
        feed(fd, body, bytes, piece + bytes / 8);
        const fs_door_event event = await(FS_LINE_WORD);
        REQUIRE(event.kind == ntohl(header.kind) && event.word.bytes == bytes);
        REQUIRE(memcmp(event.word.data, body, bytes) == 0);
    }
    feed(fd, in->data, in->left, piece);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input in = {data, size};
    fs_door_event event;
    fs_error error;
    REQUIRE(fs_door_open(&door, &(fs_transport_options){.one_host = true}, &card, &error) == 0);
    fs_door_join(door, PE, N_PES, secret);
    const fs_address address = fs_address_make(card.addresses[0].address, card.port);
    const int fd = connect_to(&address);
    fs_socket_tune(fd);

    const uint8_t mode = take_byte(&in);
    const size_t piece = 1 + (size_t)(mode >> 2);
    fs_door_hello hello = {.from = 0, .to = htonl(PE)};
    memcpy(hello.secret, secret, sizeof secret);
    if (mode & 1)
        take(&in, hello.secret, sizeof hello.secret);
    if (mode & 2) {
        take(&in, &hello.from, sizeof hello.from);
        take(&in, &hello.to, sizeof hello.to);
    }
    feed(fd, &hello, sizeof hello, piece);
    if (memcmp(hello.secret, secret, sizeof secret) != 0 || ntohl(hello.from) >= N_PES ||
        ntohl(hello.to) != PE) {
        do
            REQUIRE(fs_door_next(door, &event, &error) == 0);
        while (poll(&(struct pollfd){fd, POLLIN, 0}, 1, 1) != 1);
        REQUIRE(recv(fd, &hello, 1, 0) <= 0);
        close(fd);
    } else {
        REQUIRE(await(FS_LINE_ACCEPTED).pe == (int)ntohl(hello.from));
        const bool is_open = feed_words(fd, &in, piece);
        if (is_open)
            close(fd);
        REQUIRE(await(FS_LINE_CLOSED).why);
        if (!is_open)
            close(fd);
    }
    REQUIRE(fs_door_next(door, &event, &error) == 0);
    fs_door_close(door);
    return 0;
}
