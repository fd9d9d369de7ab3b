/* Connections that are not the job's, to listeners that the test opened. */
#include "test/unit/socket/job.h"

#include <poll.h>
#include <unistd.h>

enum { CROWD = 300 };

static void expect_turned_away(const void *data, size_t bytes)
{
    const int fd = connect_raw(0);
    send_raw(fd, data, bytes);
    expect_nothing(0, 2);
    CHECK(was_hung_up_on(fd, TIMEOUT_MS));
    close(fd);
}

TEST(a_wrong_hello_is_closed_in_silence)
{
    static const int pairs[][2] = {{-1, 0}, {PES, 0}, {1, 1}, {1, -1}};
    static const char request[] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
    open_job(PES);
    expect_turned_away(request, sizeof request);
    for (size_t i = 0; i < sizeof(fs_hello); i++) {
        fs_hello hello = hello_of(1, 0, 0);
        ((unsigned char *)&hello)[i] ^= 0x80;
        expect_turned_away(&hello, sizeof hello);
    }
    for (size_t i = 0; i < COUNT(pairs); i++) {
        const fs_hello hello = hello_of(pairs[i][0], pairs[i][1], 0);
        expect_turned_away(&hello, sizeof hello);
    }
    close_job();
}

TEST(the_wrong_pe_never_accepts)
{
    fs_oob_event event;
    fs_error error;
    open_job(PES);
    fs_oob_send(connect_pe_at(0, 1, contact_of(2)), 0, "for PE 1", 8);
    const uint64_t deadline = now_ms() + TIMEOUT_MS;
    while (fs_oob_next(oobs[0], &event, &error) == 0) {
        expect_nothing(2, 1);
        CHECK(now_ms() < deadline);
    }
    CHECK_EQ(event.type, FS_OOB_CLOSED);
    CHECK_CONTAINS(event.why, "did not answer as that PE");
    close_job();
}

TEST(another_service_is_not_taken_for_a_pe)
{
    static const char answers[][8] = {"SSH-2.0", ""};
    fs_contact contact;
    open_job(PES);
    const int listener = listen_raw(8, &contact);
    for (size_t i = 0; i < COUNT(answers); i++) {
        connect_pe_at(0, 1, contact);
        const int fd = accept(listener, NULL, NULL);
        send_raw(fd, answers[i], sizeof answers[i]);
        CHECK_CONTAINS(expect(0, FS_OOB_CLOSED).why, "did not answer as that PE");
        close(fd);
    }
    close(listener);
    close_job();
}

TEST(a_flood_is_bounded_and_the_oldest_go_first)
{
    int strays[CROWD];
    fs_oob_connection *is_outgoing, *accepted;
    open_job(PES);
    const fs_hello hello = hello_of(1, 0, 0);
    const int before = count_descriptors();
    for (int i = 0; i < CROWD; i++) {
        strays[i] = connect_raw(0);
        send_raw(strays[i], &hello, (size_t)i % sizeof hello);
        close(connect_raw(0));
        expect_nothing(0, 0);
    }
    const uint64_t start = now_ms();
    make_connection(1, 0, &is_outgoing, &accepted);
    CHECK(now_ms() - start < 3000);
    CHECK(count_descriptors() - before - CROWD < 80);
    for (int i = 0; i < CROWD; i++) {
        if (i < CROWD - 80 || i > CROWD - 50)
            CHECK_EQ(was_hung_up_on(strays[i], i < CROWD - 80 ? TIMEOUT_MS : 0), i < CROWD - 80);
        close(strays[i]);
    }
    expect_nothing(0, 5);
    fs_oob_send(is_outgoing, 2, "still", 5);
    expect_message(0, accepted, 2, "still");
    close_job();
}

TEST(hundreds_of_pes_may_all_be_slow_with_their_hellos)
{
    int pes[CROWD];
    open_job(CROWD);
    for (int pe = 0; pe < CROWD; pe++) {
        pes[pe] = connect_raw(0);
        expect_nothing(0, 0);
    }
    for (int pe = 0; pe < CROWD; pe++) {
        fs_handshake handshake = handshake_of(pe, 0);
        CHECK(client_handshake(pes[pe], &handshake, &job_secret, connectors[0]));
        CHECK_EQ(expect(0, FS_OOB_ACCEPTED).pe, pe);
    }
    for (int pe = 0; pe < CROWD; pe++)
        close(pes[pe]);
    close_job();
}

TEST(a_pe_that_is_taken_for_a_stray_connects_again)
{
    struct {
        fs_frame_header header;
        char text[8];
    } heard;
    fs_contact contact;
    open_job(PES);
    const int listener = listen_raw(8, &contact);
    fs_oob_connection *connection = connect_pe_at(0, 1, contact);
    fs_oob_send(connection, 3, "all kept", 8);
    for (int i = 0; i < 2; i++) {
        close(accept(listener, NULL, NULL));
        expect_nothing(0, 20);
        CHECK_EQ(poll(&(struct pollfd){listener, POLLIN, 0}, 1, TIMEOUT_MS), 1);
    }
    const int fd = accept(listener, NULL, NULL);
    fs_handshake server = {.server = contact};
    CHECK_EQ(fs_handshake_read_hello(&server, fd, &job_secret), 1);
    CHECK_EQ(fs_handshake_send_challenge(&server, fd, &job_secret), 1);
    run_handshakes();
    CHECK_EQ(fs_handshake_read_response(&server, fd, &job_secret), 1);
    CHECK_EQ(recv(fd, &heard, sizeof heard, MSG_WAITALL), sizeof heard);
    CHECK_BYTES(heard.text, "all kept", 8);

    /* After the handshake, the end is final. */
    close(fd);
    CHECK(expect(0, FS_OOB_CLOSED).connection == connection);
    CHECK_EQ(poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0), 0);
    close(listener);
    close_job();
}
