/* Checks a team's hierarchy against the plain definition, for random ways to group a team. */
#include "host/coll/hierarchy.h"
#include "test/common/runner.h"

enum { MOST = 40, ROUNDS = 3000 };

/* Members of the group that has the index-th lowest number, in rank order. Returns their count. */
static int members_of(const int *numbers, int size, int index, int *members)
{
    int count = 0;
    for (int number = 0; number < MOST && index >= 0; number++) {
        count = 0;
        for (int rank = 0; rank < size; rank++)
            if (numbers[rank] == number)
                members[count++] = rank;
        index -= count > 0;
    }
    return index < 0 ? count : 0;
}

static void check(const int *numbers, int size, int me)
{
    fs_hierarchy opened;
    int members[MOST], nodes = 0, widest = 0, position = 0;
    int32_t tables[3 * MOST];
    bool in_order = true;
    CHECK(fs_hierarchy_open(&opened, numbers, size, me));
    const fs_hierarchy h = fs_hierarchy_copy(&opened, size, tables, tables);
    fs_hierarchy_close(&opened);
    for (int count; (count = members_of(numbers, size, nodes, members)) > 0; nodes++) {
        CHECK_EQ(h.starts ? h.starts[nodes] : nodes * h.widest, position);
        widest = count > widest ? count : widest;
        for (const int *rank = members; rank < members + count; rank++, position++) {
            CHECK_EQ(h.ranks ? h.ranks[position] : position, *rank);
            CHECK_EQ(h.positions ? h.positions[*rank] : *rank, position);
            CHECK(*rank != me || (h.node == nodes && h.position == position));
            in_order &= *rank == position;
        }
    }
    CHECK(h.nodes == nodes && h.widest == widest);
    CHECK_EQ(h.ranks == NULL, in_order);
    CHECK_EQ(h.starts == NULL, nodes * widest == size);
}

/* In blocks, in reversed blocks, dealt round, and at random. */
TEST(hierarchies_follow_their_definition)
{
    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        const uint64_t size = 1 + next_random(&seed) % MOST, width = 1 + next_random(&seed) % size;
        int numbers[MOST];
        for (uint64_t rank = 0; rank < size; rank++) {
            const uint64_t ways[] = {rank / width, (size - 1 - rank) / width, rank % width,
                                     next_random(&seed) % width};
            numbers[rank] = (int)ways[round % 4];
        }
        check(numbers, (int)size, (int)(next_random(&seed) % size));
    }
}
