/* The choice of interface, on made-up hosts. Opens no socket. */
#include "util/interface.h"
#include "test/common/runner.h"
#include "test/unit/bootstrap/checks.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

enum { LIVE = IFF_UP | IFF_RUNNING, MAX_ENTRIES = 200 };

static struct ifaddrs entries[MAX_ENTRIES];
static fs_address addresses[MAX_ENTRIES];
static char names[MAX_ENTRIES][IF_NAMESIZE];
static int count;

static void add(const char *name, unsigned flags, const char *text)
{
    fs_address *address = &addresses[count];
    if (text && inet_pton(AF_INET, text, &address->v4.sin_addr))
        address->v4.sin_family = AF_INET;
    else if (text && inet_pton(AF_INET6, text, &address->v6.sin6_addr))
        address->v6.sin6_family = AF_INET6;
    snprintf(names[count], sizeof *names, "%s", name);
    entries[count] = (struct ifaddrs){
        .ifa_name = names[count], .ifa_flags = flags, .ifa_addr = text ? &address->any : NULL};
    if (count)
        entries[count - 1].ifa_next = &entries[count];
    count++;
}

static void make_lone_host(void)
{
    count = 0;
    add("lo", LIVE | IFF_LOOPBACK, "::1");
    add("lo", LIVE | IFF_LOOPBACK, "127.0.0.1");
    add("down0", 0, "192.0.2.9");
    add("tun0", LIVE, NULL);
    add("veth0", LIVE, "fe80::1");
}

static void make_cluster_host(void)
{
    make_lone_host();
    add("docker0", IFF_UP, "192.0.2.17");
    add("eth10", LIVE, "192.0.2.10");
    add("eth1", LIVE, "192.0.2.1");
    add("ib0", LIVE, "2001:db8::1");
}

/* The address, or the error. */
static const char *choice(const char *filter)
{
    static fs_error result;
    fs_address address;
    fs_subnet best = {0};
    const int found = fs_interface_list(entries, filter, FS_INTERFACE_SETTING, &best, 1, &result);
    address = fs_address_make(best.address, 0);
    if (found > 0)
        inet_ntop(address.any.sa_family,
                  address.any.sa_family == AF_INET ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr,
                  result.text, sizeof result.text);
    return result.text;
}

TEST(default_is_the_first_live_interface_or_else_loopback)
{
    make_cluster_host();
    CHECK_TEXT(choice(""), "192.0.2.10");
    make_lone_host();
    CHECK_TEXT(choice(""), "127.0.0.1");
}

TEST(filters_read_as_in_nccl)
{
    make_cluster_host();
    static const char *const cases[][2] = {
        {"lo", "127.0.0.1"},       {"eth", "192.0.2.10"},          {"eth1", "192.0.2.1"},
        {"ib,eth", "2001:db8::1"}, {"none, ib", "2001:db8::1"},    {"=eth,eth1", "192.0.2.1"},
        {"^eth", "2001:db8::1"},   {"^=eth10", "192.0.2.1"},       {"^=eth1", "192.0.2.10"},
        {"^eth,ib", "192.0.2.17"}, {"^eth,ib,docker", "127.0.0.1"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        CHECK_TEXT(choice(cases[i][0]), cases[i][1]);
}

TEST(a_wrong_name_lists_the_real_ones)
{
    make_cluster_host();
    static const char *const filters[] = {"wlan", "=eth", "down0", "veth0", ",", "=", "^l,d,e,i"};
    for (size_t i = 0; i < sizeof filters / sizeof *filters; i++)
        CHECK_CONTAINS(choice(filters[i]),
                       "FARSIDE_BOOTSTRAP_UID_SOCK_IFNAME to one of: lo, docker0, eth10, eth1, ib0.");
}

TEST(a_long_list_is_cut_short)
{
    make_lone_host();
    while (count < MAX_ENTRIES) {
        char name[IF_NAMESIZE];
        snprintf(name, sizeof name, "pod%d", count);
        add(name, LIVE, "192.0.2.1");
    }
    CHECK_CONTAINS(choice("wlan"), ", ...");
}

TEST(a_host_without_a_network_says_so)
{
    count = 0;
    add("lo", IFF_LOOPBACK, "127.0.0.1");
    CHECK_CONTAINS(choice(""), "ip link set lo up");
}
