/* Teams have the members that they were asked for, nest, and give their slots back. */
#include "check.h"

#include <sys/stat.h>

enum { MOST = 8 };

/* `members` are world numbers in team order. All PEs call this, whether they are members or not. */
static void prove_members(shmem_team_t team, const int *members, int size)
{
    static int gathered[MOST], mine;
    int index = -1;
    for (int i = 0; i < size; i++)
        index = members[i] == me ? i : index;
    CHECK(shmem_team_my_pe(team) == index && nvshmem_team_my_pe(team) == index);
    if (index < 0) {
        CHECK(team == SHMEM_TEAM_INVALID && shmem_team_n_pes(team) == -1);
        return;
    }
    CHECK(shmem_team_n_pes(team) == size && nvshmem_team_n_pes(team) == size);
    for (int pe = 0; pe < pes; pe++) {
        int expected = -1;
        for (int i = 0; i < size; i++)
            expected = members[i] == pe ? i : expected;
        CHECK(shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, team) == expected);
        CHECK(expected < 0 || nvshmem_team_translate_pe(team, expected, NVSHMEM_TEAM_WORLD) == pe);
    }
    CHECK(shmem_team_translate_pe(team, size, SHMEM_TEAM_WORLD) == -1);
    CHECK(shmem_team_translate_pe(team, -1, SHMEM_TEAM_WORLD) == -1);
    CHECK(shmem_team_translate_pe(team, 0, SHMEM_TEAM_INVALID) == -1);
    mine = me;
    CHECK(shmem_sync(team) == 0 && shmem_int_fcollect(team, gathered, &mine, 1) == 0);
    CHECK(memcmp(gathered, members, (size_t)size * sizeof(int)) == 0);
}

static void prove_strided(shmem_team_t team, int start, int stride, int size)
{
    int members[MOST];
    doing("start %d, stride %d, size %d", start, stride, size);
    for (int i = 0; i < size; i++)
        members[i] = start + i * stride;
    prove_members(team, members, size);
}

static shmem_team_t split(shmem_team_t parent, int start, int stride, int size)
{
    shmem_team_t team = 12345;
    CHECK(shmem_team_split_strided(parent, start, stride, size, NULL, 0, &team) == 0);
    return team;
}

static int setting(const char *name)
{
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

/* A host is a network namespace of a running kernel. */
static uint64_t name_of_host(void)
{
    struct stat network;
    FILE *boot = fopen("/proc/sys/kernel/random/boot_id", "r");
    CHECK(boot && stat("/proc/self/ns/net", &network) == 0);
    uint64_t name = network.st_ino;
    for (int letter; (letter = fgetc(boot)) != EOF;)
        name = mix(name, (uint64_t)letter);
    fclose(boot);
    return name;
}

/* The team holds the PEs that have this one's key. */
static void prove_alike(const char *name, shmem_team_t team, const uint64_t *keys)
{
    int members[MOST], size = 0;
    doing("the %s team", name);
    for (int pe = 0; pe < pes; pe++)
        if (keys[pe] == keys[me])
            members[size++] = pe;
    shmem_barrier_all();
    prove_members(team, members, size);
}

JOB(built_in_teams_describe_the_nodes, 1, 3, 5)
{
    static uint64_t host, hosts[MOST];
    uint64_t nodes[MOST] = {0}, groups[MOST] = {0}, places[MOST] = {0};
    const int asked = setting("FARSIDE_PES_PER_NODE"), most = asked > 0 ? asked : MOST;
    host = name_of_host();
    shmem_uint64_fcollect(SHMEM_TEAM_WORLD, hosts, &host, 1);
    for (int pe = 0; pe < pes; pe++) {
        int locality = 0;
        for (int earlier = 0; earlier < pe; earlier++)
            locality += hosts[earlier] == hosts[pe];
        nodes[pe] = mix(hosts[pe], (uint64_t)(locality / most));
        places[pe] = (uint64_t)(locality % most);
        groups[pe] = setting("FARSIDE_DISABLE_P2P") ? (uint64_t)pe : nodes[pe];
    }
    prove_strided(SHMEM_TEAM_WORLD, 0, 1, pes);
    prove_alike("shared", SHMEM_TEAM_SHARED, groups);
    prove_alike("node", SHMEMX_TEAM_NODE, nodes);
    prove_alike("same-place", SHMEMX_TEAM_SAME_MYPE_NODE, places);
}

JOB(every_strided_split_has_its_members, 5)
{
    for (int start = 0; start < pes; start++) {
        for (int stride = 1 - pes; stride < pes; stride++) {
            for (int size = 1, last = start; last >= 0 && last < pes && (stride || size == 1);
                 size++, last += stride) {
                const shmem_team_t team = split(SHMEM_TEAM_WORLD, start, stride, size);
                prove_strided(team, start, stride, size);
                shmem_team_destroy(team);
            }
        }
    }
}

JOB(different_starts_give_disjoint_teams, 6)
{
    nvshmem_team_t rows, columns;
    CHECK(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, me / 3 * 3, 1, 3, NULL, 0, &rows) == 0);
    CHECK(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, me % 3, 3, 2, NULL, 0, &columns) == 0);
    prove_strided(rows, me / 3 * 3, 1, 3);
    prove_strided(columns, me % 3, 3, 2);
    CHECK(shmem_team_translate_pe(rows, me % 3, columns) == me / 3);
    CHECK(shmem_team_translate_pe(rows, (me + 1) % 3, columns) == -1);
    nvshmem_team_destroy(rows);
    nvshmem_team_destroy(columns);
}

JOB(a_2d_split_gives_rows_and_columns, 7)
{
    for (int range = 1; range <= pes + 1; range++) {
        shmem_team_t row, column;
        CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, range, NULL, 0, &row, NULL, 0, &column) == 0);
        const int first = me / range * range, x = me % range;
        prove_strided(row, first, 1, pes - first < range ? pes - first : range);
        prove_strided(column, x, range, (pes - x + range - 1) / range);
        shmem_team_destroy(row);
        shmem_team_destroy(column);
    }
}

JOB(splits_nest_and_outlive_their_parents, 8)
{
    const shmem_team_t odd = split(SHMEM_TEAM_WORLD, 7, -2, 4);
    if (odd != SHMEM_TEAM_INVALID) {
        nvshmem_team_t row, column;
        const shmem_team_t inner = split(odd, 3, -2, 2);
        CHECK(nvshmem_team_split_2d(odd, 2, NULL, 0, &row, NULL, 0, &column) == 0);
        shmem_team_destroy(odd);
        prove_strided(inner, 1, 4, 2);
        prove_strided(row, me > 3 ? 7 : 3, -2, 2);
        prove_strided(column, me % 4 == 3 ? 7 : 5, -4, 2);
    }
    /* Now the PEs have different slots free. */
    prove_strided(split(SHMEM_TEAM_WORLD, 0, 1, pes), 0, 1, pes);
}

/* labels: asan@mixed tsan@tcp */
JOB(any_pes_form_a_team, 6)
{
    static uint64_t id;
    static const int members[] = {4, 0, 5, 3}, ends[] = {3, 4};
    CHECK(me != 4 || shmemx_team_get_uniqueid(&id) == 0);
    shmem_uint64_broadcast(SHMEM_TEAM_WORLD, &id, &id, 1, 4);
    shmem_team_t team = SHMEM_TEAM_INVALID;
    for (int i = 0; i < 4; i++)
        CHECK(members[i] != me || shmemx_team_init(&team, id, 4, i) == 0);
    prove_members(team, members, 4);
    if (team != SHMEM_TEAM_INVALID)
        prove_members(split(team, 3, -3, 2), ends, 2);

    nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
    CHECK(me != 0 || nvshmemx_team_get_uniqueid(&id) == 0);
    shmem_uint64_broadcast(SHMEM_TEAM_WORLD, &id, &id, 1, 0);
    config.uniqueid = id;
    CHECK(nvshmemx_team_init(&team, &config, NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID, pes, pes - 1 - me) == 0);
    prove_strided(team, pes - 1, -1, pes);
}

JOB(a_team_remembers_its_config, 2)
{
    shmem_team_t team;
    shmem_team_config_t asked = {3}, got = {-1};
    nvshmem_team_config_t other = NVSHMEM_TEAM_CONFIG_INITIALIZER;
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 2, &asked, SHMEM_TEAM_NUM_CONTEXTS, &team) == 0);
    CHECK(shmem_team_get_config(team, 0, &got) == 0 && got.num_contexts == -1);
    CHECK(shmem_team_get_config(team, SHMEM_TEAM_NUM_CONTEXTS, &got) == 0 && got.num_contexts == 3);
    nvshmem_team_get_config(team, &other);
    CHECK(other.num_contexts == 3);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 2, &asked, 0, &team) == 0);
    CHECK(shmem_team_get_config(team, SHMEM_TEAM_NUM_CONTEXTS, &got) == 0 && got.num_contexts == 0);
    CHECK(shmem_team_get_config(SHMEM_TEAM_INVALID, SHMEM_TEAM_NUM_CONTEXTS, &got) != 0);
}

JOB(an_impossible_split_returns_an_error, 3)
{
    static const int bad[][3] = {{-1, 1, 2}, {3, 1, 1}, {0, 1, 4}, {0, 2, 3},
                                 {1, -1, 3}, {0, 0, 2}, {0, 1, 0}, {1, INT_MAX, 3}};
    shmem_team_t team, other;
    expect_status(0); /* a warning is welcome */
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        doing("start %d, stride %d, size %d", bad[i][0], bad[i][1], bad[i][2]);
        team = 0;
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, bad[i][0], bad[i][1], bad[i][2], NULL, 0, &team) !=
              0);
        CHECK(team == SHMEM_TEAM_INVALID);
    }
    team = 0;
    CHECK(shmem_team_split_strided(SHMEM_TEAM_INVALID, 0, 1, 1, NULL, 0, &team) != 0);
    CHECK(team == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, 0, NULL, 0, &team, NULL, 0, &other) != 0);
    prove_job_works(3);
}

BARE(running_out_of_teams_is_an_error_on_every_member, 3)
{
    shmem_team_t last = SHMEM_TEAM_INVALID, team, other;
    setenv("FARSIDE_MAX_TEAMS", "12", 1);
    expect_status(0); /* a warning is welcome */
    shmem_init();
    locate();
    /* Only PE 1 uses its slots up. */
    const shmem_team_t alone = me == 1 ? team_of_one() : SHMEM_TEAM_INVALID;
    for (int made = 0; me == 1 && !shmem_team_split_strided(alone, 0, 1, 1, NULL, 0, &team);) {
        CHECK(++made < 12);
        last = team;
    }
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 3, NULL, 0, &team) != 0 &&
          team == SHMEM_TEAM_INVALID);
    shmem_team_destroy(last);

    /* A 2-D split needs two slots, and must give the first back. */
    CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, NULL, 0, &team, NULL, 0, &other) != 0);
    CHECK(team == SHMEM_TEAM_INVALID && other == SHMEM_TEAM_INVALID);
    prove_strided(split(SHMEM_TEAM_WORLD, 0, 1, 3), 0, 1, 3);
    shmem_finalize();
}

/* Each team leaves epochs and LL packets in its slot, which the next, of other members, must not take for
 * its own. */
BARE(a_team_slot_is_clean_when_reused, 4)
{
    static long value, sum;
    uint64_t rng = 3;
    setenv("FARSIDE_MAX_TEAMS", "8", 1);
    shmem_init();
    locate();
    uint64_t my_rng = (uint64_t)me;
    for (int round = 0; round < rounds_of(300, 100); round++) {
        const int size = 1 + (int)draw(&rng, 4), start = (int)draw(&rng, (size_t)(5 - size));
        const long calls = (long)draw(&rng, 6);
        const shmem_team_t team = split(SHMEM_TEAM_WORLD, start, 1, size);
        for (long call = 0; team != SHMEM_TEAM_INVALID && call < calls; call++) {
            jitter(&my_rng);
            value = round * 10L + call;
            CHECK(shmem_long_sum_reduce(team, &sum, &value, 1) == 0 && sum == value * size);
            CHECK(call % 2 || shmem_team_sync(team) == 0);
        }
        shmem_team_destroy(team);
        CHECK(shmem_team_n_pes(team) == -1);
    }
    shmem_finalize();
}
