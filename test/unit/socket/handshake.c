/* What an eavesdropper, an impostor or a relay can do with the handshake, played by the test's own sockets.
 */
#include "test/unit/socket/job.h"

#include <unistd.h>

static const fs_secret wrong_secret = {"not the secret!"};

static void check_lacks_the_secret(const void *data, size_t bytes)
{
    enum { PART = 6 };
    for (size_t i = 0; i + PART <= FS_SECRET_BYTES; i++)
        CHECK(!memmem(data, bytes, job_secret.bytes + i, PART));
}

static void receive_raw(int fd, void *data, size_t bytes)
{
    CHECK_EQ(recv(fd, data, bytes, MSG_WAITALL), bytes);
}

/* Sends a hello to PE 0, and returns once the challenge has come. */
static int get_challenged(const fs_hello *hello, fs_challenge *challenge)
{
    const int fd = connect_raw(0);
    send_raw(fd, hello, sizeof *hello);
    run_handshakes();
    receive_raw(fd, challenge, sizeof *challenge);
    return fd;
}

static void expect_refusal(int fd, const unsigned char *response)
{
    send_raw(fd, response, FS_PROOF_BYTES);
    expect_nothing(0, 5);
    CHECK(was_hung_up_on(fd, TIMEOUT_MS));
    close(fd);
}

/* The value is from Python: hmac.digest(bytes(range(16)), bytes(1) + bytes(range(16, 32)), "sha256")[:16]. */
TEST(a_derived_secret_is_the_hmac_of_its_salt)
{
    fs_secret key, salt;
    for (int i = 0; i < FS_SECRET_BYTES; i++)
        key.bytes[i] = (unsigned char)i, salt.bytes[i] = (unsigned char)(FS_SECRET_BYTES + i);
    const fs_secret derived = fs_secret_derive(&key, &salt);
    CHECK_BYTES(derived.bytes, "\x47\xa3\xe1\xf5\xdb\x1b\x8a\x8b\xbf\xc9\x0a\xe9\xec\xa7\x02\xb3",
                FS_SECRET_BYTES);
}

TEST(neither_end_sends_the_secret)
{
    struct {
        fs_hello hello;
        fs_challenge challenge;
        unsigned char response[FS_PROOF_BYTES];
    } seen;
    fs_handshake server = {0};
    open_job(PES);
    const int listener = listen_raw(1, &server.server);
    connect_pe_at(0, 1, server.server);
    run_handshakes();
    const int fd = accept(listener, NULL, NULL);
    CHECK_EQ(fs_handshake_read_hello(&server, fd, &job_secret), 1);
    CHECK_EQ(fs_handshake_send_challenge(&server, fd, &job_secret), 1);
    run_handshakes();
    receive_raw(fd, seen.response, sizeof seen.response);
    seen.hello = server.hello;
    const fs_hello hello = hello_of(1, 0, 0);
    close(get_challenged(&hello, &seen.challenge));
    check_lacks_the_secret(&seen, sizeof seen);
    close(fd);
    close(listener);
    close_job();
}

TEST(a_recorded_handshake_does_not_work_again)
{
    fs_challenge challenge;
    open_job(PES);
    fs_handshake recorded = handshake_of(1, 0);
    const int first = connect_raw(0);
    CHECK(client_handshake(first, &recorded, &job_secret, connectors[0]));
    expect(0, FS_OOB_ACCEPTED);
    expect_refusal(get_challenged(&recorded.hello, &challenge), recorded.response);
    /* Nor do the other two proofs pass for a response. */
    expect_refusal(get_challenged(&recorded.hello, &challenge), challenge.proof);
    expect_refusal(get_challenged(&recorded.hello, &challenge), recorded.hello.proof);
    close(first);
    close_job();
}

TEST(whoever_holds_the_port_without_the_secret_gets_no_message)
{
    open_job(PES);
    fs_handshake server = {0};
    fs_challenge recorded;
    const int listener = listen_raw(8, &server.server);
    for (int attempt = 0; attempt < 3; attempt++) {
        fs_oob_send(connect_pe_at(0, 1, server.server), 0, "private", 7);
        run_handshakes();
        const int fd = accept(listener, NULL, NULL);
        receive_raw(fd, &server.hello, sizeof server.hello);
        if (attempt == 0) { /* the real server, overheard */
            CHECK_EQ(fs_handshake_send_challenge(&server, fd, &job_secret), 1);
            recorded = server.challenge;
            run_handshakes();
            close(fd);
            expect(0, FS_OOB_CLOSED);
            continue;
        }
        if (attempt == 1)
            send_raw(fd, &recorded, sizeof recorded);
        else
            CHECK_EQ(fs_handshake_send_challenge(&server, fd, &wrong_secret), 1);
        CHECK_CONTAINS(expect(0, FS_OOB_CLOSED).why, "lacks the job's secret");
        CHECK(was_hung_up_on(fd, TIMEOUT_MS));
        close(fd);
    }
    close(listener);
    close_job();
}

TEST(a_hello_that_is_relayed_from_another_port_is_refused)
{
    fs_contact relay;
    fs_hello hello;
    open_job(PES);
    const int listener = listen_raw(1, &relay);
    connect_pe_at(1, 0, relay);
    run_handshakes();
    const int in = accept(listener, NULL, NULL), out = connect_raw(0);
    receive_raw(in, &hello, sizeof hello);
    send_raw(out, &hello, sizeof hello);
    expect_nothing(0, 5);
    CHECK(was_hung_up_on(out, TIMEOUT_MS));
    close(in), close(out), close(listener);
    close_job();
}

TEST(strays_cannot_crowd_out_a_pe_in_mid_handshake)
{
    int strays[200];
    open_job(PES);
    connect_pe(1, 0);
    expect_nothing(1, 5);
    expect_nothing(0, 5);
    for (size_t i = 0; i < COUNT(strays); i++) {
        strays[i] = connect_raw(0);
        expect_nothing(0, 0);
    }
    expect_nothing(1, 5);
    CHECK_EQ(expect(0, FS_OOB_ACCEPTED).pe, 1);
    for (size_t i = 0; i < COUNT(strays); i++)
        close(strays[i]);
    close_job();
}

TEST(recorded_hellos_hold_only_so_many_descriptors)
{
    int replays[200];
    open_job(PES);
    const fs_hello hello = hello_of(1, 0, 0);
    const int before = count_descriptors();
    for (size_t i = 0; i < COUNT(replays); i++) {
        replays[i] = connect_raw(0);
        send_raw(replays[i], &hello, sizeof hello);
        expect_nothing(0, 0);
    }
    CHECK_RANGE(count_descriptors() - before - (int)COUNT(replays), 1, 80);
    for (size_t i = 0; i < COUNT(replays); i++)
        close(replays[i]);
    close_job();
}
