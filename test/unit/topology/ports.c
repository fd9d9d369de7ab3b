/* The HCA list, and the pairing of ports on made-up fabrics. */
#include "test/common/runner.h"
#include "transports/topology.h"

#include <arpa/inet.h>
#include <stdlib.h>

/* From a list such as "10.0.0.1/24 fd00::1/64 fe80::1/ib". */
static int parse_ports(const char *list, fs_port_location *ports)
{
    char text[256], *rest;
    int count = 0;
    snprintf(text, sizeof text, "%s", list);
    for (char *item = strtok_r(text, "/", &rest); item; item = strtok_r(NULL, "/", &rest)) {
        const char *bits = strtok_r(NULL, " ", &rest);
        const bool is_ipv4 = !strchr(item, ':');
        fs_port_location *port = &ports[count++];
        *port = (fs_port_location){.is_infiniband = bits[0] == 'i', .subnet.address = {[10] = 0xff, 0xff}};
        port->subnet.prefix =
            (uint8_t)(port->is_infiniband ? 64 : strtol(bits, NULL, 10) + (is_ipv4 ? 96 : 0));
        CHECK_EQ(inet_pton(is_ipv4 ? AF_INET : AF_INET6, item, port->subnet.address + (is_ipv4 ? 12 : 0)), 1);
    }
    return count;
}

/* The two indices, or "none". */
static const char *pair(const char *my_list, const char *their_list)
{
    static char result[32];
    fs_port_location mine[FS_MOST_PORTS], theirs[FS_MOST_PORTS];
    int i, j;
    if (!fs_topology_pair(mine, parse_ports(my_list, mine), theirs, parse_ports(their_list, theirs), &i, &j))
        return "none";
    snprintf(result, sizeof result, "%d %d", i, j);
    return result;
}

TEST(hosts_in_a_ring_use_the_cable_between_them)
{
    static const char *const hosts[] = {"10.0.0.1/30 10.0.0.10/30", "10.0.0.5/30 10.0.0.2/30",
                                        "10.0.0.9/30 10.0.0.6/30"};
    for (int host = 0; host < 3; host++) {
        CHECK_TEXT(pair(hosts[host], hosts[(host + 1) % 3]), "0 1");
        CHECK_TEXT(pair(hosts[host], hosts[(host + 2) % 3]), "1 0");
    }
}

TEST(on_one_subnet_each_uses_its_nearest)
{
    CHECK_TEXT(pair("10.0.0.1/24 10.0.0.2/24", "10.0.0.4/24 10.0.0.3/24"), "0 0");
    CHECK_TEXT(pair("fd00::1/64 fd00::2/64", "fd00::4/64 fd00::3/64"), "0 0");
}

TEST(on_a_routed_fabric_each_uses_its_nearest)
{
    CHECK_TEXT(pair("10.1.0.0/31 10.2.0.0/31", "10.2.0.2/31 10.1.0.2/31"), "0 0");
    CHECK_TEXT(pair("10.1.1.1/24 10.2.1.1/24", "10.2.2.1/24 10.1.2.1/24"), "0 0");
}

TEST(with_a_subnet_for_each_rail_a_link_stays_on_the_callers_nearest)
{
    CHECK_TEXT(pair("10.1.0.1/16 10.2.0.1/16 10.3.0.1/16", "10.3.0.2/16 10.2.0.2/16 10.1.0.2/16"), "0 2");
    CHECK_TEXT(pair("10.1.0.1/16 10.2.0.1/16", "10.3.0.2/16 10.2.0.2/16"), "1 1");
}

TEST(infiniband_needs_one_subnet_prefix)
{
    CHECK_TEXT(pair("fe80::1/ib fe80::2/ib", "fe80::4/ib fe80::3/ib"), "0 0");
    CHECK_TEXT(pair("fec0::1/ib fec0:0:0:1::1/ib", "fec0:0:0:1::2/ib fec0::2/ib"), "0 1");
    CHECK_TEXT(pair("fec0::1/ib", "fec0:0:0:1::2/ib"), "none");
}

TEST(link_layers_and_ip_versions_never_mix)
{
    CHECK_TEXT(pair("fe80::1/ib", "fe80::2/64"), "none");
    CHECK_TEXT(pair("10.0.0.1/24", "fd00::2/64"), "none");
    CHECK_TEXT(pair("10.0.0.1/24", ""), "none");
    CHECK_TEXT(pair("fe80::1/ib 10.0.0.1/24", "10.0.0.2/24 fe80::2/ib"), "0 1");
    CHECK_TEXT(pair("fe80::1/ib 10.0.0.1/24", "fd00::2/64 10.0.1.2/24"), "1 1");
}

TEST(link_local_addresses_are_the_last_resort)
{
    CHECK_TEXT(pair("fe80::1/64 10.0.0.1/24", "fe80::2/64 10.0.1.2/24"), "1 1");
    CHECK_TEXT(pair("fe80::1/64", "fd00::2/64 fe80::2/64"), "0 1");
    CHECK_TEXT(pair("169.254.0.1/16", "10.0.0.2/24 169.254.9.2/16"), "0 1");
}

TEST(the_hca_list_names_whole_devices_and_ports)
{
    static const char *const cases[][2] = {
        {"", "yyyy"},         {"mlx5_1", "nyyn"},  {"mlx5_0, mlx5_1:2", "ynyn"},
        {"=mlx5_10", "nnny"}, {"^mlx5_1", "ynny"}, {"^=mlx5_1:1,mlx5_0", "nnyy"},
        {"mlx5", "nnnn"},     {"mlx5_1:", "nnnn"}, {"mlx5_1:12", "nnnn"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        static const char *const devices[] = {"mlx5_0", "mlx5_1", "mlx5_1", "mlx5_10"};
        char got[5] = "";
        for (int j = 0; j < 4; j++)
            got[j] = fs_topology_allows(cases[i][0], devices[j], j == 2 ? 2 : 1) ? 'y' : 'n';
        CHECK_TEXT(got, cases[i][1]);
    }
}
