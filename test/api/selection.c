/* The settings that choose the network are obeyed, or init fails on every PE and says why. */
#include "check.h"

#include <glob.h>
#include <netinet/in.h>
#include <sys/socket.h>

static bool has_rdma_device(void)
{
    glob_t devices;
    const bool found = glob("/sys/class/infiniband/*", 0, NULL, &devices) == 0;
    globfree(&devices);
    return found;
}

/* The setting is made only where `here` holds. Once it is taken back, the job must start. */
static void refuse(const char *name, const char *value, bool here)
{
    char before[256];
    int provided;
    snprintf(before, sizeof before, "%s", getenv(name) ? getenv(name) : "");
    doing("%s=%s", name, value);
    if (here)
        setenv(name, value, 1);
    if (shmem_init_thread(SHMEM_THREAD_SINGLE, &provided) == 0) {
        need_network();
        FAIL("init accepted the setting");
    }
    expect_text("%s", name);
    setenv(name, before, 1);
    shmem_init();
    prove_job_works(shmem_n_pes());
    shmem_finalize();
}

FAR(far_pes_without_a_transport_are_refused, 3)
{
    expect_text("FARSIDE_REMOTE_TRANSPORT is none, but only ");
    refuse("FARSIDE_REMOTE_TRANSPORT", "none", true);
}

FAR(a_transport_is_refused_under_the_name_that_chose_it, 2)
{
    unsetenv("FARSIDE_REMOTE_TRANSPORT");
    refuse("NVSHMEM_REMOTE_TRANSPORT", "none", true);
}

FAR(verbs_without_a_device_is_refused, 3)
{
    if (has_rdma_device())
        skip("this host has an RDMA device");
    expect_text("asks for verbs, which cannot start. This host has no RDMA device");
    refuse("FARSIDE_REMOTE_TRANSPORT", "verbs", true);
}

/* labels: @ucx */
FAR(a_wrong_list_of_devices_is_refused, 3)
{
    expect_text("nosuch0");
    refuse("FARSIDE_HCA_LIST", "nosuch0", true);
}

FAR(a_mapping_gives_each_pe_its_device, 2)
{
    expect_text("PE 0 could not start the network");
    expect_text("FARSIDE_HCA_LIST to nosuch0:2");
    refuse("FARSIDE_HCA_PE_MAPPING", "nosuch0:2:1,nosuch1:1:1", true);
}

FAR(a_range_with_no_free_port_is_refused, 3)
{
    struct sockaddr_in taken = {.sin_family = AF_INET};
    char range[16];
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); /* it never listens */
    CHECK(fd >= 0 && bind(fd, (struct sockaddr *)&taken, sizeof taken) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)&taken, &(socklen_t){sizeof taken}) == 0);
    const int port = ntohs(taken.sin_port);
    snprintf(range, sizeof range, "%d-%d", port, port);
    if (is_pe_1())
        expect_text("Cannot listen on a TCP port from %d to %d", port, port);
    refuse("FARSIDE_PORTS", range, is_pe_1());
}

BARE(a_malformed_range_of_ports_is_refused, 2)
{
    static const char *const ranges[] = {"40000", "40099-40000", "40000-70000", "some-ports"};
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++) {
        expect_text("FARSIDE_PORTS is \"%s\". Set it to a range", ranges[i]);
        refuse("FARSIDE_PORTS", ranges[i], true);
    }
}

BARE(pes_must_agree_on_the_network, 3)
{
    const char *apart = getenv("FARSIDE_DISABLE_P2P");
    expect_text("on PE 1. It must be the same on all PEs.");
    refuse("FARSIDE_DISABLE_P2P", apart && strcmp(apart, "1") == 0 ? "0" : "1", is_pe_1());
    refuse("FARSIDE_PES_PER_NODE", "17", is_pe_1());
    refuse("FARSIDE_REMOTE_TRANSPORT", "none", is_pe_1());
}

/* labels: @ucx */
FAR(the_log_names_the_transport_and_counts_the_far_pes, 3)
{
    setenv("FARSIDE_DEBUG", "info", 1);
    shmem_init();
    need_network();
    const char *setting = getenv("FARSIDE_REMOTE_TRANSPORT");
    const bool asks_for_ucx = setting && strcmp(setting, "ucx") == 0;
    const int near = shmem_team_n_pes(SHMEM_TEAM_SHARED);
    expect_text("shmem_init: Near PEs: %d. The other %d are reached by %s", near, shmem_n_pes() - near,
                has_rdma_device() ? ""
                : asks_for_ucx    ? "ucx, on tcp on "
                                  : "tcp, on 127.0.0.1.");
    shmem_finalize();
}
