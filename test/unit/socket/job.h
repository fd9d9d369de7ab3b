/* A job whose PEs are listeners in one thread, and raw sockets that call on them. */
#ifndef FS_TEST_UNIT_SOCKET_JOB_H
#define FS_TEST_UNIT_SOCKET_JOB_H

#include "test/common/open_descriptors.h"
#include "test/common/runner.h"
#include "test/unit/socket/client.h"
#include "transports/engine/oob.h"
#include "util/frame.h"

enum { PES = 3, TIMEOUT_MS = 15000 };

extern const fs_secret job_secret;
extern fs_connector *connectors[PES];
extern fs_oob *oobs[PES];
extern fs_listener_info infos[PES];

/* PEs 0 to PES - 1 of a job of `n_pes`, on loopback. Closing checks that no descriptor is left. */
void open_job(int n_pes);
void open_job_with(const fs_listener_options *options, int n_pes);
void open_pe(int pe, const fs_listener_options *options, int n_pes);
void close_pe(int pe);
void close_job(void);

uint64_t now_ms(void);
fs_contact contact_of(int pe);
fs_oob_connection *connect_pe_at(int from, int to, fs_contact contact);
fs_oob_connection *connect_pe(int from, int to);

/* Works until no PE has a step of a handshake to take. It takes no event. */
void run_handshakes(void);
/* Sleeps on the PE's descriptor until its next event, which must be of this kind. */
fs_oob_event expect(int pe, fs_oob_event_type type);
void expect_message(int pe, const fs_oob_connection *connection, uint32_t kind, const char *text);
/* Works until the PE's descriptor has been quiet for `ms`. There must be no event. */
void expect_nothing(int pe, int ms);
/* A new connection, both of whose ends are past the handshake. */
void make_connection(int from, int to, fs_oob_connection **is_outgoing, fs_oob_connection **accepted);

/* These sockets block. */
int connect_raw(int pe);
int listen_raw(int backlog, fs_contact *contact);
void send_raw(int fd, const void *data, size_t bytes);
bool was_hung_up_on(int fd, int within_ms);
fs_handshake handshake_of(int from, int to);
fs_hello hello_of(int from, int to, int server); /* with a valid proof for that PE's listener */

#endif
