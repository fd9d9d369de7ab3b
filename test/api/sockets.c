/* What the network takes from a host, and what it lets in: processor time, connections, ports and strays. */
#include "check.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { MOST_FDS = 2048, SILENT_STRAYS = 40, MOST_LISTENERS = 8 };

typedef union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} address;

static bool inherited[MOST_FDS];

static int option_of(int fd, int name)
{
    int value = 0;
    return getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value}) == 0 ? value : 0;
}

/* Only sockets that this process has opened count. */
static bool is_tcp(int fd, bool listens)
{
    return !inherited[fd] && option_of(fd, SO_PROTOCOL) == IPPROTO_TCP &&
           (option_of(fd, SO_ACCEPTCONN) != 0) == listens;
}

static void start(void)
{
    for (int fd = 0; fd < MOST_FDS; fd++)
        inherited[fd] = option_of(fd, SO_TYPE) != 0;
    shmem_init();
    locate();
    need_network();
}

static int count_connections(void)
{
    int count = 0;
    for (int fd = 0; fd < MOST_FDS; fd++)
        count += is_tcp(fd, false);
    return count;
}

static int find_listeners(address *found)
{
    int count = 0;
    for (int fd = 0; fd < MOST_FDS; fd++) {
        if (is_tcp(fd, true)) {
            CHECK(count < MOST_LISTENERS);
            CHECK(getsockname(fd, &found[count++].any, &(socklen_t){sizeof *found}) == 0);
        }
    }
    CHECK(count > 0);
    return count;
}

static int port_of(const address *a)
{
    return ntohs(a->any.sa_family == AF_INET ? a->v4.sin_port : a->v6.sin6_port);
}

static void talk_to_all(void)
{
    static int number;
    number = me;
    shmem_barrier_all();
    for (int pe = 0; pe < pes; pe++)
        CHECK(shmem_int_g(&number, pe) == pe);
    shmem_barrier_all();
}

static double seconds_of(clockid_t clock)
{
    struct timespec now;
    CHECK(clock_gettime(clock, &now) == 0);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* labels: @ucx */
JOB(an_idle_pe_uses_under_a_hundredth_of_a_core, 3)
{
    talk_to_all();
    usleep(200000);
    const double used = seconds_of(CLOCK_PROCESS_CPUTIME_ID), began = seconds_of(CLOCK_MONOTONIC);
    usleep(600000);
    const double share =
        (seconds_of(CLOCK_PROCESS_CPUTIME_ID) - used) / (seconds_of(CLOCK_MONOTONIC) - began);
    printf("PE %d used %.3f%% of a core\n", me, 100 * share);
    CHECK(share < 0.01);
    usleep(200000); /* finalize would wake those that are still measuring */
}

/* Init takes collectives, in which only the first PE of a node speaks, and not to all of so many. */
FAR(connections_are_made_on_first_use_and_kept, 12)
{
    static int word, done;
    start();
    if (me == 1) {
        int fresh = 0, far = 0;
        usleep(300000);
        for (int pe = 0; pe < pes; pe++) {
            const int before = count_connections();
            CHECK(shmem_int_g(&word, pe) == 0);
            fresh += count_connections() > before;
            far += !is_near(pe);
        }
        printf("%d of %d far PEs took a new connection\n", fresh, far);
        CHECK(shmem_team_my_pe(SHMEM_TEAM_SHARED) == 0 ? fresh > 0 : fresh == far);
        usleep(100000);
        const int all = count_connections();
        for (int pe = 0; pe < pes; pe++)
            CHECK(shmem_int_g(&word, pe) == 0);
        CHECK(count_connections() <= all);
        for (int pe = 0; pe < pes; pe++)
            shmem_int_p(&done, 1, pe);
    }
    while (!shmem_int_test(&done, SHMEM_CMP_EQ, 1))
        usleep(20000);
    shmem_finalize();
}

/* labels: @ucx */
FAR(every_listener_keeps_to_the_ports_that_are_set, 3)
{
    address listeners[MOST_LISTENERS];
    setenv("FARSIDE_PORTS", "21300-21499", 1); /* below those that the kernel hands out */
    start();
    talk_to_all();
    for (int i = find_listeners(listeners) - 1; i >= 0; i--) {
        doing("port %d", port_of(&listeners[i]));
        CHECK(port_of(&listeners[i]) >= 21300 && port_of(&listeners[i]) <= 21499);
    }
    shmem_finalize();
}

FAR(by_default_a_pe_has_one_port_and_on_one_host_only_loopback, 3)
{
    address listeners[MOST_LISTENERS];
    setenv("UCX_TLS", "all", 0); /* as it may be for MPI */
    start();
    talk_to_all();
    CHECK(find_listeners(listeners) == 1);
    CHECK(listeners[0].any.sa_family == AF_INET && listeners[0].v4.sin_addr.s_addr == htonl(INADDR_LOOPBACK));
    shmem_finalize();
}

/* Returns -1 for a listener that is not on loopback, which is left alone. */
static int connect_on_loopback(address to)
{
    if (to.any.sa_family == AF_INET6) {
        const struct in6_addr *a = &to.v6.sin6_addr;
        if (IN6_IS_ADDR_UNSPECIFIED(a) || (IN6_IS_ADDR_V4MAPPED(a) && a->s6_addr[12] == IN_LOOPBACKNET))
            to.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = to.v6.sin6_port};
        else if (!IN6_IS_ADDR_LOOPBACK(a))
            return -1;
    }
    if (to.any.sa_family == AF_INET && to.v4.sin_addr.s_addr == htonl(INADDR_ANY))
        to.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (to.any.sa_family == AF_INET && ntohl(to.v4.sin_addr.s_addr) >> 24 != IN_LOOPBACKNET)
        return -1;
    const int fd = socket(to.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0 && connect(fd, &to.any, sizeof to) == 0);
    return fd;
}

static void await_hang_up(int fd)
{
    char bytes[256];
    do
        CHECK(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 20000) == 1);
    while (read(fd, bytes, sizeof bytes) > 0);
    close(fd);
}

/* Each PE disturbs its own listeners. The silent ones stay until the process ends. */
/* labels: asan@mixed tsan@tcp */
FAR(strays_neither_join_the_job_nor_stall_it, 4)
{
    address listeners[MOST_LISTENERS];
    char garbage[4096];
    int disturbed = 0;
    start();
    fill(garbage, sizeof garbage, (uint64_t)me);
    for (int i = find_listeners(listeners) - 1; i >= 0; i--) {
        const int brief = connect_on_loopback(listeners[i]);
        if (brief < 0)
            continue;
        doing("port %d", port_of(&listeners[i]));
        disturbed++;
        close(brief);
        for (int stray = 0; stray < SILENT_STRAYS; stray++)
            connect_on_loopback(listeners[i]);
        CHECK(send(connect_on_loopback(listeners[i]), garbage, 3, MSG_NOSIGNAL) == 3);
        const int noisy = connect_on_loopback(listeners[i]);
        CHECK(send(noisy, garbage, sizeof garbage, MSG_NOSIGNAL) > 0);
        await_hang_up(noisy);
    }
    if (!disturbed)
        skip("the job does not listen on loopback");
    talk_to_all();
    prove_job_works(pes);
    shmem_finalize();
}
