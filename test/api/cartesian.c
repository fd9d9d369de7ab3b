/* A Cartesian halo fills exactly the ghost cells that its shape asks for, and refuses shapes that do not fit.
 */
#include "test/common/cartesian.h"
#include "check.h"

/* Returns whether the cells have travelled as packets. */
static bool exchange(uint64_t seed, shmem_team_t team, int members, unsigned most)
{
    const int rank = shmem_team_my_pe(team);
    const farside_cartesian_shape_t shape = any_cartesian(seed, team, members, rank < 0 ? 0 : rank, most);
    const size_t bytes = cartesian_bytes(&shape);
    farside_cartesian_t *halo = farside_cartesian_create(&shape, shmem_calloc);
    unsigned char *array = malloc(bytes);
    CHECK(halo && array);
    for (uint64_t round = 1; rank >= 0 && round <= 5; round++) {
        for (size_t at = 0; at < bytes; at++)
            array[at] = cartesian_byte(&shape, rank, round, at, false);
        CHECK_EQ(farside_cartesian_start(halo, array), round);
        farside_cartesian_wait(halo, round, array);
        for (size_t at = 0; at < bytes; at++)
            if (array[at] != cartesian_byte(&shape, rank, round, at, true))
                FAIL("seed %d, round %d: byte %zu is wrong", (int)seed, (int)round, at);
    }
    const bool has_packets = FS_CARTESIAN_HAS_PACKETS(halo);
    free(array);
    farside_cartesian_destroy(halo);
    return has_packets;
}

JOB(a_cartesian_halo_fills_the_ghost_cells, 1, 3, 8)
{
    for (int seed = 0; seed < rounds_of(pes == 8 ? 12 : 40, 8); seed++)
        exchange((uint64_t)seed, SHMEM_TEAM_WORLD, pes, 7);
}

JOB(a_small_cartesian_halo_travels_as_packets_within_a_node, 1, 2, 4)
{
    bool has_had_packets = false;
    for (int seed = 0; seed < 24; seed++)
        has_had_packets |= exchange((uint64_t)seed, SHMEM_TEAM_WORLD, pes, 2);
    CHECK(has_had_packets || shmem_team_n_pes(SHMEM_TEAM_SHARED) < pes);
}

static char row[300];

/* A halo of 2 cells has packets, and one of 200 has none. */
static const farside_cartesian_t *halo_for_a_mistake(size_t cells, const char *text)
{
    const farside_cartesian_shape_t s = {SHMEM_TEAM_WORLD,  {1, 1, 1}, {1}, FARSIDE_FACES,
                                         {1, cells / 2, 1}, {1},       1};
    expect_status(1);
    expect_text("farside_cartesian_%s", text);
    return farside_cartesian_create(&s, shmem_calloc);
}

JOB(a_cartesian_round_that_was_not_awaited_is_named, 1)
{
    const farside_cartesian_t *halo =
        halo_for_a_mistake(2, "start: Round 2 starts, but the last that was waited for is 0.");
    farside_cartesian_start(halo, row);
    farside_cartesian_start(halo, row);
    FAIL("the mistake went unnoticed");
}

JOB(a_cartesian_round_that_was_not_started_is_named, 1)
{
    const farside_cartesian_t *halo =
        halo_for_a_mistake(200, "wait: The round is 2, but the last that was started is 1.");
    farside_cartesian_wait(halo, farside_cartesian_start(halo, row) + 1, row);
    FAIL("the mistake went unnoticed");
}

JOB(a_cartesian_wait_before_any_start_is_named, 1)
{
    farside_cartesian_wait(halo_for_a_mistake(2, "wait: The round is 0"), 0, row);
    FAIL("the mistake went unnoticed");
}

JOB(a_null_cartesian_halo_is_named, 1)
{
    expect_status(1);
    expect_text("farside_cartesian_start: The halo is NULL.");
    farside_cartesian_start(NULL, row);
    FAIL("the mistake went unnoticed");
}

JOB(a_cartesian_halo_takes_any_team, 5)
{
    shmem_team_t team;
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 4, -1, 4, NULL, 0, &team) == 0);
    for (uint64_t seed = 0; seed < 6; seed++)
        exchange(seed, team, 4, seed % 2 ? 2 : 7);
}

/* PE 1 changes its shape. */
#define REFUSES(change, text)                                                           \
    do {                                                                                \
        farside_cartesian_shape_t s = {SHMEM_TEAM_WORLD, {3, 1, 1}, {0}, FARSIDE_FACES, \
                                       {4, 4, 8},        {1, 1, 0}, 8};                 \
        if (me == 1)                                                                    \
            (change);                                                                   \
        expect_text("farside_cartesian_create: %s", text);                              \
        CHECK(!farside_cartesian_create(&s, shmem_calloc));                             \
    } while (0)

JOB(shapes_that_do_not_fit_are_named_and_the_job_goes_on, 3)
{
    REFUSES(s.pes[1] = 2, "A grid of 3 x 2 x 1 PEs does not fit the team, which has 3.");
    REFUSES(s.pes[2] = 0, "Dimension 2 has 0 PEs and 8 cells.");
    REFUSES(s.ghost[0] = 5, "Dimension 0 has 5 ghost cells on a side, but only 4 cells to send.");
    REFUSES(s.team = 77, "Team 77 is invalid.");
    REFUSES(s.team = SHMEM_TEAM_INVALID, "PE 1 has passed another shape.");
    REFUSES(s.is_periodic[1] = 1, "PE 0 has passed another shape.");
    REFUSES(s.reach = 0, "reach is 0.");
    REFUSES(s.cells[0] = SIZE_MAX,
            "18446744073709551615 x 4 x 8 cells of 8 bytes make an array that is empty or too large.");
    REFUSES((s.cells[1] = 8, s.cells[2] = 4), "Dimension 1 has 8 cells here and 4 on PE 0");
    expect_text("The shape is NULL.");
    CHECK(!farside_cartesian_create(NULL, shmem_calloc));
    prove_job_works(pes);
}
