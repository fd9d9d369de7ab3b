/* The bootstrap under Hydra, which is MPICH's mpiexec. It speaks PMI-1, in lines of text, on a socket that
 * the process inherits. An exchange is: put, barrier, and a get for each PE, with the bytes in hex.
 *
 * An MPI in the same process uses the same socket, before or after. That is safe because each request is
 * answered before the next, and Hydra allows a second init. But Hydra closes the socket at the first
 * finalize, and kills the job if a process that sent an init exits without one. So Farside sends the finalize
 * only when the process exits, and leaves it to MPI if MPI is running.
 *
 * A put is not visible until the barrier has ended, but a published name is. So a PE that has waited long in
 * the barrier announces its arrival by publishing a name. The barrier's end may then arrive ahead of the
 * answer to any request. */
#include "bootstrap/arrival_check.h"
#include "bootstrap/launcher.h"
#include "bootstrap/mpi_library.h"
#include "bootstrap/origin.h"
#include "util/clock.h"

#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 448, /* in hex and after the length, it fits Hydra's values of 1,024 characters */
    LINE_BYTES = 2048,
    FINALIZE_MS = 2000,
    ABORT_DELAY_MS = 300,
    QUERY_MS = 500
};

typedef struct line {
    char text[LINE_BYTES];
} line;

static struct {
    int fd;
    pid_t owner; /* 0 unless Hydra waits for a finalize */
    char kvs_name[257];
    unsigned exchanges;
    atomic_bool is_busy;
    bool exited_with_zero, is_left_to_mpi;
    bool is_in_barrier, has_given_up; /* the second: it stopped waiting for a barrier */
    int answers_due;                  /* includes answers to requests that timed out */
    fs_version_check
        *versions; /* of the last init. Hydra does not end the job for a PE that has exited since. */
} client;

static bool starts_with(const line *answer, const char *prefix)
{
    return strncmp(answer->text, prefix, strlen(prefix)) == 0;
}

/* Reads one line and no more, with a space in place of its newline. */
static int receive_line(line *answer)
{
    size_t done = 0;
    while (!done || answer->text[done - 1] != '\n') {
        char *rest = answer->text + done;
        if (fs_socket_wait(client.fd, POLLIN, FS_CLOCK_NEVER))
            return -1;
        const ssize_t got = recv(client.fd, rest, LINE_BYTES - 1 - done, MSG_DONTWAIT | MSG_PEEK);
        const char *end = got > 0 ? memchr(rest, '\n', (size_t)got) : NULL;
        if (got <= 0 || fs_socket_receive(client.fd, answer->text,
                                          done + (size_t)(end ? end + 1 - rest : got), &done) < 0)
            return -1;
    }
    answer->text[done - 1] = ' ', answer->text[done] = '\0';
    if (client.is_in_barrier && starts_with(answer, "cmd=barrier_out "))
        client.is_in_barrier = false;
    else
        client.answers_due--;
    return 0;
}

/* Sends `io`, and puts the answer there. */
static int round_trip(line *io, int timeout_ms)
{
    const uint64_t until = fs_clock_after_ms(timeout_ms);
    if (fs_socket_send_all(client.fd, io->text, strlen(io->text), until))
        return -1;
    for (client.answers_due++; client.answers_due > 0;)
        if (fs_socket_wait(client.fd, POLLIN, until) || receive_line(io))
            return -1;
    return 0;
}

static int hung_up(fs_error *error)
{
    return fs_error_set(error, "mpiexec has hung up. It does that when the job ends, and after the first "
                               "program of a script: start each program with an mpiexec of its own.");
}

/* Fails unless the answer starts with `expected` and reports no error. */
__attribute__((format(printf, 4, 5))) static int ask(line *answer, const char *expected, fs_error *error,
                                                     const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(answer->text, LINE_BYTES, format, arguments);
    va_end(arguments);
    if (round_trip(answer, -1))
        return hung_up(error);
    const char *status = strstr(answer->text, " rc=");
    if (!starts_with(answer, expected) || (status && status[4] != '0'))
        return fs_error_set(
            error,
            "mpiexec answered \"%.200s\". All PEs must initialise together, and call MPI_Init "
            "on the same side of that.",
            answer->text);
    return 0;
}

/* What follows `name` in the answer, or "". */
static const char *field(const line *answer, const char *name)
{
    const char *found = strstr(answer->text, name);
    return found ? found + strlen(name) : "";
}

/* Puts one chunk of this PE's data. The value is the data's whole length, a colon, and the chunk that starts
 * at `offset`. */
static int put_chunk(int rank, const unsigned char *part, size_t bytes, size_t offset, fs_error *error)
{
    char hex[2 * CHUNK_BYTES + 1] = "";
    for (size_t i = 0; i < MIN(bytes - offset, CHUNK_BYTES); i++)
        snprintf(hex + 2 * i, 3, "%02x", part[offset + i]);
    line answer;
    return ask(&answer, "cmd=put_result ", error, "cmd=put kvsname=%s key=farside-%u-%d-%zu value=%zu:%s\n",
               client.kvs_name, client.exchanges, rank, offset, bytes, hex);
}

static int get_chunk(const fs_bootstrap *self, int rank, unsigned char *all, size_t bytes, size_t offset,
                     fs_error *error)
{
    line answer;
    if (ask(&answer, "cmd=get_result ", error, "cmd=get kvsname=%s key=farside-%u-%d-%zu\n", client.kvs_name,
            client.exchanges, rank, offset))
        return -1;
    char *hex;
    const size_t theirs = strtoull(field(&answer, " value="), &hex, 10),
                 count = MIN(bytes - offset, CHUNK_BYTES);
    if (theirs != bytes || *hex != ':' || strspn(++hex, "0123456789abcdef") != 2 * count)
        return fs_error_set(error, FS_UNEQUAL_PARTS, rank, theirs, self->rank, bytes);
    for (size_t i = 0; i < count; i++)
        all[(size_t)rank * bytes + offset + i] =
            (unsigned char)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    return 0;
}

static int wait_for_barrier(fs_bootstrap *self, int ms, fs_error *error)
{
    (void)self;
    line answer;
    if (client.is_in_barrier && fs_socket_wait(client.fd, POLLIN, fs_clock_after_ms(ms)) == 0 &&
        receive_line(&answer))
        return hung_up(error);
    return !client.is_in_barrier;
}

static void announce(fs_bootstrap *self)
{
    line io;
    snprintf(io.text, LINE_BYTES, "cmd=publish_name service=farside-%s-%u-%d port=here\n", client.kvs_name,
             client.exchanges, self->rank);
    round_trip(&io, QUERY_MS);
}

static void query_arrivals(fs_bootstrap *self, fs_arrival_entry *entries, int count)
{
    for (fs_arrival_entry *entry = entries; entry < entries + count; entry++) {
        line io;
        snprintf(io.text, LINE_BYTES, "cmd=lookup_name service=farside-%s-%u-%d\n", client.kvs_name,
                 client.exchanges, entry->pe);
        if (round_trip(&io, QUERY_MS))
            return;
        entry->answer = strstr(io.text, " port=here ") ? FS_ARRIVAL_PRESENT : FS_ARRIVAL_ABSENT;
        if (fs_origin_number("MPI_LOCALNRANKS") == self->size)
            gethostname(entry->host, sizeof entry->host - 1);
    }
}

static int barrier(fs_bootstrap *self, fs_error *error)
{
    static const fs_arrival_calls calls = {wait_for_barrier, announce, query_arrivals};
    static const char request[] = "cmd=barrier_in\n";
    if (fs_socket_send_all(client.fd, request, strlen(request), FS_CLOCK_NEVER))
        return hung_up(error);
    client.is_in_barrier = true;
    client.has_given_up = fs_arrival_await(self, &calls, error) != 0;
    return client.has_given_up ? -1 : 0;
}

static int hydra_exchange(fs_bootstrap *self, const void *mine, void *all, size_t bytes, fs_error *error)
{
    const size_t end = bytes ? bytes : 1; /* an empty part still has a chunk, for its length */
    int result = 0;
    atomic_store(&client.is_busy, true);
    for (size_t offset = 0; offset < end && !result; offset += CHUNK_BYTES)
        result = put_chunk(self->rank, mine, bytes, offset, error);
    if (!result)
        result = barrier(self, error);
    for (int rank = 0; rank < self->size; rank++)
        for (size_t offset = 0; offset < end && !result; offset += CHUNK_BYTES)
            result = get_chunk(self, rank, all, bytes, offset, error);
    client.exchanges++;
    atomic_store(&client.is_busy, false);
    return result;
}

/* Whether the caller may send the finalize or the abort. True at most once. */
static bool claim_last_request(void)
{
    return client.owner == getpid() && !client.is_left_to_mpi && fs_origin_hydra_socket() == client.fd &&
           !atomic_exchange(&client.is_busy, true);
}

static void finalize(void)
{
    if (!client.has_given_up && !fs_bootstrap_is_active() && claim_last_request())
        round_trip(&(line){"cmd=finalize\n"}, FINALIZE_MS);
}

void fs_bootstrap_leave(void)
{
    if (client.has_given_up || fs_bootstrap_is_active())
        fs_bootstrap_abort(EXIT_FAILURE);
    else if (!fs_bootstrap_has_replaced("hydra"))
        finalize();
}

void fs_bootstrap_abort(int status)
{
    line request;
    if (!claim_last_request())
        return;
    usleep(ABORT_DELAY_MS * 1000);
    snprintf(request.text, LINE_BYTES, "cmd=abort exitcode=%d\n", status);
    round_trip(&request, FINALIZE_MS); /* Hydra answers by killing this process */
}

/* If a process exits with MPI still running, the other ranks may hang, so Hydra is right to end them. */
static void record_exit(int status, void *unused)
{
    (void)unused;
    client.exited_with_zero = status == 0;
    client.is_left_to_mpi = client.owner == getpid() && fs_mpi_find_state() == FS_MPI_RUNNING;
}

/* A destructor, because it runs after the exit handler in which newer MPICHs send their finalize. */
__attribute__((destructor)) static void leave_at_exit(void)
{
    if (client.exited_with_zero)
        finalize();
}

static int connect_once(fs_error *error)
{
    if (client.owner && client.owner != getpid())
        return fs_error_set(error, "This process is a fork of a PE, and cannot use that PE's launcher. "
                                   "Initialise it with a unique id.");
    if (client.has_given_up)
        return fs_error_set(error, "An earlier init gave up on mpiexec's other processes, and it still waits "
                                   "for them. Initialise with a unique id.");
    if (!getenv("PMI_FD"))
        return fs_error_set(error,
                            "mpiexec gave this process a port (PMI_PORT), which only MPI can use. Leave "
                            "out -pmi-port, or call MPI_Init first.");
    const int fd = fs_origin_hydra_socket();
    if (fd < 0 && fs_mpi_find_state() == FS_MPI_ENDED)
        return fs_error_set(error,
                            "MPI_Finalize has closed the connection to mpiexec, so the PEs cannot find "
                            "each other. Initialise before MPI_Finalize, or with a unique id.");
    if (fd < 0)
        return fs_error_set(error,
                            "mpiexec's socket (PMI_FD) did not reach this process. Have any wrapper or "
                            "container leave that descriptor open.");
    if (client.owner)
        return 0;
    client.fd = fd;
    line answer;
    if (ask(&answer, "cmd=response_to_init ", error, "cmd=init pmi_version=1 pmi_subversion=1\n") ||
        ask(&answer, "cmd=my_kvsname ", error, "cmd=get_my_kvsname\n"))
        return -1;
    const char *kvs_name = field(&answer, " kvsname=");
    snprintf(client.kvs_name, sizeof client.kvs_name, "%.*s", (int)strcspn(kvs_name, " "), kvs_name);
    client.owner = getpid();
    return on_exit(record_exit, NULL) ? fs_error_set(error, "Out of memory.") : 0;
}

int fs_hydra_open(fs_bootstrap **out, fs_deadline *timeouts, fs_error *error)
{
    (void)timeouts;
    if (connect_once(error))
        return -1;
    const long long rank = fs_origin_number("PMI_RANK"), size = fs_origin_number("PMI_SIZE");
    if (rank < 0 || rank >= size || size > INT_MAX)
        return fs_error_set(
            error,
            "mpiexec gave rank %lld in a job of size %lld. Pass PMI_RANK and PMI_SIZE through "
            "any wrapper unchanged.",
            rank, size);
    const fs_bootstrap self = {"hydra",
                               (int)rank,
                               (int)size,
                               hydra_exchange,
                               fs_launcher_close,
                               .versions = client.versions,
                               .saved_versions = &client.versions};
    client.versions = NULL;
    return fs_bootstrap_make(out, &self, sizeof self, error);
}
