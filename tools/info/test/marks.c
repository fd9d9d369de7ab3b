/* The rules that mark links and PEs, and the summary of a wide matrix. */
#include "tools/info/matrix.h"

#include "test/common/runner.h"

#include <stdlib.h>
#include <string.h>

/* Hosts of `per_host` PEs, between which links are ten times worse. All vary by up to a half. */
static fs_info_links healthy_links(int pes, int per_host)
{
    fs_info_links links = fs_info_links_open(pes, "Verbs");
    uint64_t seed = 1;
    for (int from = 0; from < pes; from++)
        for (int to = 0; to < pes; to++) {
            const bool near = from / per_host == to / per_host;
            const float cost = (near ? 1.0F : 10.0F) * (1 + (float)(next_random(&seed) % 50) / 100);
            *fs_info_link_at(&links, from, to) =
                (fs_info_link){.latency = 2 * cost,
                               .bandwidth = 100 / cost,
                               .path = near ? FS_INFO_SHARED_MEMORY : FS_INFO_NETWORK};
        }
    return links;
}

static void delay(const fs_info_links *links, int a, int b)
{
    fs_info_link_at(links, a, b)->latency *= 4;
    fs_info_link_at(links, b, a)->latency *= 4;
}

static void delay_all(const fs_info_links *links, int pe, fs_info_path path)
{
    for (int peer = 0; peer < links->pes; peer++)
        if (fs_info_link_at(links, pe, peer)->path == path)
            delay(links, pe, peer);
}

/* Classifies the links, checks the result, and closes them. `stragglers` has a bit for each PE. */
static void expect(fs_info_links links, int slow_pairs, uint64_t stragglers)
{
    fs_info_links_classify(&links, 2);
    for (int a = 0; a < links.pes; a++) {
        CHECK_EQ(links.stragglers[a], stragglers >> a & 1);
        for (int b = a; b < links.pes; b++)
            slow_pairs -= fs_info_pair_is_slow(&links, a, b);
    }
    CHECK_EQ(slow_pairs, 0);
    fs_info_links_close(&links);
}

TEST(a_slow_path_is_not_a_slow_link)
{
    expect(healthy_links(2, 1), 0, 0);
    expect(healthy_links(9, 8), 0, 0);
    expect(healthy_links(64, 8), 0, 0);
}

TEST(a_link_is_held_against_its_own_path_in_each_direction)
{
    fs_info_links links = healthy_links(16, 4);
    delay(&links, 0, 1); /* still better than any between hosts */
    fs_info_link_at(&links, 9, 2)->bandwidth /= 4;
    fs_info_links_classify(&links, 2);
    CHECK(fs_info_link_at(&links, 0, 1)->has_high_latency &&
          !fs_info_link_at(&links, 0, 1)->has_low_bandwidth);
    CHECK(fs_info_link_at(&links, 9, 2)->has_low_bandwidth &&
          !fs_info_link_at(&links, 2, 9)->has_low_bandwidth);
    fs_info_links_classify(&links, 7);
    CHECK(!(fs_info_pair_is_slow(&links, 0, 1) || fs_info_pair_is_slow(&links, 2, 9)));
    expect(links, 2, 0);
}

TEST(less_than_a_microsecond_is_no_delay)
{
    fs_info_links links = healthy_links(8, 8);
    for (int i = 0; i < 64; i++)
        links.all[i].latency /= 50;
    delay(&links, 3, 4);
    expect(links, 0, 0);
}

TEST(one_of_four_pes_can_straggle)
{
    fs_info_links links = healthy_links(4, 4);
    delay_all(&links, 2, FS_INFO_SHARED_MEMORY);
    expect(links, 3, 1 << 2);
}

TEST(a_bad_nic_makes_a_straggler_even_where_most_peers_are_near)
{
    fs_info_links links = healthy_links(11, 8);
    delay_all(&links, 5, FS_INFO_NETWORK);
    expect(links, 3, 1 << 5);
}

TEST(a_pe_is_not_blamed_for_its_neighbours)
{
    fs_info_links links = healthy_links(24, 3);
    for (int pe = 1; pe <= 2; pe++) { /* all of PE 0's near links are then slow */
        delay_all(&links, pe, FS_INFO_SHARED_MEMORY);
        delay_all(&links, pe, FS_INFO_NETWORK);
    }
    expect(links, 23 + 22, 1 << 1 | 1 << 2);
}

TEST(a_wide_matrix_hides_no_fault_and_lists_few)
{
    static fs_info_report report;
    const char *hosts[300];
    char *text;
    size_t bytes;
    fs_info_links links = healthy_links(COUNT(hosts), 4);
    for (size_t pe = 0; pe < COUNT(hosts); pe++)
        hosts[pe] = "node";
    for (int pe = 0; pe < 40; pe += 2)
        delay(&links, pe, pe + 1);
    fs_info_link_at(&links, 298, 299)->bandwidth = 33; /* among links of a worse path */
    fs_info_link_at(&links, 299, 0)->wrong = 1;
    fs_info_links_classify(&links, 2);
    FILE *out = open_memstream(&text, &bytes);
    fs_info_matrix_print(out, &links);
    fclose(out);
    CHECK_CONTAINS(text, " 33.0*\n");
    CHECK_CONTAINS(text, "\n    288      V!");
    CHECK_RANGE(bytes, 1, 5000);
    for (const char *line = text; *line; line += strcspn(line, "\n") + 1)
        CHECK_RANGE(strcspn(line, "\n"), 0, 120);
    fs_info_matrix_add_problems(&report, &links, "host", hosts);
    CHECK(report.has_error);
    CHECK_EQ(report.count, 1 + 8 + 1);
    CHECK_CONTAINS(report.problems[9].what.text, "13 more pairs are slow");
    free(text);
    fs_info_links_close(&links);
}
