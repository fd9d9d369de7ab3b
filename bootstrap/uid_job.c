/* Gathers a part from each rank of a job and sends the whole to all, or tells them all why it cannot.
 *
 *     GATHERING -- every part is in --> REPLYING -- all is sent --> GATHERING
 *     GATHERING -- a rank left or gave up, or two disagree --> FAILING, until every rank has closed
 *
 * A job that ends well also ends in FAILING: the first rank to close has left, but nobody reads that. */
#include "bootstrap/uid_job.h"
#include "util/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct member {
    int fd; /* -1 before the rank joins and after it leaves */
    bool in_maker;
    bool arrived; /* its part of this exchange is in */
    int slot;     /* among the entries given to poll, or -1 */
    char host[FS_HOST_BYTES];
    fs_frame_reader reader;
    fs_frame frame; /* the reply or the failure */
    fs_frame_queue output;
} member;

struct fs_uid_job {
    enum { GATHERING, REPLYING, FAILING } phase;
    int size, joined, connected, arrived;
    int expected, answered; /* hellos, counting those that were refused */
    int first_rank;         /* the first to join, which set the size */
    int first_part;         /* the rank that set this exchange's length */
    size_t part_bytes;
    unsigned char *reply; /* the parts; NULL between exchanges */
    bool failed, warned;
    fs_error failure;
    int timeout_ms;
    uint64_t began;    /* when this exchange began */
    uint64_t deadline; /* of a failed job's wait for ranks that have not joined */
    fs_pe_list maker;
    member members[];
};

fs_uid_job *fs_uid_job_create(int size, int timeout_ms)
{
    fs_uid_job *job = calloc(1, sizeof *job + (size_t)size * sizeof(member));
    if (!job)
        return NULL;
    job->size = job->expected = size;
    job->timeout_ms = timeout_ms;
    job->deadline = FS_CLOCK_NEVER;
    for (int rank = 0; rank < size; rank++)
        job->members[rank].fd = job->members[rank].slot = -1;
    return job;
}

void fs_uid_job_destroy(fs_uid_job *job)
{
    for (int rank = 0; rank < job->size; rank++)
        fs_socket_close(job->members[rank].fd);
    free(job->reply);
    free(job);
}

/* Where to write why the job fails. The first cause is kept, since the later ones follow from it. */
static fs_error *failure_of(fs_uid_job *job, fs_error *discarded)
{
    bool first = !job->failed;
    job->failed = true;
    return first ? &job->failure : discarded;
}

#define fail(job, ...) fs_error_format(failure_of(job, &(fs_error){""}), __VA_ARGS__)

/* For a connection with nothing in flight, whose buffer therefore has room. Poll reports a dead one. */
static void send_text(int fd, fs_uid_kind kind, const char *text)
{
    fs_frame frame = {.header = fs_uid_make_header(kind, strlen(text)), .payload = text};
    fs_frame_send(&(fs_frame_queue){&frame, &frame, 0}, fd, &(fs_frame_queue){0});
}

static void drop(fs_uid_job *job, int rank)
{
    fs_socket_close(job->members[rank].fd);
    job->members[rank].fd = -1;
    job->connected--;
    fs_pe_list name = {0};
    fs_pe_list_add(&name, rank, job->members[rank].host);
    fail(job, "%s disconnected during start-up. Look for the cause in its output.", name.text);
}

static void start_sending(fs_uid_job *job, fs_uid_kind kind, const void *payload, size_t bytes)
{
    for (member *peer = job->members; peer < job->members + job->size; peer++) {
        peer->frame = (fs_frame){.header = fs_uid_make_header(kind, bytes), .payload = payload};
        peer->output = (fs_frame_queue){&peer->frame, &peer->frame, 0};
    }
}

static bool has_unsent(const member *peer)
{
    return peer->fd >= 0 && peer->output.first;
}

/* Returns whether this group of ranks has been sent everything. */
static bool send_to(fs_uid_job *job, bool in_maker)
{
    bool done = true;
    for (int rank = 0; rank < job->size; rank++) {
        member *peer = &job->members[rank];
        if (peer->in_maker != in_maker || !has_unsent(peer))
            continue;
        if (fs_frame_send(&peer->output, peer->fd, &(fs_frame_queue){0}) < 0)
            drop(job, rank);
        done = done && !has_unsent(peer);
    }
    return done;
}

/* A rank in this process may exit as soon as it has its answer, which ends this thread too. So it is sent to
 * last, once the kernel holds all the data for the other ranks. */
static bool send_to_all(fs_uid_job *job)
{
    return send_to(job, false) && send_to(job, true);
}

static void end_exchange(fs_uid_job *job)
{
    free(job->reply);
    job->reply = NULL;
    job->arrived = 0;
    job->phase = GATHERING;
    for (int rank = 0; rank < job->size; rank++)
        job->members[rank].arrived = false;
}

/* Takes every step of the diagram above that is due. */
static void advance(fs_uid_job *job)
{
    if (job->phase == GATHERING && !job->failed && job->arrived == job->size) {
        job->phase = REPLYING;
        start_sending(job, FS_UID_ALL, job->reply, (size_t)job->size * job->part_bytes);
    }
    if (job->phase == REPLYING && send_to_all(job))
        end_exchange(job);
    if (job->phase == GATHERING && job->failed) {
        job->phase = FAILING;
        job->deadline = fs_clock_after_ms(job->timeout_ms);
        start_sending(job, FS_UID_FAILED, job->failure.text, strlen(job->failure.text));
    }
    if (job->phase == FAILING)
        send_to_all(job);
}

void fs_uid_job_admit(fs_uid_job *job, int fd, int rank, int size, bool in_maker, const char *host)
{
    if (job->joined == job->size) {
        send_text(
            fd, FS_UID_FAILED,
            "The unique id already has all of its PEs. An id serves one job: get a new one for each, and "
            "give each PE a rank of its own.");
        fs_socket_close(fd);
        return;
    }
    job->answered++;
    if (size > job->expected)
        job->expected = size;
    if (size != job->size)
        fail(job, "PE %d says that the job has %d PEs, and PE %d says %d. All PEs must pass the same number.",
             job->first_rank, job->size, rank, size);
    else if (job->members[rank].fd >= 0)
        fail(job, "Two processes joined as PE %d. Give each a rank of its own, from 0 to %d.", rank,
             size - 1);
    if (job->failed) {
        advance(job); /* the others first: this one may be the maker */
        send_text(fd, FS_UID_FAILED, job->failure.text);
        fs_socket_close(fd);
        return;
    }
    if (!job->joined++)
        job->first_rank = rank;
    job->connected++;
    job->members[rank] = (member){.fd = fd, .in_maker = in_maker, .slot = -1};
    snprintf(job->members[rank].host, FS_HOST_BYTES, "%s", host);
    if (in_maker && !job->maker.count) { /* tell the others first, as the maker may exit at any time */
        fs_pe_list_add(&job->maker, rank, host);
        for (int other = 0; other < size; other++)
            if (other != rank && job->members[other].fd >= 0)
                send_text(job->members[other].fd, FS_UID_MAKER, job->maker.text);
    }
    send_text(fd, FS_UID_WELCOME, "");
    if (job->maker.count && !in_maker)
        send_text(fd, FS_UID_MAKER, job->maker.text);
}

void fs_uid_job_cannot_admit(fs_uid_job *job, int cause)
{
    if (job->joined == job->size)
        return;
    fail(job,
         "The process that made the unique id cannot accept more PEs (%s). It needs a descriptor for each: "
         "raise its limit (ulimit -n).",
         strerror(cause));
    advance(job);
}

/* The first header of an exchange sets its length, and the others must agree. */
static void check_header(fs_uid_job *job, int rank)
{
    const fs_frame_header *header = &job->members[rank].reader.header;
    size_t bytes = header->bytes;
    if (header->kind != FS_UID_PART || job->members[rank].arrived ||
        bytes > (size_t)(FS_UID_MAX_TOTAL / job->size)) {
        fail(job, "PE %d sent a malformed message. Run the same version of Farside everywhere.", rank);
    } else if (!job->reply) {
        size_t total = (size_t)job->size * bytes;
        job->reply = malloc(total + 1);
        if (!job->reply)
            fail(job, "The process that made the unique id could not allocate %zu bytes. Free memory there.",
                 total);
        job->part_bytes = bytes;
        job->first_part = rank;
        job->began = fs_clock_ns();
    } else if (bytes != job->part_bytes) {
        fail(job, FS_UNEQUAL_PARTS, job->first_part, job->part_bytes, rank, bytes);
    }
}

/* Answers a rank whose warning or time-out is due by naming the absent ranks, unless its exchange has
 * finished since. */
static void report_absent(fs_uid_job *job, int rank, fs_deadline_step step)
{
    fs_pe_list absent = {0};
    fs_error report = {""};
    if (!job->members[rank].arrived || job->arrived == job->size)
        return;
    if (step == FS_DEADLINE_GIVE_UP || !job->warned) {
        for (int other = 0; other < job->size; other++)
            if (!job->members[other].arrived)
                fs_pe_list_add(&absent, other, job->members[other].host);
        const uint64_t tenths = (fs_clock_ns() - job->began + 50000000) / 100000000;
        fs_deadline_describe(step, tenths * 100, absent.text, &report);
    }
    job->warned = true;
    if (step == FS_DEADLINE_GIVE_UP)
        fail(job, "%s", report.text);
    else
        send_text(job->members[rank].fd, FS_UID_WARNING, report.text);
}

/* Returns -1 if the rank has gone. */
static int receive_from(fs_uid_job *job, int rank)
{
    member *peer = &job->members[rank];
    if (job->failed) {
        /* Keep reading, so that a rank in the middle of a long part gets to read the failure. */
        char discarded[16384];
        size_t received = 0;
        return fs_socket_receive(peer->fd, discarded, sizeof discarded, &received);
    }
    if (peer->reader.header_received < sizeof peer->reader.header) {
        const fs_frame_header *header = &peer->reader.header;
        const int result = fs_frame_read_header(&peer->reader, peer->fd);
        if (result != 1)
            return result;
        if ((header->kind == FS_UID_ASK || header->kind == FS_UID_GIVE_UP) && header->bytes == 0) {
            report_absent(job, rank, header->kind == FS_UID_ASK ? FS_DEADLINE_WARN : FS_DEADLINE_GIVE_UP);
            return fs_frame_read_payload(&peer->reader, peer->fd, NULL);
        }
        check_header(job, rank);
        if (job->failed)
            return 0;
    }
    unsigned char *part = job->reply + (size_t)rank * job->part_bytes;
    const int result = fs_frame_read_payload(&peer->reader, peer->fd, part);
    if (result < 0)
        return -1;
    peer->arrived = result == 1;
    job->arrived += peer->arrived;
    return 0;
}

size_t fs_uid_job_watch(fs_uid_job *job, struct pollfd *watched, uint64_t *deadline)
{
    bool others_unsent = false;
    for (int rank = 0; rank < job->size; rank++)
        others_unsent = others_unsent || (!job->members[rank].in_maker && has_unsent(&job->members[rank]));
    int count = 0;
    for (int rank = 0; rank < job->size; rank++) {
        member *peer = &job->members[rank];
        /* While a reply goes out, a quick rank's next part waits in its socket. */
        short events = job->phase == REPLYING ? 0 : POLLIN;
        if (has_unsent(peer) && !(peer->in_maker && others_unsent))
            events |= POLLOUT;
        peer->slot = peer->fd >= 0 && events ? count++ : -1;
        if (peer->slot >= 0)
            watched[peer->slot] = (struct pollfd){.fd = peer->fd, .events = events};
    }
    if (job->deadline < *deadline && !job->connected)
        *deadline = job->deadline;
    return (size_t)count;
}

void fs_uid_job_serve(fs_uid_job *job, const struct pollfd *watched)
{
    for (int rank = 0; rank < job->size && job->phase != REPLYING; rank++) {
        const member *peer = &job->members[rank];
        if (peer->slot >= 0 && (watched[peer->slot].revents & ~POLLOUT) && receive_from(job, rank) < 0)
            drop(job, rank);
    }
    advance(job);
}

bool fs_uid_job_is_over(const fs_uid_job *job)
{
    /* A failed job stays a while for the ranks that have yet to come, or they would never learn the cause. */
    return job->phase == FAILING && !job->connected &&
           (job->answered >= job->expected || fs_clock_ns() >= job->deadline);
}
