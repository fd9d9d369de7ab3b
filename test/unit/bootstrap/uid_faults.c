/* Unique-id jobs that should fail: at once, on every rank, and with the cause. */
#include "test/unit/bootstrap/uid_ranks.h"
#include "test/unit/socket/client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Joins by hand, and returns once the listener has admitted the rank. */
static int join_by_hand(test_id id, uint32_t rank, uint32_t size, bool welcome)
{
    fs_uid uid;
    fs_error error;
    CHECK_OK(fs_uid_decode(id.bytes, &uid, &error), error);
    fs_handshake handshake = {.server = fs_contact_of(&uid.address),
                              .hello.identity = fs_uid_make_identity(rank, (fs_uid_hello){.size = size})};
    int fd = connect_to_id(id);
    CHECK(client_handshake(fd, &handshake, &uid.secret, NULL));
    fs_frame_header answer = {0};
    CHECK(recv(fd, &answer, sizeof answer, MSG_WAITALL) >= 0);
    CHECK((answer.kind == FS_UID_WELCOME) == welcome);
    return fd;
}

TEST(a_wrong_interface_lists_the_real_ones)
{
    test_id id;
    fs_error error;
    CHECK_ERROR(fs_bootstrap_make_uid(id.bytes, "no-such-nic", &error), error, "to one of: lo");
}

TEST(bad_arguments_fail_locally_and_spare_the_job)
{
    test_id id = make_id(), cut = id, newer = id;
    memset(cut.bytes + 30, 0, FS_UID_BYTES - 30);
    newer.bytes[4]++;
    finish_rank(start_rank((test_id){{0}}, 0, 1, NULL), "damaged");
    finish_rank(start_rank(cut, 0, 1, NULL), "damaged");
    finish_rank(start_rank(newer, 0, 1, NULL), "same version");
    finish_rank(start_rank(id, 2, 2, NULL), "Rank 2 is out of range for a job of 2 PEs");
    finish_rank(start_rank(id, -1, 2, NULL), "Rank -1 is out of range");
    finish_rank(start_rank(id, 0, 0, NULL), "cannot have 0 PEs");
    finish_rank(start_rank(id, 0, INT32_MAX, NULL), "cannot have 2147483647 PEs");
    run_job(id, 2, exchange_patterns);
}

TEST(two_ranks_with_one_number_fail_the_job_and_its_latecomers)
{
    test_id id = make_id();
    test_rank *first = start_rank(id, 1, 3, NULL), *second = start_rank(id, 1, 3, NULL);
    finish_rank(first, "Two processes joined as PE 1");
    finish_rank(second, "Two processes joined as PE 1");
    finish_rank(start_rank(id, 0, 3, NULL), "Two processes joined as PE 1");
}

TEST(ranks_must_agree_on_the_size)
{
    fs_address address = loopback_v4();
    test_id id = make_id_at(&address, 300); /* the third PE never comes, yet the listener must end */
    int first = join_by_hand(id, 0, 2, true);
    finish_rank(start_rank(id, 2, 3, NULL), "PE 0 says that the job has 2 PEs, and PE 2 says 3");
    close(first);
}

static int exchange_unequal_parts(fs_bootstrap *job, fs_error *error)
{
    size_t bytes = job->rank == 1 ? 8 << 20 : 8; /* PE 1 is still sending when the job fails */
    char *buffer = calloc(4, bytes);
    CHECK(buffer);
    CHECK(job->exchange(job, buffer, buffer + bytes, bytes, error));
    int again = job->exchange(job, NULL, NULL, 0, error);
    free(buffer);
    return again;
}

TEST(ranks_must_agree_on_the_length)
{
    test_id id = make_id();
    test_rank *ranks[3];
    for (int rank = 0; rank < 3; rank++)
        ranks[rank] = start_rank(id, rank, 3, exchange_unequal_parts);
    for (int rank = 0; rank < 3; rank++)
        finish_rank(ranks[rank], " 8388608");
}

static int exchange_nothing(fs_bootstrap *job, fs_error *error)
{
    return job->exchange(job, NULL, NULL, 0, error);
}

TEST(a_rank_that_leaves_is_named)
{
    test_id id = make_id();
    test_rank *ranks[] = {start_rank(id, 0, 3, exchange_nothing), start_rank(id, 1, 3, exchange_nothing)};
    finish_rank(start_rank(id, 2, 3, NULL), NULL);
    char host[FS_HOST_BYTES] = "", words[128];
    gethostname(host, sizeof host - 1);
    snprintf(words, sizeof words, "PE 2 (%s) disconnected", host);
    finish_rank(ranks[0], words);
    finish_rank(ranks[1], words);

    id = make_id();
    test_rank *early = start_rank(id, 0, 3, NULL);
    close(join_by_hand(id, 1, 3, true));
    finish_rank(early, "PE 1 disconnected");
    finish_rank(start_rank(id, 2, 3, NULL), "PE 1 disconnected");
}

TEST(a_time_out_tells_all_who_has_not_arrived)
{
    fs_address address = loopback_v4();
    test_id id = make_id_at(&address, 300);
    const int silent = join_by_hand(id, 1, 4, true);
    test_rank *long_timeout = start_rank(id, 2, 4, NULL);
    next_timeout.timeout_ms = 500;
    test_rank *short_timeout = start_rank(id, 0, 4, NULL);
    next_timeout.timeout_ms = 0;
    finish_rank(short_timeout, "(FARSIDE_TIMEOUT). Not arrived: PE 1, PE 3. ");
    finish_rank(long_timeout, "(FARSIDE_TIMEOUT). Not arrived: PE 1, PE 3. ");
    close(silent);
}

static int handshake_as_two_versions(fs_bootstrap *job, fs_error *error)
{
    const int result =
        fs_bootstrap_check_versions(job, job->rank ? "2.0.0" : "1.0.0", 1, job->timeouts, error);
    CHECK(strstr(error->text, "runs Farside 1.0.0"));
    return result;
}

TEST(two_versions_name_each_other)
{
    test_id id = make_id();
    test_rank *first = start_rank(id, 0, 2, handshake_as_two_versions);
    finish_rank(start_rank(id, 1, 2, handshake_as_two_versions), "runs Farside 2.0.0");
    finish_rank(first, "runs Farside 2.0.0");
}

static int exchange_too_much(fs_bootstrap *job, fs_error *error)
{
    return job->exchange(job, NULL, NULL, SIZE_MAX, error);
}

TEST(lengths_are_bounded)
{
    test_id id = make_id();
    close(join_by_hand(id, 0, UINT32_MAX, false));
    close(join_by_hand(id, 2, 2, false));
    int fd = join_by_hand(id, 1, 2, true);
    fs_frame_header header = fs_uid_make_header(FS_UID_PART, UINT32_MAX);
    CHECK(send(fd, &header, sizeof header, MSG_NOSIGNAL) == sizeof header);
    finish_rank(start_rank(id, 0, 2, NULL), "PE 1 sent a malformed message");
    close(fd);
    finish_rank(start_rank(make_id(), 0, 1, exchange_too_much), "too large");
}

TEST(an_id_serves_one_job)
{
    test_id id = make_id();
    fs_bootstrap *job;
    fs_error error;
    CHECK_OK(join_uid(&job, id.bytes, 0, 1, NULL, &error), error);
    finish_rank(start_rank(id, 0, 1, NULL), "An id serves one job");
    check_exchanges(job);
    fs_bootstrap_close(job);
    expect_listeners(0);
    finish_rank(start_rank(id, 0, 1, NULL), "An id serves one job");
}

/* An id for a socket that listens, with no thread behind it. */
static int listen_idly(test_id *id)
{
    fs_uid uid = {.address = loopback_v4()};
    socklen_t bytes = fs_address_bytes(&uid.address);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(fd >= 0 && !bind(fd, &uid.address.any, bytes) && !listen(fd, 1) &&
          !getsockname(fd, &uid.address.any, &bytes));
    fs_uid_encode(&uid, id->bytes);
    return fd;
}

TEST(the_wait_for_a_silent_maker_is_bounded)
{
    test_id id;
    int fd = listen_idly(&id);
    fs_bootstrap *job;
    fs_error error;
    CHECK_ERROR(join_uid(&job, id.bytes, 0, 2, &(fs_deadline){.timeout_ms = 100}, &error), error,
                "Cannot reach the process that made the unique id, at 127.0.0.1 port");
    close(fd);
}

/* Plays the maker of an id from listen_idly, whose secret is zeroes. Returns the rank's connection. */
static int challenge_by_hand(int listener, const fs_secret *secret)
{
    fs_address address = {0};
    const int peer = accept(listener, NULL, NULL);
    CHECK(getsockname(listener, &address.any, &(socklen_t){sizeof address}) == 0);
    fs_handshake handshake = {.server = fs_contact_of(&address)};
    CHECK(recv(peer, &handshake.hello, sizeof handshake.hello, MSG_WAITALL) == sizeof handshake.hello);
    CHECK(fs_handshake_send_challenge(&handshake, peer, secret) == 1);
    return peer;
}

TEST(an_overlong_answer_is_refused)
{
    test_id id;
    int fd = listen_idly(&id);
    test_rank *rank = start_rank(id, 0, 2, NULL);
    int peer = challenge_by_hand(fd, &(fs_secret){0});
    fs_frame_header header = fs_uid_make_header(FS_UID_FAILED, sizeof(fs_error));
    CHECK(send(peer, &header, sizeof header, MSG_NOSIGNAL) == sizeof header);
    finish_rank(rank, "Nothing serves the unique id");
    close(peer);
    close(fd);
}

TEST(a_rank_tells_nothing_more_to_a_listener_without_the_secret)
{
    test_id id;
    int fd = listen_idly(&id);
    test_rank *rank = start_rank(id, 0, 2, NULL);
    int peer = challenge_by_hand(fd, &(fs_secret){"a wrong guess"});
    finish_rank(rank, "Nothing serves the unique id");
    CHECK(recv(peer, &(char){0}, 1, 0) <= 0);
    close(peer);
    close(fd);
}

int main(void)
{
    return run_tests((test_options){.setup = note_descriptors, .teardown = check_nothing_is_left});
}
