/* Checks that the UCX transport follows its options and the user's UCX_ variables, and leaves the rest of the
 * process as it was. */
#include "test/unit/transport/fixture.h"

#include <dlfcn.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void ignore(int number)
{
    (void)number;
}

static int count_variables(void)
{
    int count = 0;
    while (environ[count])
        count++;
    return count;
}

TEST(loading_leaves_signals_and_the_environment_alone)
{
    static const int numbers[] = {SIGHUP, SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    struct sigaction saved[COUNT(numbers)], after[COUNT(numbers)];
    stack_t stack_before, stack_after;
    CHECK(!dlopen("libucs.so.0", RTLD_NOW | RTLD_NOLOAD));
    const int variables = count_variables();
    sigaltstack(NULL, &stack_before);
    for (size_t i = 0; i < COUNT(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = ignore}, &saved[i]);

    const fs_transport_options options = fixture_options();
    fs_transport *transport;
    const int result = fs_ucx_over_tcp_open(&transport, &options, &error);
    for (size_t i = 0; i < COUNT(numbers); i++)
        sigaction(numbers[i], &saved[i], &after[i]);
    CHECK_OK(result, error);
    transport->close(transport);

    for (size_t i = 0; i < COUNT(numbers); i++)
        CHECK(after[i].sa_handler == ignore);
    sigaltstack(NULL, &stack_after);
    CHECK(stack_after.ss_sp == stack_before.ss_sp);
    CHECK_EQ(count_variables(), variables);
}

TEST(one_host_without_rdma_stays_on_loopback_and_refuses_gpu_memory)
{
    const fs_transport_options options = fixture_options();
    fs_transport *transport;
    fs_region *region;
    setenv("UCX_TLS", "tcp", 1);
    CHECK_OK(fs_ucx_over_tcp_open(&transport, &options, &error), error);
    CHECK_TEXT(transport->device, "tcp on lo");
    CHECK(!(transport->has_rdma || transport->takes_gpu));
    CHECK_EQ(transport->register_memory(transport, (fs_memory){&region, 4096, true, -1}, &region, &error),
             -1);
    CHECK_CONTAINS(error.text, "4096 bytes of GPU memory");
    transport->close(transport);
}

TEST(a_wrong_interface_or_hca_is_an_error_that_lists_the_real_ones)
{
    fs_transport_options options = fixture_options();
    fs_transport *transport;
    options.interface = "=l";
    CHECK_EQ(fs_ucx_over_tcp_open(&transport, &options, &error), -1);
    CHECK_CONTAINS(error.text, "FARSIDE_INTERFACE==l ");
    CHECK_CONTAINS(error.text, "are: lo");

    options = fixture_options();
    options.hcas = "absent0";
    CHECK_EQ(fs_ucx_over_tcp_open(&transport, &options, &error), -1);
    CHECK_CONTAINS(error.text, "FARSIDE_HCA_LIST=absent0");
    CHECK_CONTAINS(error.text, "This host's are: ");
}

TEST(the_users_ucx_variables_win)
{
    const fs_transport_options options = fixture_options();
    fs_transport *transport;
    setenv("UCX_TLS", "tcp", 1);
    setenv("UCX_NET_DEVICES", "absent0", 1);
    CHECK_EQ(fs_ucx_over_tcp_open(&transport, &options, &error), -1);
    CHECK_CONTAINS(error.text, "absent0");
}

/* Binds a loopback port, any if *port is 0. Returns the socket, or -1 if the port is taken. */
static int take_port(unsigned *port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)*port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int taker = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(taker, (struct sockaddr *)&address, sizeof address)) {
        close(taker);
        return -1;
    }
    getsockname(taker, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    *port = ntohs(address.sin_port);
    return taker;
}

TEST(it_listens_within_the_port_range_or_says_that_it_cannot)
{
    fs_transport_options options = fixture_options();
    fs_transport *transport;
    setenv("UCX_TLS", "tcp", 1);
    const int taker = take_port(&options.ports[0]);
    options.ports[1] = options.ports[0];
    CHECK_EQ(fs_ucx_over_tcp_open(&transport, &options, &error), -1);
    CHECK_CONTAINS(error.text, "FARSIDE_PORTS");
    close(taker);
    CHECK_OK(fs_ucx_over_tcp_open(&transport, &options, &error), error);
    CHECK_EQ(take_port(&options.ports[0]), -1);
    transport->close(transport);
}

TEST(without_rdma_it_opens_no_port_unless_tcp_is_asked_for)
{
    const fs_transport_options options = fixture_options();
    fs_transport *transport;
    setenv("UCX_TLS", "tcp", 1);
    const int before = count_entries("/proc/self/fd");
    CHECK_EQ(fs_ucx_open(&transport, &options, &error), -1);
    CHECK_CONTAINS(error.text, "RDMA");
    CHECK_EQ(count_entries("/proc/self/fd"), before);
}

static int unset(void)
{
    return unsetenv("UCX_TLS") || unsetenv("UCX_NET_DEVICES");
}

int main(void)
{
    return run_tests((test_options){.setup = unset});
}
