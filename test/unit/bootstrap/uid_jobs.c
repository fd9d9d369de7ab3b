/* Unique-id jobs that should succeed, and leave nothing behind. */
#include "bootstrap/uid_listener.h"
#include "test/unit/bootstrap/uid_ranks.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

TEST(every_rank_gets_every_part)
{
    static const int sizes[] = {1, 2, 3, 17};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        run_job(make_id(), sizes[i], exchange_patterns);
    run_job(make_id(), 100, NULL);
}

static int exchange_megabytes(fs_bootstrap *job, fs_error *error)
{
    (void)error;
    check_exchange(job, 3 << 20);
    check_exchange(job, 1);
    check_barrier(job);
    return 0;
}

TEST(parts_may_exceed_the_socket_buffers)
{
    run_job(make_id(), 3, exchange_megabytes);
}

TEST(ipv6_works)
{
    fs_address address = {.v6 = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT}};
    int probe = socket(AF_INET6, SOCK_STREAM, 0);
    bool available = probe >= 0 && !bind(probe, &address.any, sizeof address.v6);
    close(probe);
    if (!available)
        skip("this host has no IPv6");
    run_job(make_id_at(&address, 60000), 3, exchange_patterns);
}

TEST(two_jobs_run_side_by_side)
{
    test_id ids[] = {make_id(), make_id()};
    test_rank *ranks[4];
    for (int i = 0; i < 4; i++)
        ranks[i] = start_rank(ids[i % 2], i / 2, 2, exchange_patterns);
    for (int i = 0; i < 4; i++)
        finish_rank(ranks[i], NULL);
}

TEST(repeated_jobs_leak_nothing)
{
    for (int i = 0; i < 200; i++)
        run_job(make_id(), 2, NULL);
}

TEST(unused_ids_expire_but_a_running_job_does_not)
{
    test_id in_use = make_id();
    fs_bootstrap *job;
    fs_error error;
    CHECK_OK(join_uid(&job, in_use.bytes, 0, 1, NULL, &error), error);
    test_id oldest = make_id(), ids[FS_UID_MAX_UNUSED];
    for (int i = 0; i < 2 * FS_UID_MAX_UNUSED; i++) {
        ids[i % FS_UID_MAX_UNUSED] = make_id();
        if (i == FS_UID_MAX_UNUSED - 1)
            finish_rank(start_rank(oldest, 0, 1, NULL), "has not made 128 more");
    }
    expect_listeners(FS_UID_MAX_UNUSED + 1);
    check_exchanges(job);
    fs_bootstrap_close(job);
    for (int i = 0; i < FS_UID_MAX_UNUSED; i++)
        run_job(ids[i], 1, NULL);
}

TEST(strays_neither_join_nor_stall)
{
    test_id id = make_id();
    int silent[300]; /* more than the listener keeps */
    for (int i = 0; i < 300; i++)
        silent[i] = connect_to_id(id);
    CHECK(send(silent[299], "GET /", 5, MSG_NOSIGNAL) == 5);
    close(connect_to_id(id));

    int guesser = connect_to_id(id);
    fs_uid uid;
    fs_error error;
    CHECK_OK(fs_uid_decode(id.bytes, &uid, &error), error);
    fs_handshake guess = {.server = fs_contact_of(&uid.address),
                          .hello.identity = fs_uid_make_identity(0, (fs_uid_hello){.size = 1})};
    CHECK(fs_handshake_send_hello(&guess, guesser, &(fs_secret){"a wrong guess"}) == 1);
    CHECK(recv(guesser, &(char){0}, 1, 0) == 0);
    close(guesser);

    run_job(id, 3, exchange_patterns);
    expect_listeners(0);
    for (int i = 0; i < 300; i++)
        close(silent[i]);
}

static int check_sockets_close_on_exec(fs_bootstrap *job, fs_error *error)
{
    (void)job;
    (void)error;
    int sockets = 0;
    for (int fd = 0; fd < 256; fd++) {
        int protocol = 0;
        socklen_t bytes = sizeof protocol;
        if (fd > STDERR_FILENO && !getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &bytes) &&
            protocol == IPPROTO_TCP)
            sockets += fcntl(fd, F_GETFD) & FD_CLOEXEC;
    }
    CHECK(sockets == 3); /* the listener, and both ends of the connection */
    return 0;
}

TEST(sockets_close_on_exec)
{
    run_job(make_id(), 1, check_sockets_close_on_exec);
}

TEST(the_listener_takes_no_signal)
{
    test_id id = make_id();
    expect_listeners(1);
    sigset_t one, before;
    sigemptyset(&one);
    sigaddset(&one, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &one, &before);
    CHECK(!sigismember(&before, SIGUSR1));
    kill(getpid(), SIGUSR1); /* fatal, if any thread accepts it */
    CHECK_EQ(sigwaitinfo(&one, NULL), SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    run_job(id, 1, NULL);
}

static void note_warning(void *count, const char *text)
{
    CHECK(strstr(text, "Still waiting after ") &&
          strstr(text, "Not arrived: PE 0, PE 2, PE 3, PE 4 and 2 more. "));
    ++*(_Atomic int *)count;
}

TEST(a_long_wait_warns_once_and_goes_on)
{
    static const int order[] = {1, 5, 0, 2, 3, 4, 6, 7};
    _Atomic int warnings = 0;
    test_id id = make_id();
    test_rank *ranks[8];
    next_timeout = (fs_deadline){.warning_ms = 500, .warn = note_warning, .context = (void *)&warnings};
    for (int i = 0; i < 8; i++) {
        if (i == 2)
            usleep(1300000);
        ranks[i] = start_rank(id, order[i], 8, exchange_patterns);
    }
    next_timeout = (fs_deadline){0};
    for (int i = 0; i < 8; i++)
        finish_rank(ranks[i], NULL);
    CHECK_EQ(warnings, 1);
}

int main(void)
{
    return run_tests((test_options){.setup = note_descriptors, .teardown = check_nothing_is_left});
}
