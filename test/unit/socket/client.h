/* A client of the tests' own, for any listener of Farside's on loopback. Its socket blocks, but for the calls
 * of util/, which never do. */
#ifndef FS_TEST_UNIT_SOCKET_CLIENT_H
#define FS_TEST_UNIT_SOCKET_CLIENT_H

#include "util/clock.h"
#include "util/connector.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

/* A connector that listens on loopback. Aborts if it cannot. */
static inline fs_connector *open_on_loopback(fs_secret secret, int rank, int ranks, fs_contact *contact)
{
    fs_listener listener;
    fs_connector *connector = NULL;
    fs_error why;
    if (fs_listener_open(&listener, &(fs_listener_options){.one_host = true}, &why) ||
        fs_connector_open(&connector, &listener, &(fs_connector_options){secret, rank, ranks, ranks}))
        abort();
    *contact = fs_listener_contact(&listener.info, 0);
    return connector;
}

/* Returns whether the server proved the secret within 15 s. `server` is its connector if no other thread runs
 * that, and otherwise NULL. */
static inline bool client_handshake(int fd, fs_handshake *handshake, const fs_secret *secret,
                                    fs_connector *server)
{
    const uint64_t deadline = fs_clock_ns() + UINT64_C(15000000000);
    int result = fs_handshake_send_hello(handshake, fd, secret) == 1 ? 0 : -1;
    while (result == 0 && fs_clock_ns() < deadline) {
        if (server)
            fs_connector_progress(server);
        poll(&(struct pollfd){fd, POLLIN, 0}, 1, 1);
        result = fs_handshake_respond(handshake, fd, secret);
    }
    return result == 1;
}

#endif
