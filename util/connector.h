/* Makes the authenticated connections of one rank: accepts on its listener, connects to other ranks', and
 * hands each socket to a service once its handshake has succeeded.
 *
 * One thread calls at a time, and nothing blocks. An unauthenticated client, which is one without the
 * secret, is closed silently. However many there are, they neither delay nor crowd out the job's own. */
#pragma once

#include "util/handshake.h"
#include "util/listener.h"

typedef struct fs_connector fs_connector;

/* The result of a handshake. */
typedef struct fs_connection_result {
    int fd;      /* now the service's; or -1 if connecting failed */
    void *owner; /* as given to fs_connector_connect; NULL if the connection was accepted */
    fs_connection_id identity;
    fs_contact peer;
    int cause;       /* of a failure: an errno, and */
    const char *why; /* a phrase with the peer's address, valid during the call */
} fs_connection_result;

/* A handler must not call the connector. */
typedef void fs_connection_handler(void *context, const fs_connection_result *result);

typedef struct fs_connector_options {
    fs_secret secret;
    int rank, ranks;
    int expected; /* connections that may come at the same moment */
} fs_connector_options;

/* Takes over the listener, even if it fails; with NULL it only connects. Returns 0 or an errno. */
int fs_connector_open(fs_connector **out, const fs_listener *listener, const fs_connector_options *options);
void fs_connector_close(fs_connector *self);
/* For a forked child: closes its copies of the sockets, and nothing else. */
void fs_connector_disown(fs_connector *self);
/* Any thread may call this. Connections are refused from then on, and progress returns EINVAL. */
void fs_connector_stop_listening(const fs_connector *self);

const fs_connector_options *fs_connector_options_of(const fs_connector *self);
const fs_listener_info *fs_connector_info(const fs_connector *self);

/* A NULL handler ends the service, and drops its unfinished handshakes. */
void fs_connector_serve(fs_connector *self, fs_service service, fs_connection_handler *handler,
                        void *context);

/* Returns an errno if this host is out of a resource. Otherwise the service's handler is called once,
 * possibly before this returns. */
int fs_connector_connect(fs_connector *self, fs_connection_id identity, fs_contact server, void *owner);

/* Advances the pending connections. Returns 0, or the errno that prevents accepting; it tries again later. */
int fs_connector_progress(fs_connector *self);
/* Readable when progress has something to do; that includes its time limits. */
int fs_connector_fd(const fs_connector *self);
