/* Looks one socket up by its two addresses, over NETLINK_SOCK_DIAG. */
#include "tools/run/socket_owner.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

static bool is_ours(int kernel, struct sockaddr_in local, struct sockaddr_in remote, int state)
{
    const struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        {.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_INET,
         .sdiag_protocol = IPPROTO_TCP,
         .id = {.idiag_sport = local.sin_port,
                .idiag_dport = remote.sin_port,
                .idiag_src = {local.sin_addr.s_addr},
                .idiag_dst = {remote.sin_addr.s_addr},
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply; /* the attributes that follow are cut off */
    return send(kernel, &request, sizeof request, 0) == sizeof request &&
           recv(kernel, &reply, sizeof reply, MSG_DONTWAIT) == sizeof reply &&
           reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY && reply.body.idiag_state == state &&
           reply.body.idiag_uid == geteuid();
}

bool fs_socket_is_another_users(int listener, int fd)
{
    struct sockaddr_in server = {0}, client = {0};
    const int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0)
        return false;
    /* The kernel also answers "no such socket" if it cannot look sockets up, so test it on the listener
     * first. */
    const bool can_query =
        getsockname(listener, (struct sockaddr *)&server, &(socklen_t){sizeof server}) == 0 &&
        server.sin_family == AF_INET && is_ours(kernel, server, client, TCP_LISTEN);
    const bool is_foreign =
        can_query && (getpeername(fd, (struct sockaddr *)&client, &(socklen_t){sizeof client}) ||
                      getsockname(fd, (struct sockaddr *)&server, &(socklen_t){sizeof server}) ||
                      !is_ours(kernel, client, server, TCP_ESTABLISHED));
    close(kernel);
    return is_foreign;
}
