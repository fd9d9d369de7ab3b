/* Plays ranks that have proved the secret against a unique id's listener: they join, send anything and leave,
 * in any order. Once all have left, the job must be over. */
#include "bootstrap/uid_job.h"
#include "test/fuzz/fuzz.h"
#include "util/clock.h"

#include <unistd.h>

enum { RANKS = 4 };
typedef enum move { JOIN, JOIN_WRONGLY, SEND_PART, SEND_BYTES, ASK, READ, LEAVE, MOVES } move;

static void serve(fs_uid_job *job)
{
    struct pollfd watched[RANKS];
    bool busy = true;
    while (busy) {
        const size_t count = fs_uid_job_watch(job, watched, &(uint64_t){FS_CLOCK_NEVER});
        busy = poll(watched, count, 0) != 0;
        fs_uid_job_serve(job, watched);
    }
}

static void leave(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static void join(fs_uid_job *job, int *fd, int rank, int size, bool in_maker)
{
    int ends[2];
    leave(fd);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    *fd = ends[0];
    fs_uid_job_admit(job, ends[1], rank % size, size, in_maker, "host");
}

static void play(fs_uid_job *job, int size, int *fds, input *in)
{
    const uint8_t choice = take_byte(in), amount = take_byte(in);
    const int rank = choice % RANKS;
    const move next = (move)(choice / RANKS % MOVES);
    const fs_frame_header header = fs_uid_make_header(FS_UID_PART, amount);
    unsigned char bytes[UINT8_MAX] = {0};
    if (next == JOIN || next == JOIN_WRONGLY)
        join(job, &fds[rank], next == JOIN ? rank : amount, next == JOIN ? size : 1 + amount / 32,
             amount & 1);
    if (fds[rank] < 0)
        return;
    if (next == SEND_PART)
        send(fds[rank], &header, sizeof header, MSG_NOSIGNAL);
    if (next == SEND_BYTES)
        take(in, bytes, amount);
    if (next == SEND_PART || next == SEND_BYTES)
        send(fds[rank], bytes, amount, MSG_NOSIGNAL);
    const fs_frame_header ask = fs_uid_make_header(amount & 1 ? FS_UID_ASK : FS_UID_GIVE_UP, 0);
    if (next == ASK)
        send(fds[rank], &ask, sizeof ask, MSG_NOSIGNAL);
    if (next == READ)
        recv(fds[rank], bytes, amount, 0);
    if (next == LEAVE)
        leave(&fds[rank]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input in = {data, size};
    const int ranks = 1 + take_byte(&in) % RANKS;
    int fds[RANKS] = {-1, -1, -1, -1};
    fs_uid_job *job = fs_uid_job_create(ranks, 0);
    CHECK(job);
    join(job, &fds[0], 0, ranks, true);
    while (in.left) {
        play(job, ranks, fds, &in);
        serve(job);
    }
    for (int rank = 0; rank < RANKS; rank++)
        leave(&fds[rank]);
    serve(job);
    CHECK(fs_uid_job_is_over(job));
    fs_uid_job_destroy(job);
    return 0;
}
