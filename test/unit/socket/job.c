/* What the socket layer's tests share. */
#include "test/unit/socket/job.h"
#include "util/clock.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

const fs_secret job_secret = {{3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3}};
fs_connector *connectors[PES];
fs_oob *oobs[PES];
fs_listener_info infos[PES];
static int descriptors_before;

uint64_t now_ms(void)
{
    return fs_clock_ns() / 1000000;
}

void open_pe(int pe, const fs_listener_options *options, int n_pes)
{
    fs_listener listener;
    fs_error error;
    if (fs_listener_open(&listener, options, &error))
        FAIL("%s", error.text);
    infos[pe] = listener.info;
    CHECK_EQ(
        fs_connector_open(&connectors[pe], &listener, &(fs_connector_options){job_secret, pe, n_pes, n_pes}),
        0);
    CHECK_EQ(fs_oob_open(&oobs[pe], connectors[pe], &error), 0);
}

void open_job_with(const fs_listener_options *options, int n_pes)
{
    descriptors_before = count_descriptors();
    for (int pe = 0; pe < PES; pe++)
        open_pe(pe, options, n_pes);
}

void open_job(int n_pes)
{
    open_job_with(&(fs_listener_options){.interface = "", .one_host = true}, n_pes);
}

void close_pe(int pe)
{
    if (!oobs[pe])
        return;
    fs_oob_close(oobs[pe]);
    fs_connector_close(connectors[pe]);
    oobs[pe] = NULL;
}

void close_job(void)
{
    for (int pe = 0; pe < PES; pe++)
        close_pe(pe);
    CHECK_EQ(count_descriptors(), descriptors_before);
}

fs_contact contact_of(int pe)
{
    return fs_listener_contact(&infos[pe], 0);
}

fs_oob_connection *connect_pe_at(int from, int to, fs_contact contact)
{
    fs_error error;
    fs_oob_connection *connection = NULL;
    if (fs_oob_connect(oobs[from], to, contact, &connection, &error))
        FAIL("%s", error.text);
    return connection;
}

fs_oob_connection *connect_pe(int from, int to)
{
    return connect_pe_at(from, to, contact_of(to));
}

void run_handshakes(void)
{
    struct pollfd watched[PES];
    for (int pe = 0; pe < PES; pe++)
        watched[pe] = (struct pollfd){oobs[pe] ? fs_connector_fd(connectors[pe]) : -1, POLLIN, 0};
    while (poll(watched, PES, 5) > 0)
        for (int pe = 0; pe < PES; pe++)
            if (watched[pe].revents)
                CHECK_EQ(fs_connector_progress(connectors[pe]), 0);
}

static bool next_within(int pe, int ms, fs_oob_event *event)
{
    fs_error error;
    int result;
    do
        result = fs_oob_next(oobs[pe], event, &error);
    while (result == 0 && poll(&(struct pollfd){fs_oob_fd(oobs[pe]), POLLIN, 0}, 1, ms) == 1);
    if (result < 0)
        FAIL("%s", error.text);
    return result == 1;
}

fs_oob_event expect(int pe, fs_oob_event_type type)
{
    fs_oob_event event = {0};
    if (!next_within(pe, TIMEOUT_MS, &event))
        FAIL("PE %d had no event", pe);
    if (event.type != type)
        FAIL("PE %d had event %d, not %d: %s", pe, event.type, type, event.why ? event.why : "");
    return event;
}

void expect_message(int pe, const fs_oob_connection *connection, uint32_t kind, const char *text)
{
    const fs_oob_event event = expect(pe, FS_OOB_MESSAGE);
    CHECK(event.connection == connection);
    CHECK_EQ(event.kind, kind);
    CHECK_EQ(event.message.bytes, strlen(text));
    CHECK_BYTES(event.message.data, text, event.message.bytes);
}

void expect_nothing(int pe, int ms)
{
    fs_oob_event event;
    CHECK(!next_within(pe, ms, &event));
}

void make_connection(int from, int to, fs_oob_connection **is_outgoing, fs_oob_connection **accepted)
{
    *is_outgoing = connect_pe(from, to);
    run_handshakes();
    const fs_oob_event event = expect(to, FS_OOB_ACCEPTED);
    CHECK_EQ(event.pe, from);
    *accepted = event.connection;
    fs_oob_send(*accepted, 1, "in", 2);
    expect_message(from, *is_outgoing, 1, "in");
}

int connect_raw(int pe)
{
    const fs_contact contact = contact_of(pe);
    const fs_address address = fs_address_make(contact.address, contact.port);
    const int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK_EQ(connect(fd, &address.any, fs_address_bytes(&address)), 0);
    fs_socket_tune(fd);
    return fd;
}

int listen_raw(int backlog, fs_contact *contact)
{
    *contact = contact_of(0);
    fs_address address = fs_address_make(contact->address, 0);
    socklen_t bytes = fs_address_bytes(&address);
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(!(bind(fd, &address.any, bytes) || listen(fd, backlog) || getsockname(fd, &address.any, &bytes)));
    contact->port = ntohs(address.v4.sin_port);
    return fd;
}

void send_raw(int fd, const void *data, size_t bytes)
{
    CHECK_EQ(send(fd, data, bytes, MSG_NOSIGNAL), bytes);
}

bool was_hung_up_on(int fd, int within_ms)
{
    char byte;
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, within_ms) == 1 && recv(fd, &byte, 1, MSG_PEEK) <= 0;
}

fs_handshake handshake_of(int from, int to)
{
    return (fs_handshake){.server = contact_of(to),
                          .hello.identity = {FS_SERVICE_OOB, (uint32_t)from, (uint32_t)to, {0}}};
}

fs_hello hello_of(int from, int to, int server)
{
    fs_handshake handshake = handshake_of(from, server);
    int ends[2];
    handshake.hello.identity.to = (uint32_t)to;
    CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    CHECK_EQ(fs_handshake_send_hello(&handshake, ends[0], &job_secret), 1);
    close(ends[0]), close(ends[1]);
    return handshake.hello;
}
