/* Passing descriptors between PEs that are threads. Strays connect only to sockets that the test opened. */
#include "transports/p2p/descriptors.h"
#include "test/common/open_descriptors.h"
#include "test/common/runner.h"
#include "util/clock.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum { MOST_PES = 8, ROUNDS = 20, PROMPT_S = 5, SILENT_STRAYS = 100 };

typedef struct member {
    fs_descriptors self;
    pthread_t thread;
    int round, heard[MOST_PES], result;
    fs_error error;
} member;

static member pes[MOST_PES];
static int n_pes, descriptors_before;
static pthread_barrier_t between_rounds;

static void open_job(int size)
{
    fs_error error;
    descriptors_before = count_descriptors();
    n_pes = size;
    memset(pes, 0, sizeof pes);
    for (int pe = 0; pe < size; pe++)
        CHECK_EQ(fs_descriptors_open(&pes[pe].self, pe, size, &error), 0);
    for (int pe = 0; pe < size; pe++) {
        fs_descriptors_address *peers = calloc(MOST_PES, sizeof *peers);
        if (!peers)
            abort();
        for (int peer = 0; peer < size; peer++)
            peers[peer] = pes[peer].self.own;
        pes[pe].self.peers = peers;
    }
}

static void close_job(void)
{
    for (int pe = 0; pe < n_pes; pe++)
        fs_descriptors_close(&pes[pe].self);
    CHECK_EQ(count_descriptors(), descriptors_before);
}

/* A file that says which one it is. */
static int file_with(int mark)
{
    const int fd = memfd_create("mark", MFD_CLOEXEC);
    if (fd < 0 || write(fd, &mark, sizeof mark) != (ssize_t)sizeof mark)
        abort();
    return fd;
}

static int mark_of(int fd)
{
    int mark;
    return pread(fd, &mark, sizeof mark, 0) == (ssize_t)sizeof mark ? mark : -1;
}

static int take(void *context, int from, int fd, fs_error *error)
{
    member *me = context;
    if (mark_of(fd) != me->round * MOST_PES + from || !(fcntl(fd, F_GETFD) & FD_CLOEXEC))
        return fs_error_set(error, "Round %d: PE %d's file is wrong, or survives exec.", me->round, from);
    me->heard[from]++;
    return 0;
}

static void *exchange_rounds(void *context)
{
    member *me = context;
    for (me->round = 0; me->round < ROUNDS; me->round++) {
        const int fd = file_with(me->round * MOST_PES + me->self.pe);
        me->result |= fs_descriptors_exchange(&me->self, fd, take, me, &me->error);
        close(fd);
        pthread_barrier_wait(&between_rounds);
    }
    return NULL;
}

TEST(each_pe_gets_every_other_file_once)
{
    for (int size = 1; size <= MOST_PES; size++) {
        open_job(size);
        pthread_barrier_init(&between_rounds, NULL, (unsigned)size);
        for (int pe = 0; pe < size; pe++)
            CHECK_EQ(pthread_create(&pes[pe].thread, NULL, exchange_rounds, &pes[pe]), 0);
        for (int pe = 0; pe < size; pe++)
            pthread_join(pes[pe].thread, NULL);
        pthread_barrier_destroy(&between_rounds);
        for (int pe = 0; pe < size; pe++) {
            if (pes[pe].result)
                FAIL("PE %d of %d: %s", pe, size, pes[pe].error.text);
            for (int from = 0; from < size; from++)
                CHECK_EQ(pes[pe].heard[from], from == pe ? 0 : ROUNDS);
        }
        close_job();
    }
}

static void send_to_pe_0(const fs_descriptors *sender, int mark)
{
    fs_error error;
    const int fd = file_with(mark);
    CHECK_EQ(fs_descriptors_send(sender, 0, fd, &error), 0);
    close(fd);
}

/* Whatever is already queued at PE 0, the next thing that it receives must be this. */
static void expect_pe_1_gets_through(void)
{
    const uint64_t deadline = fs_clock_ns() + PROMPT_S * UINT64_C(1000000000);
    fs_error error;
    int from = -1, fd = -1;
    send_to_pe_0(&pes[1].self, 42);
    CHECK_EQ(fs_descriptors_receive(&pes[0].self, 1, &from, &fd, &error), 0);
    CHECK_EQ(from, 1);
    CHECK_EQ(mark_of(fd), 42);
    CHECK(fs_clock_ns() < deadline);
    close(fd);
}

static int connect_stray(void)
{
    struct sockaddr_un address;
    int type = 0;
    socklen_t length = sizeof address, type_length = sizeof type;
    CHECK_EQ(getsockname(pes[0].self.listener, (struct sockaddr *)&address, &length), 0);
    CHECK_EQ(getsockopt(pes[0].self.listener, SOL_SOCKET, SO_TYPE, &type, &type_length), 0);
    const int stray = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    CHECK_EQ(connect(stray, (struct sockaddr *)&address, length), 0);
    return stray;
}

TEST(a_wrong_secret_or_pe_is_ignored)
{
    open_job(2);
    fs_descriptors impostor = pes[1].self;
    for (int word = 0; word < 2; word++) {
        fs_descriptors_address guess = pes[0].self.own;
        guess.secret[word] ^= (uint64_t)1 << 63;
        impostor.peers = &guess;
        send_to_pe_0(&impostor, 7);
        impostor.peers = pes[1].self.peers;
    }
    for (impostor.pe = -1; impostor.pe <= 2; impostor.pe += 3)
        send_to_pe_0(&impostor, 7);
    expect_pe_1_gets_through();
    close_job();
}

TEST(strays_that_send_garbage_or_hang_up_are_ignored)
{
    static const char noise[4096];
    static const size_t lengths[] = {1, 16, 24, sizeof noise};
    int strays[COUNT(lengths)];
    open_job(2);
    close(connect_stray());
    for (size_t i = 0; i < COUNT(lengths); i++) {
        strays[i] = connect_stray();
        CHECK_EQ(send(strays[i], noise, lengths[i], MSG_NOSIGNAL), lengths[i]);
    }
    expect_pe_1_gets_through();
    for (size_t i = 0; i < COUNT(lengths); i++)
        close(strays[i]);
    close_job();
}

TEST_WITH(silent_strays_delay_nothing, "silent", NULL, NULL)
{
    int strays[SILENT_STRAYS];
    open_job(2);
    for (size_t i = 0; i < COUNT(strays); i++)
        strays[i] = connect_stray();
    expect_pe_1_gets_through();
    for (size_t i = 0; i < COUNT(strays); i++)
        close(strays[i]);
    close_job();
}

static bool be_slow;

/* Holds a PE between its connect and its message, until a stray has taken its place. */
ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    const int stray = be_slow ? connect_stray() : -1;
    if (be_slow) {
        be_slow = false;
        CHECK_EQ(poll(&(struct pollfd){fd, 0, 0}, 1, PROMPT_S * 1000), 1);
        close(stray);
    }
    return syscall(SYS_sendmsg, fd, message, flags);
}

static void *receive_one(void *context)
{
    member *me = context;
    int from, fd;
    me->result = fs_descriptors_receive(&me->self, 1, &from, &fd, &me->error);
    if (me->result == 0) {
        me->heard[from] = mark_of(fd);
        close(fd);
    }
    return NULL;
}

TEST_WITH(a_pe_that_is_taken_for_a_stray_tries_again, "silent", NULL, NULL)
{
    open_job(2);
    be_slow = true;
    CHECK_EQ(pthread_create(&pes[0].thread, NULL, receive_one, &pes[0]), 0);
    send_to_pe_0(&pes[1].self, 42);
    pthread_join(pes[0].thread, NULL);
    CHECK(!be_slow);
    CHECK_EQ(pes[0].heard[1], 42);
    close_job();
}

TEST(a_pe_that_has_gone_is_named)
{
    fs_error error;
    open_job(3);
    fs_descriptors_close(&pes[2].self);
    const int fd = file_with(0);
    CHECK_EQ(fs_descriptors_send(&pes[0].self, 2, fd, &error), -1);
    CHECK_CONTAINS(error.text, "PE 2");
    close(fd);
    int from, theirs;
    CHECK_EQ(fs_descriptors_receive(&pes[0].self, 2, &from, &theirs, &error), -1);
    CHECK_CONTAINS(error.text, "with PE 2 (");
    close_job();
}

static void count_warning(void *count, const char *text)
{
    *(int *)count += strstr(text, "Not arrived: PE 1 (") != NULL;
}

TEST(a_pe_that_sends_nothing_is_named_in_a_warning_and_a_time_out)
{
    fs_error error;
    int from, fd, warnings = 0;
    fs_deadline timeouts = {
        .timeout_ms = 600, .warning_ms = 100, .warn = count_warning, .context = &warnings};
    open_job(2);
    pes[0].self.timeouts = &timeouts;
    CHECK_EQ(fs_descriptors_receive(&pes[0].self, 1, &from, &fd, &error), -1);
    CHECK_CONTAINS(error.text, "Timed out after 0.6 s (FARSIDE_TIMEOUT). Not arrived: PE 1 (");
    CHECK_EQ(warnings, 1);
    close_job();
}

/* With an argument, the tests of silent strays. */
int main(int argc, char **argv)
{
    return run_tests((test_options){.group = argc > 1 ? argv[1] : NULL});
}
