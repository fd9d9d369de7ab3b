/* What a listener publishes, and the choice among the addresses of made-up hosts, without connecting. */
#include "test/unit/socket/job.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <unistd.h>

/* From a list such as "10.0.0.1/24 fd00::1/64". */
static fs_listener_info info_of(const char *list)
{
    fs_listener_info info = {.port = 7};
    char text[256], *rest;
    snprintf(text, sizeof text, "%s", list);
    for (char *item = strtok_r(text, "/", &rest); item; item = strtok_r(NULL, "/", &rest)) {
        fs_subnet *subnet = &info.addresses[info.count++];
        const bool is_ipv4 = !strchr(item, ':');
        subnet->address[10] = subnet->address[11] = 0xff;
        CHECK_EQ(inet_pton(is_ipv4 ? AF_INET : AF_INET6, item, subnet->address + (is_ipv4 ? 12 : 0)), 1);
        subnet->prefix = (uint8_t)(strtol(strtok_r(NULL, " ", &rest), NULL, 10) + (is_ipv4 ? 96 : 0));
    }
    return info;
}

TEST(the_likeliest_address_is_chosen)
{
    static const struct {
        const char *mine, *theirs;
        int chosen;
    } cases[] = {
        {"10.0.1.1/24 10.0.3.1/24", "10.0.2.2/24 10.0.3.2/24", 1},
        {"10.0.2.1/24 10.0.3.1/24", "10.0.3.2/24 10.0.2.2/24", 0},
        {"10.0.1.1/24", "10.0.2.2/24 10.0.3.2/24", 0},
        {"10.0.1.1/24 fd00::1/64", "10.0.2.2/24 fd00::2/64", 1},
        {"172.17.0.1/16 10.0.1.1/24", "172.17.0.1/16 10.0.2.2/24", 1},
        {"127.0.0.1/8 10.0.1.1/24", "127.0.0.2/8 ::1/128 10.0.2.2/24", 2},
        {"169.254.0.1/16 10.0.1.1/24", "169.254.0.2/16 10.0.2.2/24", 1},
        {"fd00:1::1/64 127.0.0.1/8", "10.0.2.2/24 fd00:2::2/64", 1},
        {"169.254.0.1/16 127.0.0.1/8", "127.0.0.1/8 169.254.0.2/16", 1},
        {"127.0.0.1/8 ::1/128", "127.0.0.1/8 ::1/128", 0},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const fs_listener_info mine = info_of(cases[i].mine), theirs = info_of(cases[i].theirs);
        const fs_contact contact = fs_listener_contact(&theirs, fs_listener_choose(&mine, &theirs, false));
        CHECK_EQ(contact.port, 7);
        if (memcmp(contact.address, theirs.addresses[cases[i].chosen].address, sizeof contact.address) != 0)
            FAIL("from %s to %s", cases[i].mine, cases[i].theirs);
    }
}

TEST(one_host_listens_on_loopback_alone)
{
    const fs_listener_info loopback = info_of("127.0.0.1/8");
    open_job(PES);
    CHECK_EQ(infos[0].count, 1);
    CHECK_BYTES(infos[0].addresses, loopback.addresses, sizeof loopback.addresses);
    close_job();
}

TEST(a_wrong_interface_names_the_setting_and_the_real_ones)
{
    fs_listener listener;
    fs_error error;
    CHECK_EQ(fs_listener_open(&listener, &(fs_listener_options){.interface = "=none0"}, &error), -1);
    CHECK_CONTAINS(error.text, "\"=none0\". Set FARSIDE_INTERFACE to one of: lo");
}

TEST(a_fixed_port_is_exclusive_but_free_again_at_once)
{
    fs_oob_connection *is_outgoing, *accepted;
    fs_listener other;
    fs_error error;
    open_job(PES);
    const fs_listener_options options = {.one_host = true, .ports = {infos[0].port, infos[0].port}};
    CHECK_EQ(fs_listener_open(&other, &options, &error), -1);
    CHECK_CONTAINS(error.text, "FARSIDE_PORTS");
    make_connection(1, 0, &is_outgoing, &accepted);
    close_pe(0);
    open_pe(0, &options, PES);
    CHECK_EQ(infos[0].port, options.ports[0]);
    close_job();
}
