/* What the door's tests share. */
#include "test/door/job.h"
#include "util/clock.h"
#include "util/interface.h"
#include "util/socket.h"

#include <dirent.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

const unsigned char job_secret[FS_SECRET_BYTES] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3};
fs_door *doors[DOORS];
fs_door_card cards[DOORS];
static int descriptors_before;

int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        abort();
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

uint64_t now_ms(void)
{
    return fs_clock_ns() / 1000000;
}

void open_job_with(const fs_transport_options *options, int n_pes)
{
    fs_error error;
    descriptors_before = count_descriptors();
    for (int pe = 0; pe < DOORS; pe++) {
        if (fs_door_open(&doors[pe], options, &cards[pe], &error))
            fail_msg("%s", error.text);
        fs_door_join(doors[pe], pe, n_pes, job_secret);
    }
}

void open_job(int n_pes)
{
    open_job_with(&(fs_transport_options){.interface = "", .one_host = true}, n_pes);
}

void close_door(int pe)
{
    fs_door_close(doors[pe]);
    doors[pe] = NULL;
}

void close_job(void)
{
    for (int pe = 0; pe < DOORS; pe++)
        close_door(pe);
    assert_int_equal(count_descriptors(), descriptors_before);
}

fs_contact contact_of(int pe)
{
    return fs_door_choose(&cards[pe], &cards[pe], true);
}

fs_line *dial_at(int from, int to, fs_contact contact)
{
    fs_error error;
    fs_line *line = NULL;
    if (fs_door_dial(doors[from], to, contact, &line, &error))
        fail_msg("%s", error.text);
    return line;
}

fs_line *dial(int from, int to)
{
    return dial_at(from, to, contact_of(to));
}

static bool next_within(int pe, int ms, fs_door_event *event)
{
    fs_error error;
    int result;
    do
        result = fs_door_next(doors[pe], event, &error);
    while (result == 0 && poll(&(struct pollfd){fs_door_fd(doors[pe]), POLLIN, 0}, 1, ms) == 1);
    if (result < 0)
        fail_msg("%s", error.text);
    return result == 1;
}

fs_door_event expect(int pe, fs_door_news news)
{
    fs_door_event event = {0};
    if (!next_within(pe, PATIENCE_MS, &event))
        fail_msg("PE %d had no event", pe);
    if (event.news != news)
        fail_msg("PE %d had event %d, not %d: %s", pe, event.news, news, event.why ? event.why : "");
    return event;
}

void expect_word(int pe, const fs_line *line, uint32_t kind, const char *text)
{
    const fs_door_event event = expect(pe, FS_LINE_WORD);
    assert_ptr_equal(event.line, line);
    assert_int_equal(event.kind, kind);
    assert_int_equal(event.word.bytes, strlen(text));
    assert_memory_equal(event.word.data, text, event.word.bytes);
}

void expect_nothing(int pe, int ms)
{
    fs_door_event event;
    assert_false(next_within(pe, ms, &event));
}

void make_line(int from, int to, fs_line **dialled, fs_line **accepted)
{
    *dialled = dial(from, to);
    expect_nothing(from, 5);
    const fs_door_event event = expect(to, FS_LINE_ACCEPTED);
    assert_int_equal(event.pe, from);
    *accepted = event.line;
    fs_door_say(*accepted, 1, "in", 2);
    expect_word(from, *dialled, 1, "in");
}

int connect_raw(int pe)
{
    const fs_contact contact = contact_of(pe);
    const fs_address address = fs_address_make(contact.address, contact.port);
    const int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(connect(fd, &address.any, fs_address_bytes(&address)), 0);
    fs_socket_tune(fd);
    return fd;
}

int listen_raw(int backlog, fs_contact *contact)
{
    *contact = contact_of(0);
    fs_address address = fs_address_make(contact->address, 0);
    socklen_t bytes = fs_address_bytes(&address);
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_false(bind(fd, &address.any, bytes) || listen(fd, backlog) ||
                 getsockname(fd, &address.any, &bytes));
    contact->port = ntohs(address.v4.sin_port);
    return fd;
}

void send_raw(int fd, const void *data, size_t bytes)
{
    assert_int_equal(send(fd, data, bytes, MSG_NOSIGNAL), bytes);
}

bool was_hung_up_on(int fd, int within_ms)
{
    char byte;
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, within_ms) == 1 && recv(fd, &byte, 1, MSG_PEEK) <= 0;
}

fs_door_hello hello_of(int from, int to)
{
    fs_door_hello hello = {.from = htonl((uint32_t)from), .to = htonl((uint32_t)to)};
    memcpy(hello.secret, job_secret, sizeof hello.secret);
    return hello;
}
