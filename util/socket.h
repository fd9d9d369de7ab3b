/* What the bootstrap's TCP lines and the network's have in common. */
#ifndef FS_UTIL_SOCKET_H
#define FS_UTIL_SOCKET_H

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <sys/socket.h>

/* A cut link, or a host that loses power, ends the connection after 8 s of silence: by keep-alive if it is
 * idle, else by the time-out. */
static inline void fs_socket_tune(int fd)
{
    static const struct {
        int level, name, value;
    } options[] = {{IPPROTO_TCP, TCP_NODELAY, 1},   {IPPROTO_TCP, TCP_KEEPIDLE, 4},
                   {IPPROTO_TCP, TCP_KEEPINTVL, 1}, {IPPROTO_TCP, TCP_KEEPCNT, 4},
                   {SOL_SOCKET, SO_KEEPALIVE, 1},   {IPPROTO_TCP, TCP_USER_TIMEOUT, 8000}};
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof options[i].value);
}

/* Takes the same time wherever the first difference lies. */
static inline bool fs_socket_secrets_match(const unsigned char *ours, const unsigned char *theirs,
                                           size_t bytes)
{
    unsigned difference = 0;
    for (size_t i = 0; i < bytes; i++)
        difference |= (unsigned)(ours[i] ^ theirs[i]);
    return !difference;
}

#endif
