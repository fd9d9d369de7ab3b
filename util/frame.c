/* Reads and writes frames in as few system calls as it can. */
#include "util/frame.h"
#include "util/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_IOVECS = 64,
    COPIED_BYTES = 1024 /* up to here, a copy costs less than giving the kernel a list of iovecs */
};

static void take_held(fs_read_ahead *ahead, char *data, size_t bytes, size_t *done)
{
    const size_t held = MIN(ahead->end - ahead->start, bytes - *done);
    if (held > 0)
        memcpy(data + *done, ahead->bytes + ahead->start, held);
    ahead->start += held, *done += held;
}

static int receive_ahead(fs_read_ahead *ahead, int fd, char *data, size_t bytes, size_t *done)
{
    for (take_held(ahead, data, bytes, done); *done < bytes && ahead->calls > 0;
         take_held(ahead, data, bytes, done)) {
        const size_t direct = bytes - *done > COPIED_BYTES ? bytes - *done : 0;
        struct iovec iovecs[] = {{data + *done, direct}, {ahead->bytes, sizeof ahead->bytes}};
        const ssize_t got =
            direct ? recvmsg(fd, &(struct msghdr){.msg_iov = iovecs, .msg_iovlen = 2}, MSG_DONTWAIT)
                   : recv(fd, ahead->bytes, sizeof ahead->bytes, MSG_DONTWAIT);
        /* After a short read, one more would only find the socket empty. */
        ahead->calls = got == (ssize_t)(direct + sizeof ahead->bytes) ? ahead->calls - 1 : 0;
        if (got == 0)
            errno = ECONNRESET;
        if (got <= 0)
            return errno == EAGAIN || errno == EINTR ? 0 : -1;
        const size_t taken = MIN((size_t)got, direct);
        ahead->start = 0, ahead->end = (size_t)got - taken;
        *done += taken;
    }
    return *done == bytes;
}

static int receive(fs_frame_reader *reader, int fd, void *data, size_t bytes, size_t *done)
{
    return reader->ahead ? receive_ahead(reader->ahead, fd, data, bytes, done)
                         : fs_socket_receive(fd, data, bytes, done);
}

int fs_frame_read_header(fs_frame_reader *reader, int fd)
{
    return receive(reader, fd, &reader->header, sizeof reader->header, &reader->header_received);
}

int fs_frame_read_payload(fs_frame_reader *reader, int fd, void *payload)
{
    const int result = receive(reader, fd, payload, reader->header.bytes, &reader->payload_received);
    if (result == 1)
        reader->header_received = reader->payload_received = 0;
    return result;
}

void fs_frame_push(fs_frame_queue *queue, fs_frame *frame)
{
    frame->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = frame;
    queue->last = frame;
}

fs_frame *fs_frame_pop(fs_frame_queue *queue)
{
    fs_frame *frame = queue->first;
    if (frame)
        queue->first = frame->next;
    return frame;
}

void fs_frame_free_all(fs_frame_queue *queue)
{
    while (queue->first)
        free(fs_frame_pop(queue));
}

static size_t size_of(const fs_frame *frame)
{
    return sizeof frame->header + frame->header.bytes;
}

/* Lists the queue's first unsent bytes in `message`, and returns their number. */
static size_t gather(const fs_frame_queue *queue, struct msghdr *message)
{
    size_t skipped = queue->sent, total = 0;
    for (fs_frame *frame = queue->first; frame && message->msg_iovlen + 2 <= MOST_IOVECS;
         frame = frame->next) {
        const struct iovec parts[] = {{&frame->header, sizeof frame->header},
                                      {(void *)frame->payload, frame->header.bytes}};
        for (const struct iovec *part = parts; part < parts + 2; part++) {
            const size_t gone = MIN(skipped, part->iov_len), left = part->iov_len - gone;
            if (left > 0)
                message->msg_iov[message->msg_iovlen++] = (struct iovec){(char *)part->iov_base + gone, left};
            skipped -= gone, total += left;
        }
    }
    return total;
}

static ssize_t send_iovecs(int fd, const struct msghdr *message, size_t bytes)
{
    char joined[COPIED_BYTES], *end = joined;
    if (bytes > sizeof joined)
        return sendmsg(fd, message, MSG_DONTWAIT | MSG_NOSIGNAL);
    for (size_t i = 0; i < message->msg_iovlen; i++)
        end = mempcpy(end, message->msg_iov[i].iov_base, message->msg_iov[i].iov_len);
    return send(fd, joined, bytes, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int fs_frame_send(fs_frame_queue *queue, int fd, fs_frame_queue *sent)
{
    while (queue->first) {
        struct iovec iovecs[MOST_IOVECS];
        struct msghdr message = {.msg_iov = iovecs};
        const size_t offered = gather(queue, &message);
        const ssize_t taken = send_iovecs(fd, &message, offered);
        if (taken < 0)
            return errno == EAGAIN || errno == EINTR ? 0 : -1;
        queue->sent += (size_t)taken;
        while (queue->first && queue->sent >= size_of(queue->first)) {
            queue->sent -= size_of(queue->first);
            fs_frame_push(sent, fs_frame_pop(queue));
        }
        if ((size_t)taken < offered)
            return 0;
    }
    return 1;
}
