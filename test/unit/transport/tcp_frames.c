/* What the TCP transport does with clients of the test's own, and how many connections it makes. */
#include "test/unit/socket/client.h"
#include "test/unit/transport/fixture.h"
#include "transports/tcp/tcp.h"

#include <netinet/tcp.h>
#include <unistd.h>

enum { CLIENT_PE = FIXTURE_PES - 1, BYTES = 64 };

static int connect_to(const side *to)
{
    const fs_address address =
        fs_address_make(fixture_contacts[to->pe].address, fixture_contacts[to->pe].port);
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK_EQ(connect(fd, &address.any, fs_address_bytes(&address)), 0);
    return fd;
}

static bool do_handshake(int fd, const side *to, const fs_secret *secret)
{
    fs_handshake handshake = {.server = fixture_contacts[to->pe],
                              .hello.identity = {FS_SERVICE_TCP, CLIENT_PE, (uint32_t)to->pe, {0}}};
    return client_handshake(fd, &handshake, secret, to->connector);
}

static void send_frame(int fd, fs_frame_header header, const void *payload, size_t bytes)
{
    send(fd, &header, sizeof header, MSG_NOSIGNAL | MSG_MORE);
    send(fd, payload, bytes, MSG_NOSIGNAL);
}

/* Returns how many bytes came before the end. */
static size_t await_hang_up(int fd)
{
    char bytes[256];
    size_t total = 0;
    for (int turns = 0;; turns++) {
        CHECK(turns < 15000);
        turn_for(1);
        const ssize_t got = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            break;
        total += got > 0 ? (size_t)got : 0;
    }
    close(fd);
    return total;
}

TEST(only_a_client_with_the_secret_may_write_or_read)
{
    unsigned char data[BYTES];
    fill(data, BYTES, 2);
    side *a = open_side();
    fill(a->heap, BYTES, 1);
    const fs_frame_header write = {FS_TCP_WRITE, BYTES, (uintptr_t)a->heap};
    for (int tries_a_secret = 0; tries_a_secret < 2; tries_a_secret++) {
        const int fd = connect_to(a);
        if (tries_a_secret)
            CHECK(!do_handshake(fd, a, &(fs_secret){"a wrong guess"}));
        send_frame(fd, write, data, BYTES);
        send_frame(fd, (fs_frame_header){FS_TCP_READ, 8, (uintptr_t)a->heap}, &(uint64_t){BYTES}, 8);
        CHECK_EQ(await_hang_up(fd), 0);
        CHECK(is_filled(a->heap, BYTES, 1));
    }
    const int fd = connect_to(a);
    CHECK(do_handshake(fd, a, &fixture_secret));
    send_frame(fd, write, data, BYTES);
    shutdown(fd, SHUT_WR);
    await_hang_up(fd);
    CHECK(is_filled(a->heap, BYTES, 2));
}

TEST(a_malformed_frame_ends_its_connection_and_touches_nothing)
{
    static unsigned char unregistered[BYTES];
    const uint64_t payload[BYTES / 8] = {BYTES};
    for (size_t i = 0, count = 1; i < count; i++) {
        side *a = open_side();
        const uintptr_t end = (uintptr_t)a->heap + HEAP_BYTES;
        const fs_frame_header frames[] = {{0, 0, 0},
                                          {FS_TCP_READY + 1, 0, 0},
                                          {FS_TCP_MESSAGE, FS_MESSAGE_BYTES + 1, 0},
                                          {FS_TCP_WRITE, BYTES, (uintptr_t)unregistered},
                                          {FS_TCP_WRITE, BYTES, end - 8},
                                          {FS_TCP_WRITE, BYTES, UINT64_MAX - 8},
                                          {FS_TCP_READ, 8, (uintptr_t)unregistered},
                                          {FS_TCP_READ, BYTES, (uintptr_t)a->heap},
                                          {FS_TCP_FLUSH, BYTES, 0},
                                          {FS_TCP_ANSWER, BYTES, 0}};
        count = COUNT(frames);
        post_receives(a, 1);
        fill(unregistered, BYTES, 1), fill(a->heap + HEAP_BYTES - BYTES, BYTES, 1);
        const int fd = connect_to(a);
        CHECK(do_handshake(fd, a, &fixture_secret));
        send_frame(fd, frames[i], payload, BYTES);
        CHECK_RANGE(await_hang_up(fd), 0, sizeof(fs_frame_header)); /* READY, at most */
        CHECK(is_filled(unregistered, BYTES, 1) && is_filled(a->heap + HEAP_BYTES - BYTES, BYTES, 1));
        CHECK_EQ(a->received.count, 0);
        close_side(a);
    }
}

TEST(a_word_that_comes_in_pieces_lands_whole)
{
    const uint64_t word = UINT64_MAX;
    side *a = open_side();
    const int fd = connect_to(a);
    CHECK(do_handshake(fd, a, &fixture_secret));
    fs_socket_tune(fd);
    send_frame(fd, (fs_frame_header){FS_TCP_WRITE, sizeof word, (uintptr_t)a->heap}, &word, 4);
    turn_for(10);
    CHECK_EQ(*(const uint64_t *)a->heap, 0);
    CHECK_EQ(send(fd, &word, 4, MSG_NOSIGNAL), 4);
    shutdown(fd, SHUT_WR);
    await_hang_up(fd);
    CHECK_EQ(*(const uint64_t *)a->heap, word);
}

/* Counts this process's connected TCP sockets, none of which may time out while its peer is only stopped. */
static int count_sockets(void)
{
    int count = 0;
    for (int fd = 0; fd < 256; fd++) {
        struct tcp_info info;
        int timeout = 0;
        if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) ||
            info.tcpi_state == TCP_LISTEN)
            continue;
        getsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout, &(socklen_t){sizeof timeout});
        CHECK_EQ(timeout, 0);
        count++;
    }
    return count;
}

TEST(two_sides_share_one_connection_whoever_connects_first)
{
    for (int order = 0; order < 12; order++) {
        side *a = open_side(), *b = open_side(), *first = order % 2 ? a : b, *second = order % 2 ? b : a;
        route there, back;
        post_receives(a, 1), post_receives(b, 1);
        join(&there, first, second);
        CHECK_OK(first->transport->post(there.endpoint, FS_POST_SEND, message_at(first->heap, 8, NULL), NULL,
                                        &error),
                 error);
        for (int i = 0; i < order / 2; i++)
            turn();
        join(&back, second, first);
        CHECK_OK(second->transport->post(back.endpoint, FS_POST_SEND, message_at(second->heap, 8, NULL), NULL,
                                         &error),
                 error);
        turn_until(&a->received, 1);
        turn_until(&b->received, 1);
        turn_for(10);
        CHECK_EQ(count_sockets(), 2);
        CHECK_EQ(a->broken.count + b->broken.count, 0);
        close_sides();
    }
}

int main(void)
{
    return fixture_choose("tcp") || run_tests((test_options){.teardown = close_sides});
}
