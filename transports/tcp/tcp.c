/* The TCP transport: opening and closing, endpoints, and registered memory. To set an endpoint up, each side
 * says which PE it is. The initiator then connects, unless the two have a connection already. */
#include "transports/tcp/tcp.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

typedef enum blob_kind { HELLO = 0x74637001, KEY } blob_kind;

typedef struct blob {
    uint32_t kind, pe;
} blob;

static void write_blob(const fs_tcp *tcp, blob_kind kind, fs_blob *out)
{
    const blob mine = {kind, (uint32_t)fs_connector_options_of(tcp->connector)->rank};
    memcpy(out->data, &mine, sizeof mine);
    out->bytes = sizeof mine;
}

/* Returns the PE that wrote it, or -1. */
static int read_blob(const fs_tcp *tcp, blob_kind kind, const fs_blob *incoming, fs_error *error)
{
    blob theirs = {0};
    if (incoming->bytes == sizeof theirs)
        memcpy(&theirs, incoming->data, sizeof theirs);
    if (theirs.kind == kind && theirs.pe < (uint32_t)fs_connector_options_of(tcp->connector)->ranks)
        return (int)theirs.pe;
    return fs_error_set(error,
                        "A peer sent something that is not the TCP transport's %s. All PEs must run the same "
                        "Farside, with the same FARSIDE_REMOTE_TRANSPORT.",
                        kind == KEY ? "key" : "handshake");
}

static fs_tcp_connection *add_connection(fs_tcp *tcp, int pe)
{
    fs_tcp_connection *connection = fs_pool_add(&tcp->connections, sizeof *connection);
    if (connection)
        connection->tcp = tcp, connection->pe = pe, connection->fd = -1;
    return connection;
}

static fs_tcp_connection *connection_to(fs_tcp *tcp, int pe)
{
    for (uint32_t i = tcp->connections.count; i-- > 0;)
        if (((fs_tcp_connection *)tcp->connections.items[i])->pe == pe)
            return tcp->connections.items[i];
    return add_connection(tcp, pe);
}

static void on_connected(fs_tcp_connection *connection, const fs_connection_result *result)
{
    connection->is_connecting = false, connection->tcp->stalled--;
    if (connection->fd >= 0 || connection->is_broken) /* the lower PE's came first */
        fs_socket_close(result->fd);
    else if (result->fd < 0)
        fs_tcp_break(connection, result->cause, result->why);
    else
        fs_tcp_attach(connection, result->fd, result->peer, result->identity.from <= result->identity.to);
}

static void on_accepted(fs_tcp *tcp, const fs_connection_result *result)
{
    const uint32_t from = result->identity.from, me = result->identity.to;
    fs_tcp_connection *connection = connection_to(tcp, (int)from);
    /* One that loses stays open until its PE closes it, which would otherwise take this PE for dead. */
    if (connection &&
        (connection->may_send || connection->is_broken || (from >= me && connection->is_connecting)))
        connection = add_connection(tcp, -1);
    if (!connection) {
        fs_socket_close(result->fd);
        tcp->cause = ENOMEM;
        return;
    }
    fs_tcp_attach(connection, result->fd, result->peer, true);
    if (connection->pe > (int)me)
        fs_tcp_queue(connection, FS_TCP_READY, NULL, 0);
}

static void on_handshake(void *tcp, const fs_connection_result *result)
{
    if (result->owner)
        on_connected(result->owner, result);
    else
        on_accepted(tcp, result);
}

static int start_connecting(fs_tcp *tcp, fs_tcp_connection *connection, fs_error *error)
{
    const int me = fs_connector_options_of(tcp->connector)->rank;
    const fs_connection_id identity = {FS_SERVICE_TCP, (uint32_t)me, (uint32_t)connection->pe, {0}};
    if (connection->fd >= 0 || connection->is_connecting || connection->is_broken)
        return 0;
    connection->is_connecting = true, tcp->stalled++;
    const int cause =
        fs_connector_connect(tcp->connector, identity, tcp->contacts[connection->pe], connection);
    if (!cause)
        return 0;
    connection->is_connecting = false, tcp->stalled--;
    return fs_socket_error(error, "connect to another PE", cause);
}

static int add_endpoint(fs_tcp *tcp, bool connects, void *owner, fs_endpoint **out, fs_error *error)
{
    if (!(*out = fs_pool_add(&tcp->endpoints, sizeof **out)))
        return fs_error_set(error, "Out of memory for an endpoint.");
    **out = (fs_endpoint){tcp, .connects = connects,
                          .failure_event.event = {.kind = FS_EVENT_BROKEN, .token = owner}};
    return 0;
}

static int bind_endpoint(fs_endpoint *endpoint, int pe, fs_error *error)
{
    if (endpoint->connection)
        return fs_error_set(error, "A peer repeated the TCP transport's handshake.");
    fs_tcp_connection *connection = endpoint->connection = connection_to(endpoint->tcp, pe);
    if (!connection)
        return fs_error_set(error, "Out of memory for an endpoint.");
    endpoint->next_of_connection = connection->endpoints;
    connection->endpoints = endpoint;
    if (connection->is_broken)
        fs_tcp_report_failure(endpoint);
    return endpoint->connects ? start_connecting(endpoint->tcp, connection, error) : 0;
}

static int tcp_wire_up(fs_transport *self, fs_endpoint **endpoint, bool connects, void *owner,
                       const fs_blob *incoming, fs_blob *outgoing, fs_error *error)
{
    fs_tcp *tcp = (fs_tcp *)self;
    if (connects && !*endpoint) {
        write_blob(tcp, HELLO, outgoing);
        return add_endpoint(tcp, true, owner, endpoint, error);
    }
    const int pe = read_blob(tcp, HELLO, incoming, error);
    if (pe < 0 || (!*endpoint && add_endpoint(tcp, false, owner, endpoint, error)))
        return -1;
    outgoing->bytes = 0;
    if (!connects)
        write_blob(tcp, HELLO, outgoing);
    return bind_endpoint(*endpoint, pe, error);
}

static int tcp_register(fs_transport *self, fs_memory memory, fs_region **out, fs_error *error)
{
    if (memory.on_gpu)
        return fs_error_set(error, "TCP cannot reach %zu bytes of GPU memory. They must be staged.",
                            memory.bytes);
    if (!(*out = fs_pool_add(&((fs_tcp *)self)->regions, sizeof **out)))
        return fs_error_set(error, "Out of memory for a region.");
    (*out)->memory = memory;
    return 0;
}

static void tcp_deregister(fs_transport *self, fs_region *region)
{
    fs_pool_remove(&((fs_tcp *)self)->regions, region);
}

/* A key grants nothing: the connection is authenticated, and the target checks each transfer's bounds. */
static int tcp_pack_key(fs_transport *self, fs_region *region, fs_endpoint *accepted, fs_blob *packed,
                        fs_error *error)
{
    (void)region, (void)accepted, (void)error;
    write_blob((fs_tcp *)self, KEY, packed);
    return 0;
}

static int tcp_unpack_key(fs_transport *self, fs_endpoint *endpoint, const fs_blob *packed, fs_key **key,
                          fs_error *error)
{
    (void)endpoint;
    *key = NULL;
    return read_blob((fs_tcp *)self, KEY, packed, error) < 0 ? -1 : 0;
}

static void tcp_close(fs_transport *self)
{
    fs_tcp *tcp = (fs_tcp *)self;
    fs_connector_serve(tcp->connector, FS_SERVICE_TCP, NULL, NULL);
    fs_tcp_traffic_close(tcp);
    fs_pool_free(&tcp->connections);
    fs_pool_free(&tcp->endpoints);
    fs_pool_free(&tcp->regions);
    if (self->fd >= 0)
        close(self->fd);
    free(tcp);
}

int fs_tcp_open(fs_transport **out, const fs_transport_options *options, fs_error *error)
{
    fs_tcp *tcp = calloc(1, sizeof *tcp);
    if (!tcp)
        return fs_error_set(error, "Out of memory for the TCP transport.");
    /* The stream does keep its order. But `ordered` would have small puts sent as single writes, and here
     * they are far cheaper as one message. */
    tcp->base = (fs_transport){.name = "tcp",
                               .has_transfers = true,
                               .is_stream = true,
                               .any_memory = true,
                               .wire_up = tcp_wire_up,
                               .register_memory = tcp_register,
                               .deregister = tcp_deregister,
                               .pack_key = tcp_pack_key,
                               .unpack_key = tcp_unpack_key,
                               .close = tcp_close};
    tcp->connector = options->connector, tcp->contacts = options->contacts;
    fs_tcp_traffic_open(tcp);
    const fs_listener_info *info = fs_connector_info(tcp->connector);
    fs_listener_describe(info->addresses, info->count, tcp->base.device, sizeof tcp->base.device);
    tcp->base.fd = fs_socket_open_epoll();
    if (tcp->base.fd < 0 ||
        fs_socket_watch(tcp->base.fd, EPOLL_CTL_ADD, fs_connector_fd(tcp->connector), EPOLLIN, NULL)) {
        const int cause = errno;
        tcp_close(&tcp->base);
        return fs_socket_error(error, "start the TCP transport", cause);
    }
    fs_connector_serve(tcp->connector, FS_SERVICE_TCP, on_handshake, tcp);
    *out = &tcp->base;
    return 0;
}
